"""The reference is the vendor's own transfer_to_npu, run on foothill's device."""

import json
import sys

import pytest

from foothill._transfer import gaps, libraries
from support import ROOT, execute, python
from vendor import torch_npu_folder


def transferred(folder, *arguments):
    done = execute([sys.executable, ROOT / "tests/porting/transferred.py", *arguments], cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return transferred(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return transferred(tmp_path_factory.mktemp("theirs"), torch_npu_folder())


def test_the_same_names_are_replaced(ours, theirs):
    # These modules have their members replaced here, and Module.npu is torch_npu's own.
    modules = {f"torch.cuda.amp.{name}" for name in ("autocast_mode", "common", "grad_scaler")}
    assert set(theirs["replaced"]) - set(ours["replaced"]) == {*modules, "torch.nn.Module.npu"}
    # These only make a finding of what fails, or does nothing, with the vendor's.
    watched = {
        "torch.asarray",
        "torch.empty_permuted",
        "torch.from_dlpack",
        "torch.Tensor.new",
        "torch.cuda._lazy_init",
    }
    watched |= {"torch.Tensor.type", "torch.set_default_tensor_type"}
    watched |= {f"torch.cuda.memory.{name}" for name in f"{gaps._SILENT} {gaps._FAILING}".split()}
    watched |= {f"torch.cuda.{name}" for module, names, *_ in gaps._CUDA_ONLY if not module for name in names.split()}
    assert set(ours["replaced"]) - set(theirs["replaced"]) == watched


def test_calls_have_the_same_outcome(ours, theirs):
    differing = {
        call: (own, vendors)
        for (call, own), (_, vendors) in zip(ours["calls"], theirs["calls"], strict=True)
        if own != vendors
    }
    assert differing == {
        'y.new(1, device="cuda")': ("AssertionError", "RuntimeError"),
        'torch.asarray([1], device="cuda")': ("AssertionError", "reaches CUDA"),
        'torch.empty_permuted((1,), (0,), device="cuda")': ("AssertionError", "reaches CUDA"),
        'torch.from_file("a_cuda.pt", size=1)': ("FileNotFoundError", "RuntimeError"),
    }
    assert not {"NameError", "SyntaxError"} & {outcome for _, outcome in theirs["calls"]}


def test_cuda_is_hidden_from_the_same_functions_of_libraries():
    listed = json.loads((torch_npu_folder() / "contrib/apis_config.json").read_text())
    own = {f"{module}.{name}" for module, names in libraries.WITHOUT_CUDA.items() for name in names.split()}
    assert own == {name for package in listed.values() for name in package["apis"]}


@pytest.mark.parametrize("first", ["", "import torch._dynamo"])
def test_redirected_calls_compile_into_one_graph(first):
    source = f"""
        import torch
        {first}
        from torch_npu.contrib import transfer_to_npu

        @torch.compile(fullgraph=True)
        def work(x):
            if torch.cuda.is_available() and torch.cuda.device_count() > torch.cuda.current_device():
                x = x.to("cuda") + torch.ones(2, 2, device="cuda") + x.cuda()
            with torch.autocast("cuda", torch.bfloat16):
                return x @ x if torch.is_autocast_enabled("cuda") else x

        print(work(torch.ones(2, 2)))
    """
    assert python(source).split() == [
        "tensor([[18.,",
        "18.],",
        "[18.,",
        "18.]],",
        "device='npu:0',",
        "dtype=torch.bfloat16)",
    ]
