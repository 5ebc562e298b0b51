"""Collectives, and kernels with one inside."""

import math

from foothill import _core
from foothill._calibration.readers import cells, products
from foothill._calibration.readers.cells import MISFIT, Kernel, Reading, Tensor, Unusable, inputs_of, outputs_of

_COLLECTIVES = {
    "allreduce": _core.Collective.all_reduce,
    "allgather": _core.Collective.all_gather,
    "reducescatter": _core.Collective.reduce_scatter,
    "alltoall": _core.Collective.all_to_all,
    "broadcast": _core.Collective.broadcast,
    "send": _core.Collective.send,
    "receive": _core.Collective.send,
}
_BY_SHARE = (_core.Collective.all_gather, _core.Collective.reduce_scatter)
# A probe gives each collective's input, which for this one is the whole. The profiler's types end in an underscore.
_OF_A_PROBE = "hcom_reduceScatter"
_MOST_RANKS = 1 << 16
# For kernels whose shapes do not tell.
_TENSOR_PARALLEL = 8
_EXPERT_PARALLEL = 16


def is_collective(kernel_type: str) -> bool:
    return kernel_type.lower().startswith(("hcom", "hccl"))


def collective_of(kernel_type: str) -> _core.Collective | None:
    name = kernel_type.lower().replace("_", "")
    return next((value for part, value in _COLLECTIVES.items() if part in name), None)


def collective(kernel: Kernel) -> Reading:
    """Its size is one rank's share for all-gather and reduce-scatter, and otherwise the whole buffer."""
    kind = collective_of(kernel.type)
    if kind is None or not kernel.sizes:
        raise Unusable("collectives without their size and ranks, which communication.json gives")
    size, ranks = cells.need(kernel, "message_bytes", "ranks")
    (stride,) = cells.need(kernel, "stride") if "stride" in dict(kernel.sizes) else [1]
    shares = ranks if kind in _BY_SHARE and kernel.type != _OF_A_PROBE else 1
    return Reading([_work(kind, size * shares, ranks, stride)])


def _work(kind: _core.Collective, size: float, ranks: float, stride: float = 1) -> _core.Work:
    return _core.collective_work(kind, size, *(int(min(max(1, each), _MOST_RANKS)) for each in (ranks, stride)))


def _ranks(kernel: Kernel, shown: float, usual: int) -> tuple[float, str]:
    """From a column, or else as the shapes show; and what was assumed."""
    sizes = dict(kernel.sizes)
    ranks = sizes.get("ep") or sizes.get("ranks") or shown
    return (ranks, "") if ranks >= 1 else (usual, f"a group of {usual} ranks")


def with_matmul(kernel: Kernel) -> Reading:
    """As the two in turn. Their rows tell the ranks, unless the collective is an all-reduce."""
    kind, left, result = collective_of(kernel.type), inputs_of(kernel, 2)[0], outputs_of(kernel)[0]
    if kind is None or len(result.shape) < 2 or not result.elements:
        raise Unusable(MISFIT)
    fewer, more = sorted(math.prod(each.shape[:-1]) for each in (left, result))
    ranks, assumed = _ranks(kernel, more // fewer if kind in _BY_SHARE else 0, _TENSOR_PARALLEL)
    left, result = left.shaped(more, left.shape[-1]), result.shaped(more, result.shape[-1])
    shapes = ";".join([f"{more},{left.shape[1]}", *kernel.input_shapes.split(";")[1:]])
    product = products.matmul(kernel._replace(input_shapes=shapes, output_shapes=f"{more},{result.shape[1]}"))
    sent = left if kind == _core.Collective.all_gather else result
    return Reading([*product.works, _work(kind, sent.bytes, ranks)], assumed)


def _routed(tokens: Tensor, choices: Tensor) -> Tensor:
    """A row for each choice of an expert. A rank receives as many as it sends, on average."""
    return tokens.shaped(choices.elements, tokens.shape[-1])


def _dispatching(tokens: Tensor, routed: Tensor, ranks: float) -> list[_core.Work]:
    """The counts go first."""
    sorting = cells.call("npu::npu_moe_init_routing_v2", [("x", tokens)], [routed])
    return [sorting, *(_work(_core.Collective.all_to_all, size, ranks) for size in (4 * ranks, routed.bytes))]


def _combining(routed: Tensor, tokens: Tensor, ranks: float) -> list[_core.Work]:
    summing = cells.call("npu::npu_moe_token_unpermute", [("permuted_tokens", routed)], [tokens])
    return [_work(_core.Collective.all_to_all, routed.bytes, ranks), summing]


def dispatch(kernel: Kernel) -> Reading:
    (tokens, choices), outputs = inputs_of(kernel, 2)[:2], outputs_of(kernel)
    # Its results count the tokens of each of its own experts, and then those from each rank for each of them.
    own, each = (tensor.elements for tensor in outputs[3:5]) if len(outputs) > 4 else (1, 0)
    ranks, assumed = _ranks(kernel, each // max(1, own) if each > own else 0, _EXPERT_PARALLEL)
    return Reading(_dispatching(tokens, outputs[0].shaped(*_routed(tokens, choices).shape), ranks), assumed)


def combine(kernel: Kernel) -> Reading:
    (buffer, choices), (ranks, assumed) = inputs_of(kernel, 2)[:2], _ranks(kernel, 0, _EXPERT_PARALLEL)
    tokens = buffer.shaped(choices.shape[0], buffer.shape[-1])
    return Reading(_combining(_routed(buffer, choices), tokens, ranks), assumed)


def experts(kernel: Kernel) -> Reading:
    """Dispatch, the experts' two products, and combine."""
    inputs, (ranks, assumed) = inputs_of(kernel, 1), _ranks(kernel, 0, _EXPERT_PARALLEL)
    tokens, weights = inputs[0], products.expert_weights(inputs)[:2]
    is_choices = (each for each in inputs[1:] if each.dtype == "int32" and each.shape[:-1] == tokens.shape[:-1])
    choices = next(is_choices, None)
    if len(weights) < 2 or choices is None or not choices.elements:
        raise Unusable(MISFIT)
    routed, hidden = _routed(tokens, choices), tokens.shape[-1]
    sent = Tensor(routed.shape, "int8", 1) if weights[0].dtype == "int8" else routed
    depths = hidden, weights[1].elements // (weights[1].shape[0] * hidden)
    both = [products.routed_work(choices.elements, sent, *pair) for pair in zip(weights, depths, strict=True)]
    return Reading([*_dispatching(tokens, sent, ranks), *both, *_combining(routed, tokens, ranks)], assumed)


def dispatched_rows(kernel: Kernel) -> tuple[int, int]:
    """How many rows a dispatch's buffer has, and how many of them it fills."""
    return math.prod(outputs_of(kernel)[0].shape[:1]), inputs_of(kernel, 2)[1].elements
