import sys

import pytest
import torch
from torch.cuda._sanitizer import AccessType, CUDASanitizerErrors

from support import execute
from torch_npu.npu import _sanitizer


@pytest.fixture
def handler():
    sanitizer = _sanitizer.npu_sanitizer
    _sanitizer.enable_npu_sanitizer()
    yield sanitizer.event_handler
    sanitizer.dispatch.__exit__(None, None, None)
    sanitizer.dispatch = sanitizer.event_handler = None
    torch.npu.synchronize()


def test_race_raises_at_the_second_access(handler, capsys):
    x, side = torch.ones(8, device="npu"), torch.npu.Stream()
    with pytest.raises(CUDASanitizerErrors) as caught, torch.npu.stream(side):
        torch.mul(x[2:], 2)
    (error,) = caught.value.errors
    now, before = error.current_access, error.previous_access
    assert (now.type, now.stream, now.aliases, now.is_output) == (AccessType.READ, side.npu_stream, ["self"], False)
    assert (before.type, before.stream) == (AccessType.WRITE, torch.npu.default_stream().npu_stream)
    assert now.operator.startswith("aten::mul.Tensor(") and before.seq_num < now.seq_num
    assert error.data_ptr == x[2:].data_ptr()
    assert "torch.mul(x[2:], 2)" in capsys.readouterr().err


@pytest.mark.parametrize("cure", [None, "record", "wait"])
def test_missing_record_stream_is_printed_once_and_never_raised(cure, handler, capsys):
    x, side = torch.ones(8, device="npu"), torch.npu.Stream()
    address = x.data_ptr()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        x.sum()
    assert list(handler._npu_tensors[address].cross_stream_usages) == [side.npu_stream]
    if cure == "record":
        x[1:].record_stream(side)
        assert handler._npu_tensors[address].recorded_streams == {side.npu_stream}
    elif cure == "wait":
        torch.npu.current_stream().wait_stream(side)
    flushed = handler.flush_record_stream_warnings()
    del x
    torch.ones(8, device="npu")
    assert flushed == handler.record_stream_errors
    assert [(error.data_ptr, error.usage_stream) for error in flushed] == ([] if cure else [(address, side.npu_stream)])
    assert capsys.readouterr().err.count("missing record_stream") == len(flushed)


def test_any_value_of_the_variable_turns_it_on():
    source = "import torch\nx = torch.ones(2, device='npu')\nwith torch.npu.stream(torch.npu.Stream()): x + 1"
    done = execute([sys.executable, "-c", source], TORCH_NPU_SANITIZER="0")
    assert done.returncode == 1
    assert "CUDASanitizerErrors" in done.stderr and "possible data race" in done.stderr
