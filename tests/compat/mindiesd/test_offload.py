import copy

import pytest
import torch
from torch import nn

from mindiesd.offload import enable_offload


def stack():
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64)) for _ in range(6)))


def resident(model):
    return [index for index, block in enumerate(model) if block[0].weight.untyped_storage().nbytes()]


@pytest.mark.parametrize("reserved", [0, 2, 5])
@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_same_values_with_fewer_weights_and_no_race(reserved, device, watch):
    plain, x, seen = stack(), torch.randn(4, 64), []
    model = copy.deepcopy(plain).to(device)
    enable_offload(model, nn.ModuleList(model), reserved)
    model.npu()[3][0].register_forward_pre_hook(lambda *_: seen.append(resident(model)))
    with torch.no_grad():
        for training in (True, True, False):  # the statistics that training leaves must survive
            torch.testing.assert_close(
                model.train(training)(x.npu()).cpu(), plain.train(training)(x), atol=1e-4, rtol=0
            )
    assert resident(model) == list(range(reserved))
    assert seen[0] == sorted({*range(reserved), *range(3, min(6, 4 + reserved))})
    found = watch.findings()
    assert found.races == found.warnings == found.portability == []


def test_skipped_blocks_tied_weights_and_other_streams(watch):
    plain, x = stack().eval(), torch.randn(4, 64)
    plain[4][0].weight = plain[0][0].weight
    model, given = copy.deepcopy(plain).npu(), x.npu()
    enable_offload(model, nn.ModuleList(model), 1)
    for index in (0, 4, 1, 2, 5, 3, 0):
        stream = torch.npu.Stream()
        stream.wait_stream(torch.npu.default_stream())
        with torch.no_grad(), torch.npu.stream(stream):
            torch.testing.assert_close(model[index](given).cpu(), plain[index](x))
    assert resident(model) == [0, 1, 4]
    assert watch.findings().races == []


def test_bad_arguments():
    model = stack()
    blocks = nn.ModuleList(model)
    for error, arguments in [
        (TypeError, (None, blocks)),
        (TypeError, (model, list(model))),
        (TypeError, (model, blocks, 1.0)),
        (ValueError, (model, nn.ModuleList())),
        (ValueError, (model, blocks, -1)),
        (ValueError, (model, blocks, 6)),
    ]:
        with pytest.raises(error, match="must"):
            enable_offload(*arguments)
    enable_offload(model, blocks)
    enable_offload(model, blocks)  # as with the vendor's, that changes nothing
    with pytest.raises(ValueError, match="already"):
        enable_offload(nn.Sequential(*blocks), blocks)
