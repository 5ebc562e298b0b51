"""flash-linear-attention's Ascend kernels against its plain PyTorch references, which run on the CPU."""

import pytest
import torch
from fla import modules
from fla.modules import activations
from fla.modules.norm import l2norm
from fla.ops import attnres, gated_delta_rule, gdn2, gla, kda, simple_gla, utils
from fla.ops.attnres.naive import naive_attnres
from fla.ops.gated_delta_rule.naive import naive_recurrent_gated_delta_rule
from fla.ops.gdn2.naive import naive_recurrent_gdn2
from fla.ops.gla.naive import naive_recurrent_gla
from fla.ops.kda.naive import naive_recurrent_kda
from fla.ops.simple_gla.naive import naive_recurrent_simple_gla
from torch.nn import functional as F

import torch_npu  # noqa: F401

B, T, H, D = 2, 100, 2, 64
MAKERS = {
    "any": lambda: torch.randn(B, T, H, D),
    "unit": lambda: F.normalize(torch.randn(B, T, H, D), dim=-1),
    "decay": lambda: F.logsigmoid(torch.randn(B, T, H, D) + 2),
    "share": lambda: torch.rand(B, T, H, D),
    "head_decay": lambda: F.logsigmoid(torch.randn(B, T, H) + 2),
    "head_share": lambda: torch.rand(B, T, H),
    "rows": lambda: torch.randn(37, 1000),
    "gain": lambda: torch.randn(1000),
}


def first(result):
    return result[0] if isinstance(result, tuple) else result


def assert_agrees(ours, reference, inputs, dtype, has_backward=True):
    """By the error's root mean square, as fla's own tests do."""
    torch.manual_seed(0)
    given = [MAKERS[name]().to(torch.float32 if "decay" in name else dtype) for name in inputs.split()]
    there = [each.npu().requires_grad_(has_backward) for each in given]
    here = [each.float().requires_grad_(has_backward) for each in given]
    found, expected = [first(ours(*there))], [first(reference(*here))]
    if has_backward:
        weights = torch.randn(expected[0].shape).to(dtype)
        found += torch.autograd.grad(found[0], there, weights.npu().to(found[0].dtype))
        expected += torch.autograd.grad(expected[0], here, weights.float())
    for number, (value, right) in enumerate(zip(found, expected, strict=True)):
        error = (value.detach().cpu().float() - right).norm() / right.norm()
        assert error < {torch.float32: 1e-3, torch.float16: 5e-3, torch.bfloat16: 2e-2}[dtype], number


def delta_rule(q, k, v, g, beta):
    return naive_recurrent_gated_delta_rule(q, k, v, beta, g)


RECURRENCES = {
    "chunk_gla": (gla.chunk_gla, naive_recurrent_gla, "any any any decay"),
    "chunk_simple_gla": (simple_gla.chunk_simple_gla, naive_recurrent_simple_gla, "any any any head_decay"),
    "fused_chunk_simple_gla": (simple_gla.fused_chunk_simple_gla, naive_recurrent_simple_gla, "any any any head_decay"),
    "parallel_simple_gla": (simple_gla.parallel_simple_gla, naive_recurrent_simple_gla, "any any any head_decay"),
    "fused_recurrent_simple_gla": (
        simple_gla.fused_recurrent_simple_gla,
        naive_recurrent_simple_gla,
        "any any any head_decay",
    ),
    "chunk_gated_delta_rule": (
        gated_delta_rule.chunk_gated_delta_rule,
        delta_rule,
        "unit unit any head_decay head_share",
    ),
    "chunk_kda": (kda.chunk_kda, naive_recurrent_kda, "unit unit any decay head_share"),
    "chunk_gdn2": (gdn2.chunk_gdn2, naive_recurrent_gdn2, "unit unit any decay share share"),
    "fused_recurrent_kda": (kda.fused_recurrent_kda, naive_recurrent_kda, "unit unit any decay head_share", False),
    "fused_recurrent_gdn2": (gdn2.fused_recurrent_gdn2, naive_recurrent_gdn2, "unit unit any decay share share", False),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", RECURRENCES)
def test_recurrences(name, dtype):
    ours, reference, inputs, *has_backward = RECURRENCES[name]
    assert_agrees(ours, reference, inputs, dtype, *has_backward)


LABELS = torch.arange(37) * 27
LAYERS = {
    "sigmoid": (activations.sigmoid, torch.sigmoid, "rows"),
    "logsigmoid": (activations.logsigmoid, F.logsigmoid, "rows"),
    "swish": (activations.swish, F.silu, "rows"),
    "swiglu": (activations.swiglu, lambda x, y: F.silu(x) * y, "rows rows"),
    "l2norm": (l2norm.l2norm if hasattr(l2norm, "l2norm") else l2norm, lambda x: F.normalize(x, dim=-1), "any"),
    "rms_norm": (
        lambda x, gain: modules.norm.layernorm.rms_norm(x, gain, None, eps=1e-5),
        lambda x, gain: F.rms_norm(x, (1000,), gain, 1e-5),
        "rows gain",
    ),
    "layer_norm": (
        modules.norm.layernorm.layer_norm,
        lambda x, gain, bias: F.layer_norm(x, (1000,), gain, bias),
        "rows gain gain",
    ),
    "gated_rms_norm": (
        lambda x, gate, gain: modules.norm.fused_norm_gate.rms_norm_gated(x, gate, gain, None, eps=1e-5),
        lambda x, gate, gain: F.rms_norm(x, (1000,), gain, 1e-5) * F.silu(gate),
        "rows rows gain",
    ),
    "cross_entropy": (
        lambda x: modules.FusedCrossEntropyLoss()(x, LABELS.npu()),
        lambda x: F.cross_entropy(x, LABELS),
        "rows",
    ),
    "linear_cross_entropy": (
        lambda x, weight: modules.FusedLinearCrossEntropyLoss()(x / 8, LABELS.npu() % 37, weight / 8),
        lambda x, weight: F.cross_entropy(x @ weight.T / 64, LABELS % 37),
        "rows rows",
    ),
    "attnres": (
        lambda query, gain, *residuals: attnres.fused_attnres(query / 30, residuals, gain),
        lambda query, gain, *residuals: naive_attnres(query / 30, residuals, gain),
        "gain gain rows rows rows",
    ),
    "cumsum": (
        lambda g: utils.chunk_local_cumsum(g, 64),
        lambda g: torch.cat([part.cumsum(1) for part in g.split(64, 1)], 1),
        "any",
        False,
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, dtype):
    ours, reference, inputs, *has_backward = LAYERS[name]
    assert_agrees(ours, reference, inputs, dtype, *has_backward)
