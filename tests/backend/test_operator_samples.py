"""PyTorch's own operator samples give the CPU's results on the device.

CI runs a seeded slice. `--all-operators` runs them all, and is the method behind docs/reference/torch_npu.md.
"""

import random
import warnings

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

SLICE = 60
SAMPLES = 12
TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}

UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
# In half precision the CPU rounds on the way. The device gives the fp32 result, rounded once.
ROUNDED_ONCE = {
    *("div.trunc_rounding", "matrix_exp", "_unsafe_masked_index_put_accumulate", "grid_sampler_2d", "grid_sampler_3d"),
    *("nn.functional.binary_cross_entropy_with_logits", "nn.functional.soft_margin_loss", "nn.functional.grid_sample"),
}
NO_BFLOAT16 = {"histc", "searchsorted", *(f"nn.functional.max_unpool{dims}d" for dims in (1, 2, 3))}  # on the device
EXCEPTIONS = {
    "double": "the real device gives float32 too",
    "to": "the real device gives float32 for float64 too",
    "topk": "the device puts the lower index first among equals",
    "sparse.sampled_addmm": "the real device has no CSR tensors either",
    "sparse.mm.reduce": "the real device has no CSR tensors either",
}


def full_name(op):
    return f"{op.name}.{op.variant_test_name}".rstrip(".")


def pytest_generate_tests(metafunc):
    everything = metafunc.config.getoption("--all-operators")
    chosen = op_db if everything else random.Random(0).sample(op_db, SLICE)
    metafunc.parametrize("op", chosen, ids=full_name)


def moved(value, device, storages):
    """The same layout and aliasing, on copies of the whole storages."""
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return torch.device(device)
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided:
        return value.to(device)
    storage = value.untyped_storage()
    if storage._cdata not in storages:
        storages[storage._cdata] = torch.empty(0, dtype=torch.uint8).set_(storage).to(device, copy=True)
    copy = torch.empty(0, dtype=value.dtype, device=device)
    copy.set_(storages[storage._cdata].untyped_storage(), value.storage_offset(), value.shape, value.stride())
    return (copy.conj() if value.is_conj() else copy).detach().requires_grad_(value.requires_grad)


def run(op, sample, device, backward):
    storages = {}
    first, args, kwargs = _pytree.tree_map(
        lambda value: moved(value, device, storages), (sample.input, list(sample.args), sample.kwargs)
    )
    if op.name == "tensor_split" and isinstance(args[0], torch.Tensor):
        args[0] = args[0].cpu()  # on any device
    torch.manual_seed(0)
    results = _pytree.tree_leaves(op(first, *args, **kwargs))
    inputs = [x for x in _pytree.tree_leaves((first, args, kwargs)) if isinstance(x, torch.Tensor) and x.requires_grad]
    ends = [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad]
    if backward and inputs and ends:
        weights = torch.Generator().manual_seed(0)
        upstream = [torch.rand(x.shape, generator=weights).to(x.dtype).to(x.device) for x in ends]
        results += torch.autograd.grad(ends, inputs, upstream, allow_unused=True)
    return [x.detach().cpu() if isinstance(x, torch.Tensor) else x for x in results]


def widened(value):
    return value.float() if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def compare(op, dtype):
    """Returns how many samples ran on the CPU."""
    backward = dtype == torch.float32 and op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=backward))
    ran = 0
    for sample in random.Random(0).sample(samples, min(SAMPLES, len(samples))):
        try:
            expected = run(op, sample, "cpu", backward)
        except Exception:
            continue
        ran += 1
        actual = run(op, sample, "npu", backward)
        if op.name in UNINITIALISED:
            assert [(x.shape, x.dtype) for x in actual] == [(x.shape, x.dtype) for x in expected]
        else:
            close = {"rtol": TOLERANCE[dtype], "atol": TOLERANCE[dtype], "equal_nan": True}
            if full_name(op) in ROUNDED_ONCE and dtype != torch.float32:
                expected = [x.to(dtype) for x in run(op, sample.transform(widened), "cpu", backward)]
            torch.testing.assert_close(actual, expected, **close)
    return ran


def test_operator_matches_the_cpu(op, request, watch, cpu_arithmetic):
    if reason := EXCEPTIONS.get(full_name(op)):
        request.applymarker(pytest.mark.xfail(reason=reason))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dtypes = [dtype for dtype in TOLERANCE if op.supports_dtype(dtype, "cpu")]
        if op.name in NO_BFLOAT16:
            with pytest.raises(RuntimeError, match="the input is bfloat16"):
                compare(op, dtypes.pop())
        ran = sum(compare(op, dtype) for dtype in dtypes)
    assert op.name in UNINITIALISED or not watch.findings().errors
    if not ran:
        pytest.skip("no floating-point sample runs on the CPU")
