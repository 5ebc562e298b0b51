import json

import pytest

from support import FOOTHILL, ROOT, execute, write


def sweep(folder, *words):
    done = execute([*FOOTHILL, "sweep", "--json", "sweep.json", *words], folder)
    return done, json.loads((folder / "sweep.json").read_text()) if done.returncode != 2 else None


def test_it_finds_the_recipe_worked_out_by_hand(tmp_path):
    """16 layers of 200M weights, at 18 bytes each, are 54 GiB: with activations they must be split.

    Over 2 stages, 8 micro-batches leave a ninth of the step idle. Tensor parallel over 2 devices has one wire of the
    mesh, 20 GB/s, and waits for half of 32 MiB 6 times in a layer: 5 ms, beside 15 ms of arithmetic.
    """
    options = ["--ranks", "2", "--stages", "{pp}", "--vary", "tp=1,2", "--vary", "pp=1,2,3"]
    recipe = [ROOT / "examples/pretrain.py", "--layers=16", "--global-batch=8", "--tp={tp}", "--pp", "{pp}"]
    done, found = sweep(tmp_path, *options, *recipe)
    problems = {"{tp}x{pp}".format(**run["values"]): run["problem"] for run in found["runs"]}
    assert (done.returncode, found["best"], list(problems)[:2]) == (0, {"tp": "1", "pp": "2"}, ["1x2", "2x1"])
    assert problems["1x1"].startswith("does not fit, by")
    assert problems["1x3"].startswith("--stages 3: must divide")
    assert problems["2x2"].startswith("failed: error: --tp times --pp must divide")
    assert done.stdout.startswith("2 of 6 recipes ran and fit, ranked by predicted throughput")


def test_a_failure_has_its_last_words(tmp_path):
    script = write(tmp_path / "train.py", "import sys; raise ValueError(sys.argv[1])")
    done, found = sweep(tmp_path, "--vary", "x=a,b", script, "{x}{other}")
    assert (done.returncode, found["best"]) == (3, None)
    assert [run["problem"] for run in found["runs"]] == [f"failed: ValueError: {x}{{other}}" for x in "ab"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--vary tp=1,2 train.py", "--vary tp: no argument has {tp}"),
        ("--vary tp train.py {tp}", "--vary tp: must be a name and its values"),
        ("--vary tp=1 --vary tp=2 train.py {tp}", "one name twice"),
        ("--vary tp=1,2 absent.py {tp}", "absent.py: no such script"),
        ("--vary n=few --ranks {n} train.py", "--ranks few: must be a whole number"),
        (f"--vary a={'1,' * 40}1 --vary b={'1,' * 40}1 train.py {{a}}{{b}}", "1,681 recipes"),
    ],
)
def test_bad_input_is_named(tmp_path, words, message):
    write(tmp_path / "train.py", "")
    done, _ = sweep(tmp_path, *words.split())
    assert done.returncode == 2
    assert message in done.stderr
