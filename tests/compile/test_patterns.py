"""Each pattern fuses in its usual spellings, with the values of float64, and a near miss stays as it is."""

import math

import pytest
import torch
from torch.nn import functional

from foothill.compile import Backend

X, VECTOR, TABLE, HALF_TABLE = (2, 5, 3, 8), (8,), (5, 1, 8), (5, 1, 4)
TOKENS, PER_ITEM = (2, 5, 8), (2, 8)


def wide(x):
    return x if x.dtype == torch.float64 else x.float()


def llama_norm(x, weight, dim=-1):
    hidden = wide(x)
    return weight * (hidden * torch.rsqrt(hidden.pow(2).mean(dim, keepdim=True) + 0.03)).to(x.dtype)


def modulate(x, scale, shift, one=1):
    return functional.layer_norm(x, [8], eps=0.02) * (one + scale[:, None]) + shift[:, None]


def rope_by_halves(x, cos, sin):
    return x * cos + torch.cat([-x[..., 4:], x[..., :4]], -1) * sin


def rope_by_pairs(x, cos, sin, sign=1):
    real, imaginary = x.reshape(*x.shape[:-1], -1, 2).unbind(-1)
    turned = torch.stack([-imaginary, real] if sign > 0 else [imaginary, -real], -1).flatten(3)
    return (wide(x) * cos + wide(turned) * sin).to(x.dtype)


def rope_by_assignment(x, cos, sin):
    first, second = x.unflatten(-1, (-1, 2)).unbind(-1)
    output = torch.empty_like(x)
    output[..., 0::2], output[..., 1::2] = first * cos - second * sin, first * sin + second * cos
    return output


def rope_by_complex_numbers(x, cos, sin):
    pairs = torch.view_as_complex(wide(x).reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * torch.complex(wide(cos), wide(sin))).flatten(3).type_as(x)


def gelu(x, cubic=0.044715):
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + cubic * torch.pow(x, 3.0))))


def swiglu_of_one(x):
    gate, value = x.chunk(2, -1)
    return functional.silu(gate) * value


FUSIONS = [
    ("npu_rms_norm", llama_norm, X, VECTOR),
    ("npu_rms_norm", lambda x, weight: functional.rms_norm(x, [8], weight, 0.1), TOKENS, VECTOR),
    ("npu_rms_norm", lambda x: x / ((x * x).mean(-1, keepdim=True) + 1e-5).sqrt(), PER_ITEM),
    ("adaln", modulate, TOKENS, PER_ITEM, PER_ITEM),
    ("adaln", lambda x, a, b, w: b + (a + 1) * functional.layer_norm(x, [8], w, w), TOKENS, TOKENS, TOKENS, VECTOR),
    ("adaln", lambda x, a: functional.layer_norm(x, [8]) * (1 + a)[:, None] + a[:, None], TOKENS, PER_ITEM),
    ("npu_rotary_mul", rope_by_halves, X, TABLE, TABLE),
    ("npu_rotary_mul", lambda x, *tables: rope_by_halves(x.transpose(1, 2), *tables), X, (5, 8), (5, 8)),
    ("npu_rotary_mul", rope_by_halves, (5, 8), (5, 8), VECTOR),
    ("npu_rotary_mul", rope_by_pairs, X, TABLE, TABLE),
    ("npu_rotary_mul", rope_by_assignment, X, HALF_TABLE, HALF_TABLE),
    ("npu_rotary_mul", rope_by_complex_numbers, X, HALF_TABLE, HALF_TABLE),
    ("npu_gelu", gelu, X),
    ("npu_gelu", lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2))), X),
    ("npu_fast_gelu", lambda x: x * torch.sigmoid(1.702 * x), X),
    ("npu_swiglu", swiglu_of_one, X),
    ("npu_swiglu_pair", lambda gate, value: functional.silu(gate) * value, X, X),
    ("muls_add", lambda x, y: x * 0.37 + y, X, VECTOR),
    ("addcmul", lambda x, gate, y: y + gate[:, None] * x, TOKENS, PER_ITEM, TOKENS),
]

