"""Every launch in fp16 or bf16 gives what the CPU computes from the same inputs in fp32, rounded once.

PyTorch's samples are too small to show a sum that is kept in half precision, so each is also drawn out along its
dimensions. CI runs the operators that have needed mending; `--all-operators` runs them all.
"""

import contextlib
import random
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

import torch_npu  # noqa: F401

HALVES = (torch.bfloat16, torch.float16)
SAMPLES = 6
LONGEST = 2048
MOST_ELEMENTS = 1 << 14
IN_CI = (
    *("grid_sampler_2d", "index_add", "index_put", "put", "histc", "nn.functional.embedding_bag"),
    *("nn.functional.interpolate.linear", "nn.functional.nll_loss", "nn.functional.adaptive_avg_pool3d"),
)
# Their results grow with a power of the length.
NEVER_LONG = ("cartesian_prod", "combinations", "meshgrid", "kron", "diag_embed", "diagflat", "linalg.", "fft.")
# These crash, or read what nothing wrote, on arguments that do not fit each other.
UNCHECKED = ("native_batch_norm", "_native_batch_norm", "_batch_norm", "histogramdd", "nn.functional.embedding_bag")
# These do better than the rounded means that they are given, and have a test of their own.
NORM_GRADIENTS = (
    "native_layer_norm_backward",
    "native_batch_norm_backward",
    "batch_norm_backward",
    "native_group_norm_backward",
)
# By their definition these depend on the dtype, or on nothing.
NO_REFERENCE = ("empty", "new_empty", "nextafter", "nan_to_num", "_to_copy", "resize", "set", "_local_scalar", "isin")


def full_name(op):
    return f"{op.name}.{op.variant_test_name}".rstrip(".")


def pytest_generate_tests(metafunc):
    if "op" in metafunc.fixturenames:
        everything = metafunc.config.getoption("--all-operators")
        metafunc.parametrize("op", [op for op in op_db if everything or full_name(op) in IN_CI], ids=full_name)


def tensors_in(values):
    return [each for each in _pytree.tree_leaves(values) if isinstance(each, torch.Tensor)]


def roundings_off(found, wanted):
    """The error over the whole tensor, in units of the dtype's own rounding."""
    found, limits = found.detach().cpu(), torch.finfo(found.dtype)
    usable = wanted.abs() < limits.max / 2
    error = (found.double() - wanted)[usable].nan_to_num(torch.inf).norm()
    return (error / (limits.eps / 2 * (wanted[usable].double().abs() + limits.tiny).norm())).nan_to_num(0).item()


def too_large(op, args, kwargs):
    if max((each.numel() for each in tensors_in(args)), default=0) < LONGEST // 4:
        return False
    with contextlib.suppress(RuntimeError):  # not every result's shape is known without values
        args, kwargs = _pytree.tree_map_only(torch.Tensor, lambda x: torch.empty_like(x, device="meta"), (args, kwargs))
        return any(each.numel() > 8 * MOST_ELEMENTS for each in tensors_in(op(*args, **kwargs)))
    return False


class Compared(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.worst = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        def wide(value):
            if isinstance(value, torch.Tensor):
                return value.to("cpu", torch.float32 if value.dtype in HALVES else value.dtype, copy=True)
            if isinstance(value, torch.dtype) and value in HALVES:
                return torch.float32
            return torch.device("cpu") if isinstance(value, torch.device) else value

        kwargs = kwargs or {}
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        is_zero = any(each._is_zerotensor() for each in tensors_in(args)) or "zerotensor" in op.__name__
        asks_for_it = op.namespace == "torch_nn" and any(each is half for each in args for half in HALVES)
        if op.is_view or is_zero or asks_for_it or is_random or op.__name__.startswith(NO_REFERENCE + NORM_GRADIENTS):
            return op(*args, **kwargs)
        if too_large(op, args, kwargs):
            raise MemoryError
        wide_args, wide_kwargs = _pytree.tree_map(wide, (args, kwargs))
        result = op(*args, **kwargs)
        try:
            reference = op(*wide_args, **wide_kwargs)
        except RuntimeError:  # only accelerators have the operator
            return result
        results = tensors_in(result)[: 1 if "ctc" in op.__name__ else None]  # its second is partly unwritten
        for found, wanted in zip(results, tensors_in(reference), strict=False):
            if found.dtype in HALVES and found.shape == wanted.shape and found.layout == torch.strided:
                key = f"{op} in {found.dtype}"
                self.worst[key] = max(self.worst.get(key, 0), roundings_off(found, wanted))
        return result


def drawn_out(values):
    """For each size that the tensors have: with it repeated in all of them, in the first alone, and in numbers too."""
    tensors = tensors_in(values)
    for size in sorted({size for tensor in tensors for size in tensor.shape if size}):
        times = min(LONGEST // size, MOST_ELEMENTS // max(tensor.numel() for tensor in tensors)) if size > 0 else 0
        for first_only, last_dim, numbers in ((False, False, False), (True, True, False), (False, True, True)):

            def longer(value, size=size, times=times, first_only=first_only, last_dim=last_dim, numbers=numbers):
                if not isinstance(value, torch.Tensor):
                    return value * times if numbers and type(value) is int and value == size > 2 else value
                dims = [dim for dim, each in enumerate(value.shape) if each == size]
                if not dims or (first_only and value is not tensors[0]):
                    return value
                return torch.cat([value] * times, dims[-1 if last_dim else 0])

            if times > 1:
                yield _pytree.tree_map(longer, values)


def forward_and_backward(op, values, device, dtype):
    def moved(value):
        if not isinstance(value, torch.Tensor):
            return torch.device(device) if value == "cpu" else value
        moved = value.detach().to(device, dtype if value.dtype == torch.float32 else value.dtype, copy=True)
        return moved.requires_grad_(value.requires_grad)

    first, args, kwargs = given = _pytree.tree_map(moved, values)
    ends = [each for each in tensors_in(op(first, *args, **kwargs)) if each.requires_grad and not each.is_complex()]
    if ends:
        upstream = [(torch.rand(each.shape) + 0.5).to(device, each.dtype) for each in ends]
        leaves = [each for each in tensors_in(given) if each.requires_grad]
        torch.autograd.grad(ends, leaves, upstream, allow_unused=True)


def test_operator_rounds_once(op):
    if not op.supports_dtype(torch.float32, "cpu") or "sparse" in op.name:
        pytest.skip("it takes no dense floats")
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd))
    samples = [each for each in samples if all(tensor.numel() for tensor in tensors_in([each.input, each.args]))]
    compared = Compared()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for sample in random.Random(0).sample(samples, min(SAMPLES, len(samples))) + samples[-2:]:
            plain = sample.input, list(sample.args), sample.kwargs
            stays_short = op.name.startswith(NEVER_LONG + UNCHECKED) or isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)
            for values in [plain, *(() if stays_short else drawn_out(plain))]:
                for dtype in HALVES:
                    try:
                        with compared:
                            forward_and_backward(op, values, "npu", dtype)
                    except Exception:  # drawn out, it is no longer a valid call; or it takes no halves
                        break
    if not compared.worst:
        pytest.skip("it makes no launch in half precision")
    misses = {key: round(error, 1) for key, error in compared.worst.items() if error > 1.5}
    assert not misses, str(misses)


