import importlib

import pytest
import torch
from torch import nn
from torch.nn import functional

from mindiesd import RMSNorm, fast_layernorm, get_activation_layer, layernorm_scale_shift, rotary_position_embedding
from mindiesd.layers.activation import GELU
from mindiesd.utils import ParametersInvalid

FUSED = pytest.mark.parametrize("fused", [True, False])


def check(found, wanted):
    torch.testing.assert_close(found.cpu(), wanted.float())


@FUSED
@pytest.mark.parametrize("mode", ["rotated_half", "rotated_interleaved"])
@pytest.mark.parametrize(("head_first", "table"), [(False, (5, 8)), (True, (3, 8)), (False, (2, 5, 1, 8))])
def test_rotary_embedding(fused, mode, head_first, table):
    x, cos, sin = torch.randn(2, 5, 3, 8), torch.randn(table), torch.randn(table)
    found = rotary_position_embedding(x.npu(), cos.npu(), sin.npu(), mode, head_first, fused)
    partner = torch.tensor([4, 5, 6, 7, 0, 1, 2, 3] if mode == "rotated_half" else [1, 0, 3, 2, 5, 4, 7, 6])
    if len(table) == 2 and not head_first:
        cos, sin = cos[:, None], sin[:, None]
    check(found, x.double() * cos + x.double()[..., partner] * (torch.arange(8) - partner).sign() * sin)


@FUSED
def test_norms(fused):
    x, norm, rms = torch.randn(2, 5, 8), nn.LayerNorm(8, eps=1e-3), RMSNorm(8, eps=1e-3)
    for parameter in (*norm.parameters(), rms.weight):
        nn.init.normal_(parameter)
    normed = functional.layer_norm(x.double(), [8], norm.weight.double(), norm.bias.double(), 1e-3)
    wanted = functional.rms_norm(x.double(), [8], rms.weight.double(), 1e-3)
    check(rms.npu()(x.npu(), if_fused=fused), wanted)
    check(fast_layernorm(norm.npu(), x.npu(), 1, fused), normed)
    for shapes in [((2, 8), (2, 1, 8)), ((2, 5, 8), (2, 5, 8)), ((2, 8), (2, 5, 8))]:
        scale, shift = map(torch.randn, shapes)
        found = layernorm_scale_shift(norm, x.npu(), scale.npu(), shift.npu(), fused)
        check(found, normed * (1 + scale.view(2, -1, 8)) + shift.view(2, -1, 8))


def test_activations():
    x = torch.linspace(-4, 4, 33, dtype=torch.float64)
    wanted = {
        "Swish": x * x.sigmoid(),
        "silu": x * x.sigmoid(),
        "mish": x * x.exp().log1p().tanh(),
        "relu": x.clamp(min=0),
        "GELU": functional.gelu(x, approximate="tanh"),  # as F.gelu is on this chip
        "gelu-tanh": functional.gelu(x, approximate="tanh"),
        "gelu-fast": x * (1.702 * x).sigmoid(),
    }
    for name, values in wanted.items():
        check(get_activation_layer(name)(x.float().npu()), values)
    assert get_activation_layer("relu") is get_activation_layer("ReLU")


def test_bad_arguments_say_what_would_work():
    x, norm = torch.ones(2, 5, 8).npu(), nn.LayerNorm(8).npu()
    for call, message in [
        (lambda: rotary_position_embedding(x, x[0], x[0]), "x must have 4 dimensions"),
        (lambda: rotary_position_embedding(x[None], x[0], x[None]), "both"),
        (lambda: rotary_position_embedding(x[None], x[0], x[0]), "sequence is axis 1"),
        (lambda: rotary_position_embedding(x[None], x[0], x[0], "half"), "'rotated_half'"),
        (lambda: RMSNorm(8)(x[0, 0]), "2 or 3"),
        (lambda: fast_layernorm(RMSNorm(8), x), "LayerNorm"),
        (lambda: fast_layernorm(norm, x, 2), "float16"),
        (lambda: fast_layernorm(norm, x, 3), r"\[0, 1, 2\]"),
        (lambda: layernorm_scale_shift(norm, x, x[:1, 0], x[:, 0]), r"scale must have shape \[2, 8\]"),
        (lambda: get_activation_layer("tanh"), "'gelu-tanh'"),
        (lambda: GELU("slow")(x), "'fast'"),
    ]:
        with pytest.raises(ParametersInvalid, match=message):
            call()


@pytest.mark.parametrize("name", ["mindiesd.share_memory", "mindiesd.eplb"])
def test_what_is_not_built_is_named(name):
    with pytest.raises(ImportError, match=f"does not support {name}"):
        importlib.import_module(name)
