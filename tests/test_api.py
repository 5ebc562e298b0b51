import json
import os
import threading

import pytest

import foothill as api
from support import ROOT, python, write

MODEL = ROOT / "examples/models/qwen3-32b"


def test_importing_loads_nothing():
    source = "import sys, foothill; print(sorted({'torch', 'typing', 'foothill._core'} & sys.modules.keys() - before))"
    assert python(f"import sys; before = set(sys.modules); {source}") == "[]"


def test_every_public_name_is_documented_and_no_other_module_is_public():
    assert all(getattr(api, name).__doc__ for name in api.__all__)
    assert all(f"`{name}" in (ROOT / "docs/reference/api.md").read_text() for name in api.__all__)
    assert {path.stem for path in (ROOT / "python/foothill").glob("[!_]*")} == {"compile", "py"}


def test_a_function_gives_the_document_of_its_command(foothill):
    shown = foothill("estimate", MODEL, "--tp", 2, "--json", "-")
    assert json.loads(shown.out) == api.estimate(MODEL, tp=2)
    assert json.loads(foothill("devices", "--json", "-").out) == api.devices()


def test_bad_input_raises():
    with pytest.raises(api.InputError, match=r"nowhere\.py"):
        api.run("nowhere.py")


def test_run_works_in_a_thread_and_leaves_the_environment_alone(tmp_path):
    script = write(tmp_path / "fails.py", "import sys; sys.exit(int(sys.argv[1]))")
    before, reports = dict(os.environ), []
    thread = threading.Thread(target=lambda: reports.append(api.run(script, [7], device="910B4")))
    thread.start()
    thread.join()
    assert [(report["exit_status"], report["device"]["name"]) for report in reports] == [(7, "Ascend910B4")]
    assert dict(os.environ) == before
