"""Living beside other software."""

import os
import shutil
import sys

import pytest

from foothill._install import build
from support import ROOT, execute, python, run_source, write

PROBES = """
    import importlib.metadata, importlib.util, shutil, sys
    def version():
        try:
            return bool(importlib.metadata.version("torch_npu"))
        except importlib.metadata.PackageNotFoundError:
            return False
    early = [bool(importlib.util.find_spec("torch_npu")), version(), "_bin" in str(shutil.which("npu-smi"))]
    assert "torch" not in sys.modules
    import torch
    late = [hasattr(torch, "npu"), hasattr(torch.version, "cann"), torch._C._get_privateuse1_backend_name() == "npu"]
    print(set(early + late), "foothill._core" in sys.modules)
"""


def test_on_every_probe_sees_an_npu():
    assert python(PROBES) == "{True} True"


def test_off_torch_is_as_without_foothill():
    assert python(PROBES, FOOTHILL="0") == "{False} False"


def test_unasked_a_cpu_program_is_as_without_foothill(tmp_path):
    source = f"""
        import os, sys
        before = dict(os.environ)
        import torch, torch.distributed as dist
        torch.nn.DataParallel(torch.nn.Linear(2, 2))(torch.ones(4, 2))
        dist.init_process_group(init_method="file://{tmp_path}/store", rank=0, world_size=1)
        dist.all_reduce(torch.ones(2))
        backward = lambda: torch.ones(2, requires_grad=True).sum().backward()
        backward()
        if os.fork() == 0:
            os._exit(backward() or 7)
        print(os.wait()[1] >> 8, hasattr(torch, "npu"), "foothill._core" in sys.modules, "_bin" in before["PATH"])
    """
    lines = python(source, FOOTHILL=None, PATH=os.defpath).splitlines()
    assert [line for line in lines if not line.startswith("[Gloo] Rank")] == ["7 False False False"]  # torch 2.9's own


@pytest.mark.parametrize("package", ["torch_npu", "pypto", "mindiesd", "torchair", "foothill.compile"])
def test_the_device_loads_late_as_it_would_have_early(package):
    source = f"""
        import concurrent.futures, shutil, torch
        torch.manual_seed(5)
        torch.ones(2, requires_grad=True).sum().backward()
        import {package}
        def work():
            x = torch.randn(3, device="npu:1", requires_grad=True)
            (x * x).sum().backward()
            return x.grad.tolist()
        print(work(), concurrent.futures.ThreadPoolExecutor().submit(work).result(), bool(shutil.which("npu-smi")))
    """
    expected = python(source) if package == "torch_npu" else ""
    found = python(source, FOOTHILL=None, PATH=os.defpath)
    assert found.endswith("True") and expected in found


def test_libraries_find_no_torch_npu_where_it_cannot_be_built(tmp_path):
    source = "import importlib.util; print(importlib.util.find_spec('torch_npu'))"
    done = execute([sys.executable, "-c", source], FOOTHILL=None, FOOTHILL_CACHE_DIR=tmp_path, PATH="", CXX=None)
    assert done.stdout == "None\n" and "needs a C++20 compiler" in done.stderr


def test_what_libraries_and_build_scripts_ask():
    source = """
        import importlib.metadata, subprocess
        import torch_npu, torch, accelerate, transformers
        assert torch.__version__.startswith(torch_npu.__version__)
        assert importlib.metadata.version("torch-npu") == torch_npu.__version__
        assert "torch_npu" not in [found.name for found in importlib.metadata.distributions()]
        subprocess.run(["npu-smi", "info"], check=True, capture_output=True)
        assert subprocess.check_output(["npu-smi", "info", "-l"], text=True).count("NPU ID") == 8
        assert {"npu", "npugraph_ex"} <= set(torch.compiler.list_backends())
        print(transformers.is_torch_npu_available(), accelerate.Accelerator().device.type)
    """
    assert python(source) == "True npu"


def test_vendors_package_wins_except_under_run(tmp_path):
    write(tmp_path / "site/torch_npu/__init__.py", "raise ImportError('libhccl.so: no such file')")
    write(tmp_path / "site/torch_npu-2.9.0.dist-info/METADATA", "Name: torch_npu\nVersion: 2.9.0")
    write(
        tmp_path / "site/torch_npu-2.9.0.dist-info/entry_points.txt",
        "[torch.backends]\ntorch_npu = torch_npu:_autoload",
    )
    source = "import torch_npu, torch; print(torch.ones(2).npu().sum().item())"
    assert "libhccl.so" in execute([sys.executable, "-c", source], PYTHONPATH=tmp_path / "site").stderr
    assert run_source(tmp_path, source, PYTHONPATH=tmp_path / "site", FOOTHILL="0").stdout == "2.0\n"


def test_a_device_that_cannot_be_built_never_breaks_torch(tmp_path):
    source = "import importlib.util, torch; print(hasattr(torch, 'npu'), importlib.util.find_spec('torch_npu'))"
    done = execute([sys.executable, "-c", source], FOOTHILL_CACHE_DIR=tmp_path, CXX="/bin/false")
    assert done.stdout == "False None\n"
    assert "going on without the npu device" in done.stderr and "build.log" in done.stderr


def test_the_command_line_does_not_import_torch():
    source = "import sys, foothill._cli, foothill._run.job, foothill._chips.listing; print('torch' in sys.modules)"
    assert python(source) == "False"


@pytest.mark.parametrize(
    ("later", "found"), [("from torch_npu.npu import Stream", True), ("if False: import torch_npu", False)]
)
def test_pytorchs_harness_sees_the_device_that_a_file_goes_on_to_import(tmp_path, later, found):
    source = f"""
        import torch
        from torch.testing._internal.common_utils import TEST_PRIVATEUSE1
        {later}
        print(bool(TEST_PRIVATEUSE1), hasattr(torch, "npu"))
    """
    done = execute([sys.executable, write(tmp_path / "suite.py", source)], FOOTHILL=None)
    assert done.stdout.split() == [str(found)] * 2, done.stderr


def test_tensor_cast_loads_no_device():
    source = """
        import sys, torch
        from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo
        x = torch.empty(4, 4, device="meta")
        assert OpInvokeInfo(torch.ops.aten.mm.default, (x, x), {}, x).get_perf_properties().compute_ops
        print("foothill._device" in sys.modules)
    """
    assert python(source, FOOTHILL=None) == "False"


def test_a_copied_build_serves_copied_sources_until_their_contents_change(tmp_path):
    for top in ("src", "cmake"):
        shutil.copytree(ROOT / top, tmp_path / top, copy_function=shutil.copyfile)
    shutil.copytree(build.backend().parent, tmp_path / "cache" / build.folder().name)
    source = f"from foothill._install import build, layout; layout.ROOT = {str(tmp_path)!r}; print(build.is_built())"
    assert python(source, FOOTHILL_CACHE_DIR=tmp_path / "cache") == "True"
    (tmp_path / "src/launch/time.h").write_text("")
    assert python(source, FOOTHILL_CACHE_DIR=tmp_path / "cache") == "False"
