"""Defines the unbuilt operators whose shapes are known, for a run without values."""

import re
import types
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from foothill._ops import kernels
from foothill._ops.registry import Namespace, has_values, in_launch, require
from foothill._ops.unbuilt import products, vectors
from foothill._ops.unbuilt.models import Rule

RULES = {re.split(r"[.(]", schema)[0]: (schema, rule) for schema, rule in (products.RULES | vectors.RULES).items()}

# Those that have a gradient on the device, with their differentiable results.
_OF_FIRST = """
_npu_dropout npu_bmmV2 npu_convolution npu_convolution_transpose npu_dropout_do_mask npu_fused_attention_score
npu_fused_attention_score_fwd npu_gather_sparse_index npu_group_norm_swish npu_linear npu_masked_causal_conv1d npu_max
npu_mhc_post npu_mhc_sinkhorn npu_min npu_mish npu_multi_head_attention npu_softmax_cross_entropy_with_logits
"""
_OF_THIRD = "npu_deep_norm npu_dropout_with_add_softmax npu_fused_floyd_attention"
_GRADIENTS = {
    name: outputs
    for names, outputs in ((_OF_FIRST, (0,)), (_OF_THIRD, (2,)), ("npu_lstm_cell npu_mhc_pre", (0, 1, 2)))
    for name in names.split()
}


def _skip(tensor: Tensor) -> Tensor:
    """A kernel's result is skipped, and so is what is copied from it."""
    if has_values(tensor):
        require(in_launch(), "the tensors must be on the NPU")
        tensor.copy_(kernels.gated(torch.zeros(1, 1), None, "silu")[0, 0])
    return tensor


def _launch(space: Namespace, schema: str, rule: Rule) -> Any:
    parsed = torch._C.parse_schema(schema)
    names = [argument.name for argument in parsed.arguments]
    writes = [argument.name for argument in parsed.arguments if argument.alias_info]

    def function(**given: Any) -> Any:
        models = rule(types.SimpleNamespace(**{name: given[name] for name in names}))
        written = {id(_skip(each)) for each in tree_leaves([given[name] for name in writes])}
        return tree_map_only(Tensor, lambda own: own if id(own) in written else _skip(own.new_empty(own.shape)), models)

    space.operator(schema, takes=names)(function)
    return getattr(space.operators[parsed.name], parsed.overload_name or "default")


def _add_gradient(space: Namespace, op: Any, rule: Rule, outputs: tuple[int, ...]) -> None:
    """One launch, which reads the arguments and makes each product twice."""
    names = [argument.name for argument in op._schema.arguments]

    def trained(call: Any) -> dict[str, Tensor]:
        given = {name: getattr(call, name) for name in names}
        return {name: own for name, own in given.items() if isinstance(own, Tensor) and own.is_floating_point()}

    def models(call: Any) -> list[Tensor]:
        rule(call)
        rule(call)
        return list(trained(call).values())

    arguments = str(op._schema).partition("(")[2].rpartition(" -> ")[0]
    launch = _launch(space, f"_{op._opname}_backward(Tensor[] upstream, {arguments} -> Tensor[]", models)

    def backward(call: Any, *upstream: Tensor) -> dict[str, Tensor]:
        found = launch(upstream, **{name: getattr(call, name) for name in names})
        return dict(zip(trained(call), found, strict=True))

    space.add_gradient(op, backward, outputs)


def define(space: Namespace) -> dict[str, Any]:
    for name, (schema, rule) in RULES.items():
        op = _launch(space, schema, rule)
        if name in _GRADIENTS:
            _add_gradient(space, op, rule, _GRADIENTS[name])
    space.finish()
    return {name: space.operators[name] for name in RULES}
