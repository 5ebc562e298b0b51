"""The small layers, sparse linear attention and the choice of laser attention, against their definitions."""

import logging

import pytest
import torch
from torch.nn import functional

import mindiesd
from mindiesd import layers
from mindiesd.quantization.layer import W8A8OnlineQuantLinear
from mindiesd.utils import ModelInitError, ParametersInvalid


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).bfloat16()


def test_a_gated_residual_is_summed_in_fp32():
    x, y, gate = random(2, 5, 8), random(2, 5, 8).flip(0), random(2, 1, 8)
    found = layers.residual_gate_add(x.npu(), y.npu(), gate.npu())
    assert torch.equal(found.cpu(), (x.float() + y.float() * gate.float()).bfloat16())


def test_the_frequency_is_checked_and_said_to_change_nothing():
    with pytest.warns(UserWarning, match="not modelled"):
        assert mindiesd.frequency_regulator(1650).item() == 0
    with pytest.raises(ParametersInvalid, match="range"):
        mindiesd.frequency_regulator(-1)


@pytest.mark.parametrize("block", [64, 128])
def test_sparse_linear_attention(block):
    q, k, v = random(3, 1, 2, 512, 64).float()
    layer = layers.SparseLinearAttention(64, topk=0.5, BLKQ=block, BLKK=block)
    torch.nn.init.eye_(layer.proj_l.weight)
    found, share = layer.npu()(q.npu(), k.npu(), v.npu(), return_sparsity=True)

    means = [x.unflatten(2, (-1, block)).mean(3) for x in (q, k - k.mean(2, keepdim=True))]
    scores = means[0] @ means[1].mT
    mask = (scores > scores.median(3, keepdim=True).values).repeat_interleave(block, 2).repeat_interleave(block, 3)
    weights = q.softmax(3) @ k.softmax(3).mT
    wanted = functional.scaled_dot_product_attention(q, k, v, mask) + weights / weights.sum(3, keepdim=True) @ v
    assert share == 0.5
    torch.testing.assert_close(found.cpu(), wanted, rtol=0.02, atol=0.02)


@pytest.mark.parametrize(
    ("tokens", "mode", "chosen"),
    [(8192, "runtime", "ascend_laser_attention"), (8192, "static", "fused_attn_score"), (512, "runtime", "_attn")],
)
def test_laser_attention_is_chosen_where_it_is_long(caplog, monkeypatch, tokens, mode, chosen):
    x = random(1, tokens, 1, 128).npu()
    monkeypatch.setattr(mindiesd.utils.logger, "handlers", [caplog.handler])
    with caplog.at_level(logging.DEBUG, mindiesd.utils.logger.name):
        mindiesd.attention_forward(x, x, x, opt_mode=mode)
    assert chosen in caplog.text


def test_an_online_layer_is_stored_as_the_vendors():
    linear = torch.nn.Linear(64, 32).bfloat16().npu()
    layer, x = W8A8OnlineQuantLinear(linear), random(3, 64).npu()
    assert (layer.weight.shape, layer.weight_scale.dtype) == ((64, 32), torch.bfloat16)
    torch.testing.assert_close(layer(x), linear(x), rtol=0.02, atol=0.03)


@pytest.mark.parametrize(
    "options", [{"fallback_layers": {0: "W8A8"}}, {"fallback_timesteps": [1]}, {"mxfp4_dst_type_max": True}]
)
def test_a_bad_online_config_is_refused(options):
    with pytest.raises(ModelInitError, match=next(iter(options))):
        mindiesd.OnlineQuantConfig(**options)
