"""Nothing that goes wrong while a result is written may damage an earlier one."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from foothill._io import writing
from foothill._io.errors import InputError
from support import FOOTHILL, ROOT, execute, write

EARLIER = "the earlier result"


@pytest.fixture
def result(tmp_path):
    path = tmp_path / "result.json"
    path.write_text(EARLIER)
    return path


def write_with_little_room(path, on_overflow):
    """Past its limit on a file's size, a process gets an error as on a full disk, or is killed in mid-write."""
    source = f"""if True:
        import resource, signal
        from foothill._io import writing
        signal.signal(signal.SIGXFSZ, signal.{on_overflow})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        writing.write_text({str(path)!r}, "x" * 100_000)
    """
    return execute([sys.executable, "-c", source])


def test_full_disk(result):
    assert f"InputError: {result}: File too large" in write_with_little_room(result, "SIG_IGN").stderr
    assert (result.read_text(), os.listdir(result.parent)) == (EARLIER, [result.name])


def test_kill(result):
    assert write_with_little_room(result, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert result.read_text() == EARLIER


def test_read_only_file_is_refused(result):
    result.chmod(0o444)
    with pytest.raises(InputError, match=r"--json .*result\.json: .*read-only"):
        writing.check_writable(str(result), "--json")
    with pytest.raises(InputError, match="read-only"):
        writing.write_text(str(result), "new")
    assert result.read_text() == EARLIER


def test_link_and_permissions_stay(result):
    result.chmod(0o640)
    (link := result.with_name("link")).symlink_to(result)
    writing.write_text(str(link), "new")
    assert link.is_symlink() and (result.read_text(), result.stat().st_mode & 0o777) == ("new", 0o640)


@pytest.mark.parametrize("name", ["", ".", "missing/x", "new/", "result.json/x", "x" * 300, "loop", "nul\0"])
def test_bad_path_is_refused_beforehand(result, monkeypatch, name):
    monkeypatch.chdir(result.parent)
    os.symlink("loop", "loop")
    with pytest.raises(InputError, match=r"^--html "):
        writing.check_writable(name, "--html")
    assert sorted(os.listdir()) == ["loop", result.name]


def test_checking_leaves_nothing(tmp_path):
    writing.check_writable(str(tmp_path / "new.json"), "--json")
    assert os.listdir(tmp_path) == []


def test_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writing.check_writable(str(pipe), "--json")
    writer = threading.Thread(target=writing.write_text, args=(str(pipe), "through"))
    writer.start()
    assert pipe.read_text() == "through" and pipe.is_fifo()
    writer.join()


def test_open_descriptor_is_added_to(result):
    with result.open("a") as log:
        writing.write_text(f"/dev/fd/{log.fileno()}", " and more")
    assert result.read_text() == f"{EARLIER} and more"


@pytest.mark.parametrize("option", ["--json", "--html", "--trace", "--sarif"])
def test_an_output_replaces_only_an_earlier_one_of_its_kind(foothill, tmp_path, option):
    write(tmp_path / "program.py", "print('ran')")
    others = {"--json": "--trace", "--html": "--json", "--trace": "--sarif", "--sarif": "--json"}
    for _ in range(2):
        assert foothill("run", option, "ours", others[option], "other", "program.py").status == 0
    for name in ("other", write(tmp_path / "notes", '{"format": 1, "fits": []}').name):
        before = (tmp_path / name).read_bytes()
        done = foothill("run", option, name, "program.py")
        assert (done.status, (tmp_path / name).read_bytes()) == (2, before) and "no earlier" in done.err


def test_any_report_may_replace_another(foothill, tmp_path):
    write(tmp_path / "k.csv", 'Type,Duration(us),Input Shapes,Input Data Types,Output Shapes\nAdd,9,"8;8",FLOAT,8')
    model, load = ROOT / "examples/models/qwen3-32b", ["--tp", 4, "--input-len", 9, "--output-len", 9]
    commands = [["estimate", model], ["simulate", model, *load], ["compare", "k.csv"], ["devices"]]
    commands += [["calibrate", "k.csv", "--out", "fit"], ["doctor", "--no-load"], ["devices"]]
    assert [foothill(*command, "--json", "out").status for command in commands] == [0] * len(commands)
    assert foothill("devices", "--json", "fit/kernels.json").status == 2


def test_a_file_that_the_program_writes_meanwhile_is_kept(foothill, tmp_path):
    done = foothill("run", "--json", "out", write(tmp_path / "program.py", "open('out', 'w').write('mine')"))
    assert (done.status, (tmp_path / "out").read_text()) == (2, "mine")


def test_files_are_written_though_no_one_reads_the_summary(tmp_path):
    reading, closed = os.pipe()
    os.close(reading)
    command = [*FOOTHILL, "estimate", ROOT / "examples/models/qwen3-32b", "--json", tmp_path / "out"]
    assert subprocess.call(command, stdout=closed, stderr=closed) == 0 and (tmp_path / "out").exists()
    os.close(closed)