NEAR_MISSES = [
    ("rms_norm", "last dimension", lambda x, weight: llama_norm(x, weight, 1), X, VECTOR),
    ("rms_norm", "after the square root", lambda x: x / (x.pow(2).mean(-1, keepdim=True).sqrt() + 0.1), X),
    ("rms_norm", "not the one", lambda x, y: y * x.pow(2).mean(-1, keepdim=True).rsqrt(), X, X),
    ("adaln", "1 + scale", lambda *tensors: modulate(*tensors, 2), TOKENS, PER_ITEM, PER_ITEM),
    ("rope", "(-second, first)", lambda *tensors: rope_by_pairs(*tensors, -1), X, TABLE, TABLE),
    ("rope", "larger shape", rope_by_halves, TABLE, X, X),
    ("rope", "more than 4 dimensions", lambda x, *tables: rope_by_halves(x[None], *tables), X, TABLE, TABLE),
    ("gelu", "constants", lambda x: gelu(x, 0.05), X),
    ("gelu", "erf form", lambda x: functional.gelu(x), X),
    ("swiglu", "differ in shape", lambda gate, value: functional.silu(gate) * value, X, VECTOR),
    ("mul_add", "used elsewhere", lambda x, y: ((scaled := x * 3) + y) / scaled.exp(), X, X),
]


def check(function, shapes, backend, dtype, tolerance):
    torch.manual_seed(0)
    inputs = [torch.randn(shape).to(dtype).npu() for shape in shapes]
    eager, found = function(*inputs), torch.compile(function, backend=backend, fullgraph=True, dynamic=False)(*inputs)
    assert (found.dtype, found.stride()) == (eager.dtype, eager.stride())
    exact = function(*(tensor.cpu().double() for tensor in inputs))
    torch.testing.assert_close(found.cpu().double(), exact, atol=tolerance, rtol=tolerance)
    return backend.reports[0]


@pytest.mark.parametrize("case", FUSIONS, ids=lambda case: case[0])
def test_fusion(case, watch):
    operator, function, *shapes = case
    report = check(function, shapes, Backend(), torch.float16, 2e-3)
    assert ([each.operator for each in report.fused], report.near_misses) == ([operator], [])
    assert report.fused[0].file == __file__
    assert [count for name, count in watch.ops().items() if name.endswith(f"::{operator}")] == [1]
    saved = report.launches_before - report.launches_after
    assert saved > 0 or report.launches_before == 1 or function is rope_by_complex_numbers  # which keeps its casts


def test_operands_of_other_dtypes_lose_no_accuracy():
    def block(x, weight, cos, sin):
        return llama_norm(x, weight), rope_by_halves(x, cos, sin).to(x.dtype)

    x, weight, backend = torch.randn(X).bfloat16().npu(), torch.randn(VECTOR).half().npu(), Backend()
    inputs = x, weight, *torch.rand(2, *TABLE).npu()
    (normed, rotated), expected = torch.compile(block, backend=backend)(*inputs), block(*inputs)
    assert [each.operator for each in backend.reports[0].fused] == ["npu_rms_norm", "npu_rotary_mul"]
    torch.testing.assert_close(normed, expected[0], atol=0, rtol=0.01)
    assert (rotated != expected[1]).float().mean() < 0.01


@pytest.mark.parametrize("case", NEAR_MISSES, ids=lambda case: case[0])
def test_near_miss(case, cpu_arithmetic):
    pattern, reason, function, *shapes = case
    report = check(function, shapes, Backend(patterns=[pattern]), torch.float32, 1e-5)
    (miss,) = report.near_misses
    assert (report.fused, miss.pattern, miss.file) == ([], pattern, __file__)
    assert reason in miss.reason and reason in str(report)
