"""Living beside other software."""

import sys

from support import execute, python, run_source, write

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
    source = "import sys, foothill._cli, foothill._run, foothill._devices; print('torch' in sys.modules)"
    assert python(source) == "False"
