"""A run without values leaves the files that were there before it as they are."""

import sys

import pytest

from support import execute, run_source, write

PROGRAM = """
    import os, pathlib, shutil, subprocess, numpy, torch
    import safetensors.torch
    weights = {"w": torch.randn(8, device="npu").cpu()}
    torch.save(weights, "old/torch")
    assert torch.load("old/torch").keys() == {"w"}
    safetensors.torch.save_file(weights, "old/safe")
    with open("old/open", "wb") as file:
        numpy.save(file, weights["w"].numpy())
    with open("old/update", "r+") as file:
        file.write("NEW")
    assert open("old/update").read() == "NEWl"
    pathlib.Path("draft").write_text("new")
    os.replace("draft", "old/renamed")
    os.rename("old/rotated", "old/previous")
    pathlib.Path("old/rotated").write_text("new")
    shutil.rmtree("old/folder")
    os.makedirs("old/folder")
    subprocess.run("echo new > old/shell; rm old/removed", shell=True, check=True)
    with open("log", "a") as file:
        file.write(" and more")
    for text in ("first", "second"):
        pathlib.Path("fresh").write_text(text)
"""
NAMES = ["torch", "safe", "open", "update", "renamed", "rotated", "previous", "folder/a/b", "shell", "removed"]


@pytest.mark.parametrize("how", ["run", "python"])
def test_no_way_to_save_replaces_a_file(tmp_path, how):
    files = [write(tmp_path / "old" / name, "real") for name in NAMES]
    write(tmp_path / "log", "real")
    for _ in range(2 if how == "run" else 1):  # the second finds the first one's twins
        (tmp_path / "fresh").unlink(missing_ok=True)
        if how == "run":
            run = run_source(tmp_path, PROGRAM, "--no-values")
            status, stderr = run.status, run.stderr
        else:
            done = execute([sys.executable, write(tmp_path / "p.py", PROGRAM)], cwd=tmp_path, FOOTHILL_NO_VALUES="1")
            status, stderr = done.returncode, done.stderr
        assert status == 0, stderr
        assert [file.read_text() for file in files] == ["real"] * len(files)
        assert "old/torch is kept; what is written over it goes to old/torch.no-values" in stderr
    assert (tmp_path / "old/shell.no-values").read_text() == "new\n"
    assert (tmp_path / "log").read_text().startswith("real and more") and (tmp_path / "fresh").read_text() == "second"
