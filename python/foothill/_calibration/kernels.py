"""What a row of a profile says was run, as work for the cost model."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from foothill import _core

MAX_ELEMENTS = 1 << 48

# How the published layer benchmarks treat their weights and caches.
_WEIGHT_COPIES = 6
_CACHE_COPIES = 1

_DTYPES = {
    "float": ("float32", 4),
    "float32": ("float32", 4),
    "float16": ("float16", 2),
    "bf16": ("bfloat16", 2),
    "bfloat16": ("bfloat16", 2),
    "double": ("float64", 8),
    "bool": ("bool", 1),
    "int4": ("int8", 0.5),
    "uint8": ("uint8", 1),
    "complex64": ("complex64", 8),
    **{f"{sign}int{bits}": (f"int{bits}", bits // 8) for sign in ("", "u") for bits in (16, 32, 64)},
    "int8": ("int8", 1),
}
_ROWS = {kernel.lower(): row for row in _core.rows() for kernel in row.kernels.split()}
_COLLECTIVES = {
    "allreduce": _core.Collective.all_reduce,
    "allgather": _core.Collective.all_gather,
    "reducescatter": _core.Collective.reduce_scatter,
    "alltoall": _core.Collective.all_to_all,
    "broadcast": _core.Collective.broadcast,
    "send": _core.Collective.send,
}


class Unusable(Exception):
    """The row is sound, but does not say enough to price it. The text is the reason."""


class Kernel(NamedTuple):
    """The cells that describe a kernel, as the file has them. This is also what a calibration stores."""

    type: str
    input_shapes: str = ""
    input_types: str = ""
    input_formats: str = ""
    output_shapes: str = ""
    output_types: str = ""
    sizes: tuple[tuple[str, float], ...] = ()  # from the further columns of a benchmark or a database
    layer: bool = False  # timed from the host round a whole layer call


class _Tensor(NamedTuple):
    shape: list[int]
    dtype: str
    item_bytes: float

    @property
    def bytes(self) -> int:
        return int(math.prod(self.shape) * self.item_bytes)


def shapes_of(text: str) -> list[list[int]]:
    """Raises ValueError where the text is no list of shapes."""
    shapes = [[int(size) for size in part.strip("[]() ").split(",") if size.strip()] for part in text.split(";")]
    if any(len(shape) > 8 or min(shape, default=0) < 0 or math.prod(shape) > MAX_ELEMENTS for shape in shapes):
        raise Unusable("shapes out of range")
    return shapes


def _tensors(shapes: str, types: str, formats: str = "") -> list[_Tensor]:
    """Absent arguments and scalars keep their places, with no shape."""
    if not shapes and not types:
        raise Unusable("no shapes")
    names, layouts = types.lower().split(";"), formats.upper().split(";")
    found = []
    for index, shape in enumerate(shapes_of(shapes)):
        name = names[min(index, len(names) - 1)].strip().removeprefix("dt_")
        if shape and name not in _DTYPES:
            raise Unusable("an unknown data type")
        if len(shape) >= 4 and index < len(layouts) and layouts[index].endswith("NZ"):
            shape = [*shape[:-4], shape[-3] * shape[-2], shape[-4] * shape[-1]]
        found.append(_Tensor(shape, *_DTYPES.get(name, ("float32", 4))))
    return found


def _inputs(kernel: Kernel, least: int = 1) -> list[_Tensor]:
    tensors = _tensors(kernel.input_shapes, kernel.input_types, kernel.input_formats)
    if len(tensors) < least or any(
        len(tensor.shape) < 2 or 0 in tensor.shape for tensor in tensors[:least] if least > 1
    ):
        raise Unusable("shapes that do not fit the kernel")
    return tensors


def _product(kernel: Kernel) -> tuple[int, int, int, int, _Tensor, _Tensor]:
    """Count, rows, depth and columns. Either factor may be stored transposed, which only the result tells."""
    left, right = _inputs(kernel, 2)[:2]
    result = shapes_of(kernel.output_shapes)[0][-2:]
    for rows, depth in (left.shape[-2:], left.shape[:-3:-1]):
        for columns, shared in (right.shape[-2:], right.shape[:-3:-1]):
            if depth == shared and result in ([rows, columns], []):
                count = math.prod(left.shape[:-2])
                return (
                    (1, count * rows, depth, columns, left, right)
                    if len(right.shape) == 2
                    else (count, rows, depth, columns, left, right)
                )
    raise Unusable("shapes that do not fit the kernel")


def _matmul(kernel: Kernel) -> _core.Work:
    count, rows, depth, columns, left, right = _product(kernel)
    if kernel.layer and left.dtype == "int8":
        return _core.dynamic_linear_work(count * rows, depth, columns)
    if count > 1:  # as a program's bmm, whose factors are both fresh
        tensors = [
            ("self", [count, rows, depth], left),
            ("mat2", [count, depth, columns], right),
            ("", [count, rows, columns], left),
        ]
        return _core.call_work(
            "aten::bmm",
            [(name, not name, like.dtype, shape, _Tensor(shape, *like[1:]).bytes) for name, shape, like in tensors],
        )
    return _core.matmul_work(count, rows, depth, columns, left.dtype, int(8 * right.item_bytes))


def _grouped_matmul(kernel: Kernel) -> _core.Work:
    sizes = dict(kernel.sizes)
    if "experts" in sizes:
        tokens, experts, top_k, hidden, size = _need(sizes, "tokens", "experts", "top_k", "hidden", "expert_size")
        local = sizes.get("local_experts") or experts / (sizes.get("ep") or 1)
        if top_k > experts or local > experts:
            raise Unusable("shapes that do not fit the kernel")
        return _core.expert_mlp_work(tokens, experts, top_k, local, hidden, size, _inputs(kernel)[0].dtype)
    left, right = _inputs(kernel, 2)[:2]
    if len(left.shape) != 2 or len(right.shape) != 3 or left.shape[1] not in right.shape[1:]:
        raise Unusable("shapes that do not fit the kernel")
    rows, depth = left.shape
    groups = right.shape[0] * (1 - (1 - 1 / right.shape[0]) ** rows)  # those that get a row, by chance
    columns = right.shape[1] * right.shape[2] / depth
    return _core.grouped_matmul_work(groups, rows / groups, depth, columns, left.dtype, int(8 * right.item_bytes))


def _need(sizes: Mapping[str, float], *names: str) -> list[float]:
    if not all(0 < sizes.get(name, 0) <= 1 << 40 for name in names):
        raise Unusable("sizes that are missing or out of range")
    return [sizes[name] for name in names]


def _attention_work(
    batch: float,
    heads: float,
    key_heads: float,
    queries: float,
    keys: float,
    size: float,
    causal: bool,
    query: _Tensor,
    key: _Tensor,
) -> _core.Work:
    visible = keys - (queries - 1) / 2 if causal and keys >= queries else keys
    cached = 2 * batch * keys * key_heads * size * key.item_bytes
    return _core.attention_work(batch, heads, key_heads, queries, visible, size, size, cached, query.dtype)


def _inference_attention(kernel: Kernel) -> _core.Work:
    sizes = dict(kernel.sizes)
    query, key = _inputs(kernel, 2)[:2]
    if "batch" in sizes:
        batch, keys, heads, size = _need(sizes, "batch", "length", "heads", "head_size")
        queries = max(1.0, math.prod(query.shape) / (batch * heads * size))
        return _attention_work(batch, heads, sizes.get("key_heads") or heads, queries, keys, size, True, query, key)
    if "length" not in sizes or len(query.shape) < 3:
        raise Unusable("attention without its sequence lengths")
    (keys,), size = _need(sizes, "length"), query.shape[-1]
    if len(query.shape) == 4:
        batch, heads, queries = query.shape[:3]
    else:  # packed: a mask says that the tokens are prompts
        tokens, heads = query.shape[:2]
        queries = min(tokens, keys) if sizes.get("sparse_mode") else 1
        batch = tokens / queries
    return _attention_work(batch, heads, sizes.get("key_heads") or heads, queries, keys, size, True, query, key)


def _training_attention(kernel: Kernel) -> _core.Work:
    """The layout is not recorded, but the softmax statistics are [batch, heads, queries, 8]."""
    inputs = _inputs(kernel, 2)
    query, key = inputs[:2]
    backward = kernel.type.lower().endswith("grad")
    shapes = (
        [tensor.shape for tensor in inputs[4:] if tensor.dtype == "float32"]
        if backward
        else shapes_of(kernel.output_shapes)
    )
    statistics = next((shape for shape in shapes if len(shape) == 4 and shape[3] == 8 and 0 not in shape), None)
    if statistics is None:
        raise Unusable("attention without its sequence lengths")
    batch, heads, queries, _ = statistics
    size = math.prod(query.shape) / (batch * heads * queries)
    if not size.is_integer() or len(query.shape) != len(key.shape):
        raise Unusable("shapes that do not fit the kernel")
    keys = key.shape[query.shape.index(queries)] if queries in query.shape else queries
    masked = any(tensor.dtype == "bool" and tensor.shape for tensor in inputs[3:])  # taken to be causal
    work = _attention_work(
        batch, heads, math.prod(key.shape) / (batch * keys * size), queries, keys, size, masked, query, key
    )
    if backward:
        work.cube_flops *= 2.5
        work.vector_ops *= 2
        work.memory_bytes *= 2
    return work


def _collective(kernel: Kernel) -> _core.Work:
    name = kernel.type.lower().replace("_", "")
    collective = next((value for part, value in _COLLECTIVES.items() if part in name), None)
    if collective is None or not kernel.sizes:
        raise Unusable("collectives without their size and ranks")
    size, ranks = _need(dict(kernel.sizes), "message_bytes", "ranks")
    ranks = min(ranks, 1 << 16)
    return _core.collective_work(
        collective, size * (ranks if collective == _core.Collective.all_gather else 1), int(ranks)
    )


def _vector(kernel: Kernel) -> _core.Work:
    if not kernel.type.isprintable():
        raise Unusable("its type is not a name")
    inputs = _inputs(kernel)
    outputs = _tensors(kernel.output_shapes, kernel.output_types or kernel.input_types)
    # A type that no row names stands for the operator of its own name.
    row = _ROWS.get(kernel.type.lower())
    op = row.name if row else f"aten::{kernel.type.lower()}"
    reads = row.kernel_inputs if row and row.kernel_inputs >= 0 else None
    # A scalar is an argument, not a tensor, in the program that made the row.
    read = [tensor for index, tensor in enumerate(inputs[:reads]) if tensor.shape or index == 0]
    tensors = [("self" if index == 0 else "other", False, t.dtype, t.shape, t.bytes) for index, t in enumerate(read)]
    return _core.call_work(op, [*tensors, *(("", True, t.dtype, t.shape, t.bytes) for t in outputs)])


def _fused(_kernel: Kernel) -> _core.Work:
    raise Unusable("cube kernels that are not modelled")


# By a part of the kernel's type, in lower case; the first match wins.
_READERS: tuple[tuple[tuple[str, ...], Callable[[Kernel], _core.Work]], ...] = (
    (("hcom", "hccl"), _collective),
    (("matmulallreduce", "allgathermatmul", "matmulreducescatter", "conv2d", "conv3d", "dispatchffn", "mlap"), _fused),
    (("groupedmatmul",), _grouped_matmul),
    (("matmul", "gemm"), _matmul),
    (("flashattentionscore",), _training_attention),
    (("attention",), _inference_attention),
)


def is_known(kernel_type: str) -> bool:
    """Whether the name is that of a kernel, and not one that a file has been given."""
    name = kernel_type.lower()
    is_cube = any(part in name for parts, _ in _READERS for part in parts)
    return kernel_type[:1].isupper() and kernel_type.isalnum() and (is_cube or name in _ROWS)


def work_of(kernel: Kernel) -> _core.Work:
    name = kernel.type.lower()
    read = next((read for parts, read in _READERS if any(part in name for part in parts)), _vector)
    work = read(kernel)
    if kernel.layer:
        work.benchmark_copies = _WEIGHT_COPIES if read is _matmul else _CACHE_COPIES
    return work
