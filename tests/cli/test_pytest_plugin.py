import json
import sys

import pytest

from foothill._io.errors import InputError
from foothill._report.finding import Finding, Place
from foothill._report.suppression import Suppressions
from mutation import survives
from support import execute, run_source, write

TESTS = """
    import subprocess, sys, pytest, torch

    def racy():
        x = torch.ones(4, device="npu")
        with torch.npu.stream(torch.npu.Stream()):
            x.sum()
        torch.npu.synchronize()

    @pytest.mark.parametrize("round", range(2))
    def test_racy(round):
        racy()

    def test_racy_and_wrong():
        racy()
        assert "wrong" == "right"

    def test_numpy():
        torch.ones(4, device="npu").to("cpu", non_blocking=True).numpy().sum()

    def test_child():
        subprocess.run([sys.executable, "-c", "import test_it; test_it.racy()"], check=True)

    def test_clean():
        assert torch.ones(4, device="npu").sum() == 4

    def test_warned():
        torch.ones(4, device="npu").topk(1, sorted=False)
"""


def outcomes(folder, *flags):
    write(folder / "conftest.py", "import subprocess, torch_npu\nsubprocess.run(['npu-smi', 'info'], check=True)")
    write(folder / "test_it.py", TESTS)
    done = execute([sys.executable, "-m", "pytest", "--foothill", "-rf", *flags], cwd=folder, FOOTHILL="0")
    failed = [line.split("::")[1].split()[0] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    return failed, done.stdout


def test_the_test_that_races_fails_with_the_finding(tmp_path):
    failed, output = outcomes(tmp_path, "--foothill-sarif", "findings.sarif")
    assert failed == ["test_racy[0]", "test_racy[1]", "test_racy_and_wrong", "test_numpy", "test_child"], output
    assert all(
        text in output
        for text in ("test_it.py:4", "test_it.py:6", "wait_stream", "'wrong' == 'right'", "unsorted-topk")
    )
    results = json.loads((tmp_path / "findings.sarif").read_text())["runs"][0]["results"]
    assert [(result["level"], result["occurrenceCount"]) for result in results] == [
        ("error", 4),
        ("error", 1),
        ("warning", 1),
    ]


CHILDREN = """
    import multiprocessing, os, signal, subprocess, sys, time, pytest, torch
    from test_it import racy

    def test_forked():
        child = multiprocessing.get_context("fork").Process(target=racy)
        child.start(), child.join()

    @pytest.fixture(scope="session")
    def server():
        source = "import test_it; print(flush=True); input(); test_it.racy(); print(flush=True); input()"
        with subprocess.Popen([sys.executable, "-c", source], stdin=-1, stdout=-1, env={}) as child:
            child.stdout.readline()
            yield child
            child.kill()

    def test_before(server):
        pass

    def test_server(server):
        server.stdin.write(b"\\n"), server.stdin.flush(), server.stdout.readline()

    def test_no_device():
        subprocess.run([sys.executable, "-c", "import torch"], env={**os.environ, "FOOTHILL_DEVICE": "none"})

    def test_after(server):
        pass
"""


def test_no_child_of_a_test_goes_unchecked(tmp_path):
    write(tmp_path / "test_children.py", CHILDREN)
    failed, output = outcomes(tmp_path, "test_children.py")
    assert failed == ["test_forked", "test_server", "test_no_device"], output
    assert "the device did not load" in output and "was killed" in output


def test_suppressions_and_strict(tmp_path):
    write(tmp_path / "pyproject.toml", '[[tool.foothill.suppress]]\nkind = "race"\nfile = "test_*.py"\nline = 6')
    assert outcomes(tmp_path, "--strict", "-k", "not child")[0] == ["test_racy_and_wrong", "test_numpy", "test_warned"]


def test_run_honours_suppressions_by_kind(tmp_path):
    write(tmp_path / "pyproject.toml", '[[tool.foothill.suppress]]\nkind = "unsorted-topk"')
    run = run_source(tmp_path, "import torch; torch.ones(4, device='npu').topk(1, sorted=False)", "--strict")
    assert (run.status, run.report["portability"], len(run.report["suppressed"])) == (0, [], 1)


@pytest.mark.parametrize(
    ("entry", "named"), [('kind = "raec"', "nearest is 'race'"), ("line = 3", "needs a file"), ("path = 1", "path")]
)
def test_bad_suppression_is_named(tmp_path, entry, named):
    write(tmp_path / "pyproject.toml", f"[[tool.foothill.suppress]]\n{entry}")
    with pytest.raises(InputError, match=f"pyproject.toml.*suppress.1.*{named}"):
        Suppressions.find([tmp_path])


def test_mutated_suppressions_apply_or_give_a_clear_error(tmp_path):
    entry = '[[tool.foothill.suppress]]\nkind = "race"\nfile = "src/old"\nline = 42\nreason = "stale"\n'
    place = Place("second", {"file": str(tmp_path / "src/old/a.py"), "line": 42})
    race = Finding("read-after-write", "race", [place], place)
    survives(write(tmp_path / "pyproject.toml", entry), lambda: Suppressions.find([tmp_path]).covers(race))