CALLS = {
    "addcmul": lambda x, y, z: torch._foreach_addcmul([x], [y], [z], 0.37),
    "addcdiv": lambda x, y, z: torch._foreach_addcdiv([x], [y], [z + 4], 0.37),
    "addcmul in place": lambda x, y, z: torch._foreach_addcmul_([x], [y], [z], 0.37),
    "lerp": lambda x, y, z: torch._foreach_lerp([x], [y], 0.37),
    "norm": lambda x, y, z: torch._foreach_norm([x, y], 1),
    "transposed": lambda x, y, z: torch.ops.aten.slow_conv_transpose2d(
        x.view(1, 256, 4, 4), y.view(256, 1, 4, 4), [4, 4]
    ),
    "loss": lambda x, y, z: F.binary_cross_entropy_with_logits(x, y.sigmoid(), reduction="none", pos_weight=z.abs()),
}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("call", CALLS)
def test_calls_outside_the_samples(call, dtype):
    torch.manual_seed(0)
    given = [torch.randn(4096).to(dtype) for _ in range(3)]
    found, wanted = [each.npu() for each in given], [each.float() for each in given]
    with Compared() as compared:
        CALLS[call](*found)
    assert max(compared.worst.values(), default=0) <= 1.5
    if call.endswith("in place"):
        CALLS[call](*wanted)
        assert torch.equal(found[0].cpu(), wanted[0].to(dtype))
    else:
        assert compared.worst


TOKENS = torch.arange(4096) % 3
LAYERS = {
    "layer norm": lambda x, weight, bias: F.layer_norm(x, [8], weight, bias),
    "group norm": lambda x, weight, bias: F.group_norm(x.view(-1, 8, 4), 2, weight, bias).view(-1, 8),
    "batch norm": lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
    "embedding": lambda x, *_: F.embedding(TOKENS.to(x.device), x[:3]),
    "bags": lambda x, *_: F.embedding_bag(TOKENS.to(x.device)[:, None], x[:3]),
    "gather": lambda x, *_: x.gather(0, TOKENS.to(x.device)[:, None].expand(-1, 8)),
    "indexing": lambda x, *_: x[TOKENS.to(x.device)],
    "repeat_interleave": lambda x, *_: x[:2].repeat_interleave(torch.tensor([4000, 96], device=x.device), 0),
    "upsampling": lambda x, *_: F.interpolate(x[:2].T[None], 4096)[0].T,
    "padding": lambda x, *_: F.pad(x[:2].T[None], (0, 4094), "replicate")[0].T,
}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("layer", LAYERS)
def test_gradients_over_many_rows(layer, dtype):
    """The inputs' mean is so large that to round it would show."""
    torch.manual_seed(0)
    *given, upstream = (each.to(dtype) for each in (torch.randn(4096, 8) + 20, *torch.randn(2, 8), torch.rand(4096, 8)))

    def gradients(device, dtype):
        leaves = [each.to(device, dtype).requires_grad_() for each in given]
        found = torch.autograd.grad(LAYERS[layer](*leaves), leaves, upstream.to(device, dtype), allow_unused=True)
        return [each for each in found if each is not None]

    assert max(map(roundings_off, gradients("npu", dtype), gradients("cpu", torch.float32))) <= 1.5
