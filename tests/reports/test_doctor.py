import importlib.metadata
import json
import sys

import pytest

from foothill._install import build
from support import FOOTHILL, execute, write


def checks(text):
    return {check["name"]: (check["status"], check["text"]) for check in json.loads(text)["checks"]}


def test_beside_a_vendor_package_that_cannot_load(tmp_path):
    build.backend()
    write(tmp_path / "torch_npu/__init__.py", "raise ImportError('libhccl.so: no such file')")
    write(tmp_path / "torch_npu-2.9.0.dist-info/METADATA", "Name: torch_npu\nVersion: 2.9.0")
    write(tmp_path / "torch_npu-2.9.0.dist-info/entry_points.txt", "[torch.backends]\ntorch_npu = torch_npu:_autoload")
    done = execute([*FOOTHILL, "doctor", "--json", "-"], PYTHONPATH=tmp_path)
    report, found = json.loads(done.stdout), checks(done.stdout)
    assert (done.returncode, report["switch_on"]) == (0, False)
    assert report["vendor_packages"] == [{"name": "torch_npu", "version": "2.9.0", "path": str(tmp_path / "torch_npu")}]
    assert found["npu device"][1].startswith("works") and "torch_npu is installed" in found["switch"][1]
    assert found["vendor packages"][0] == "warning" and "libhccl.so" in found["vendor packages"][1]


def test_on_its_own(foothill):
    done = foothill("doctor", "--no-load", "--json", "-")
    found = checks(done.out)
    assert (done.status, {status for status, _ in found.values()}) == (0, {"ok"})
    assert found["torch"][1].startswith(importlib.metadata.version("torch")) and sys.executable in found["python"][1]
    assert found["switch"][1].startswith("on") and "portable" in found["vector path"][1]


@pytest.mark.parametrize(
    ("variables", "check", "named"),
    [
        ({"FOOTHILL_DEVICE": "910Z"}, "chip", "910Z"),
        ({"ASCEND_RT_VISIBLE_DEVICES": "none"}, "chip", "ASCEND_RT_VISIBLE_DEVICES"),
        ({"FOOTHILL_ISA": "mmx"}, "vector path", "mmx"),
        ({"FOOTHILL_CACHE_DIR": "empty", "PATH": "", "CXX": None}, "npu device", "compiler"),
    ],
)
def test_problem_is_named(tmp_path, variables, check, named):
    done = execute([*FOOTHILL, "doctor", "--no-load", "--json", "-"], cwd=tmp_path, **variables)
    status, text = checks(done.stdout)[check]
    assert (done.returncode, status) == (3, "problem") and named in text
    assert list(tmp_path.iterdir()) == []
