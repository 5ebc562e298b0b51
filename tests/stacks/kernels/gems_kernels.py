"""FlagGems' Ascend kernels against PyTorch's operators on the CPU."""

import flag_gems
import pytest
import torch
from torch.nn import functional as F

import torch_npu  # noqa: F401

aten = torch.ops.aten
INDEX = torch.tensor([5, 0, 36, 5, 17])
# By FlagGems' name: the reference, and what both are given. x and y are [37, 200].
OPERATORS = {
    "addmm": (torch.addmm, lambda x, y: (x[0, :37].contiguous(), x, y.T)),
    "all": (torch.all, lambda x, y: (x > -9,)),
    "all_dim": (torch.all, lambda x, y: (x > -2.5, 1)),
    "amax": (torch.amax, lambda x, y: (x, [1])),
    "any": (torch.any, lambda x, y: (x > 3,)),
    "any_dim": (torch.any, lambda x, y: (x > 2.5, 1)),
    "argmax": (torch.argmax, lambda x, y: (x, 1)),
    "argmin": (torch.argmin, lambda x, y: (x, 0)),
    "bmm": (torch.bmm, lambda x, y: (x.view(2, 37, 100), y.view(2, 100, 37))),
    "cat": (torch.cat, lambda x, y: ([x, y], 1)),
    "count_nonzero": (torch.count_nonzero, lambda x, y: (x.relu(), 1)),
    "cumsum": (torch.cumsum, lambda x, y: (x, 1)),
    "diag": (torch.diag, lambda x, y: (x,)),
    "diag_embed": (torch.diag_embed, lambda x, y: (x[:3, :20].contiguous(),)),
    "dot": (torch.dot, lambda x, y: (x.view(-1), y.view(-1))),
    "embedding": (aten.embedding, lambda x, y: (x, INDEX)),
    "fill_scalar": (torch.fill, lambda x, y: (x, 2.5)),
    "flip": (torch.flip, lambda x, y: (x, [0, 1])),
    "full_like": (torch.full_like, lambda x, y: (x, 3.0)),
    "gather": (torch.gather, lambda x, y: (x, 1, y.argsort(1)[:, :50].contiguous())),
    "group_norm": (aten.native_group_norm, lambda x, y: (x.view(37, 8, 25), y[0, :8], y[1, :8], 37, 8, 25, 2, 1e-5)),
    "hstack": (torch.hstack, lambda x, y: ([x, y],)),
    "index": (aten.index, lambda x, y: (x, [INDEX])),
    "index_add": (torch.index_add, lambda x, y: (x, 0, INDEX.unique(), y[:4])),
    "index_select": (torch.index_select, lambda x, y: (x, 0, INDEX)),
    "isin": (torch.isin, lambda x, y: ((x * 9).int(), INDEX.int())),
    "log_softmax": (torch.log_softmax, lambda x, y: (x, 1)),
    "masked_fill": (torch.masked_fill, lambda x, y: (x, y > 0, 7.0)),
    "masked_select": (torch.masked_select, lambda x, y: (x, y > 0)),
    "max": (torch.max, lambda x, y: (x,)),
    "max_dim": (torch.max, lambda x, y: (x, 1)),
    "mean": (torch.mean, lambda x, y: (x,)),
    "mean_dim": (torch.mean, lambda x, y: (x, [1])),
    "min": (torch.min, lambda x, y: (x,)),
    "min_dim": (torch.min, lambda x, y: (x, 0)),
    "mm": (torch.mm, lambda x, y: (x, y.T)),
    "ones_like": (torch.ones_like, lambda x, y: (x,)),
    "outer": (torch.outer, lambda x, y: (x[0], y[1])),
    "pow_tensor_scalar": (torch.pow, lambda x, y: (x.abs(), 1.5)),
    "pow_tensor_tensor": (torch.pow, lambda x, y: (x.abs() + 0.5, y)),
    "repeat_interleave_self_int": (torch.repeat_interleave, lambda x, y: (x, 2, 0)),
    "rms_norm": (F.rms_norm, lambda x, y: (x, [200], y[0], 1e-5)),
    "select_scatter": (torch.select_scatter, lambda x, y: (x, y[0], 0, 3)),
    "slice_scatter": (torch.slice_scatter, lambda x, y: (x, y[:, :50].contiguous(), 1, 10, 110, 2)),
    "softmax": (torch.softmax, lambda x, y: (x, 1)),
    "stack": (torch.stack, lambda x, y: ([x, y], 1)),
    "threshold": (torch.threshold, lambda x, y: (x, 0.5, 2.0)),
    "triu": (torch.triu, lambda x, y: (x, 3)),
    "upsample_nearest2d": (aten.upsample_nearest2d, lambda x, y: (x.view(1, 37, 10, 20), [20, 40])),
    "var_mean": (torch.var_mean, lambda x, y: (x, [1])),
    "vector_norm": (torch.linalg.vector_norm, lambda x, y: (x, 2, [1])),
    "vstack": (torch.vstack, lambda x, y: ([x, y],)),
    "where_self": (torch.where, lambda x, y: (x > 0, x, y)),
    "zeros_like": (torch.zeros_like, lambda x, y: (x,)),
}


def moved(value, change):
    if isinstance(value, list | tuple):
        return [moved(each, change) for each in value]
    return change(value) if isinstance(value, torch.Tensor) else value


def widened(tensor):
    return tensor.cpu().float() if tensor.is_floating_point() else tensor.cpu()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("name", OPERATORS)
def test_operators(name, dtype):
    reference, arguments = OPERATORS[name]
    operator = getattr(flag_gems, name)
    assert "_ascend" in operator.__module__
    torch.manual_seed(0)
    given = arguments(*torch.randn(2, 37, 200).to(dtype))
    found, expected = operator(*moved(given, torch.Tensor.npu)), reference(*moved(given, widened))
    tolerance = 1e-4 if dtype is torch.float32 else 2e-2
    torch.testing.assert_close(moved(found, widened), moved(expected, widened), atol=tolerance, rtol=tolerance)
