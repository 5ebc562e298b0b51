"""CUDA programs need one run for the list of changes and one to confirm them, and then give the CPU's losses."""

import re
import sys

import pytest

from support import ROOT, execute, foothill_run

CAPABILITY = {"TORCH_NPU_DEVICE_CAPABILITY": "8.0"}
# By program: each kind of finding, the text that its fix replaces, and with what.
CHANGES = {
    "gpt": [
        ("cuda-setting", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_NPU_ALLOC_CONF"),
        ("cuda-setting", "backends.cuda.matmul.allow_tf32", "npu.matmul.allow_hf32"),
        ("not-redirected", ".cuda(device", ".to(device"),
        ("fused-step-with-scaler", ", fused=True", ""),
        ("capability-needed", "", ""),
        ("cuda-branch", 'type == "cuda"', 'type == "npu"'),
    ],
    "classifier": [
        ("cuda-setting", "torch.backends.cudnn.benchmark = True", ""),
        ("hf32-convolution", "torch.manual_seed", "torch.npu.conv.allow_hf32 = False\ntorch.manual_seed"),
        ("channels-last", ", memory_format=torch.channels_last", ""),
        ("channels-last", "model = model.to(memory_format=torch.channels_last)", ""),
        ("module-device", ".cuda(device", ".to(device"),
        ("capability-needed", "get_device_properties(device).major", "get_device_capability()[0]"),
        ("cpu-fallback", ", fused=True", ""),
        ("cuda-only", "print(profile.key_averages().table(row_limit=3))", ""),
        ("cuda-memory-figure", "cuda.memory.", "cuda."),
    ],
    "autoencoder": [
        ("cuda-setting", 'set_float32_matmul_precision("high")', "npu.matmul.allow_hf32 = True"),
        ("not-redirected", 'device="cuda"', 'device="npu"'),
        ("cuda-only", 'torch.cuda.nvtx.mark("forward")', "pass"),
        ("fused-adamw-ignores-scaler", ", fused=True", ""),
        ("unpinned-copy", "batch_size=16", "batch_size=16, pin_memory=True"),
        ("capability-needed", "", ""),
    ],
}


def losses(output):
    return [float(each) for each in re.findall(r"loss (\S+)", output)]


@pytest.mark.parametrize("name", CHANGES)
def test_two_runs(tmp_path, name):
    source, program = (ROOT / f"examples/porting/{name}.py").read_text(), tmp_path / "train.py"
    program.write_text(source)
    on_the_cpu = losses(execute([sys.executable, program], cwd=tmp_path, FOOTHILL="0").stdout)
    assert len(on_the_cpu) == 6 and on_the_cpu[-1] < on_the_cpu[0]

    first = foothill_run(tmp_path, "--keep-going", program, TORCH_TRANSFER_TO_NPU="1")
    assert first.status == 3 and first.report["exit_status"] == 0, first.stderr
    assert sorted(each["kind"] for each in first.report["portability"]) == sorted(kind for kind, *_ in CHANGES[name])

    for _, old, new in CHANGES[name]:
        assert old in source
        source = source.replace(old, new)
    program.write_text(source)
    second = foothill_run(tmp_path, "--strict", program, TORCH_TRANSFER_TO_NPU="1", **CAPABILITY)
    assert second.status == 0 and "foothill: no races," in second.stderr, second.stderr
    assert losses(second.stdout) == pytest.approx(on_the_cpu, abs=2e-3)
