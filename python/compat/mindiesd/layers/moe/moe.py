"""A layer of experts, on one device or over a group of ranks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch import distributed as dist

import torch_npu
from foothill._device import pitfalls
from mindiesd._checks import check_choice, check_dims, check_optional, check_type
from mindiesd.quantization.config import QuantConfig
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import is_a5_device

npu: Any = torch_npu


class _Projection(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    scale: Tensor | None

    def of(self, rows: Tensor, ends: Tensor) -> Tensor:
        options: dict[str, Any] = {"split_item": 2, "group_type": 0, "group_list": ends, "group_list_type": 0}
        if self.scale is not None:
            options |= {"scale": [self.scale], "output_dtype": rows.dtype}
            if self.weight.dtype == torch.int8:
                rows, by_token = npu.npu_dynamic_quant(rows)
            else:
                rows, by_token = npu.npu_dynamic_mx_quant(rows, dst_type=torch.float8_e4m3fn)
                options |= dict.fromkeys(("scale_dtype", "per_token_scale_dtype"), torch_npu.float8_e8m0fnu)
            options["per_token_scale"] = [by_token]
        elif self.bias is not None:
            options["bias"] = [self.bias.to(torch.float32 if rows.dtype == torch.bfloat16 else rows.dtype)]
        product: Tensor = npu.npu_grouped_matmul([rows], [self.weight], **options)[0]
        return product


Experts = Callable[[Tensor, Tensor], Tensor]  # of rows in the order of the local experts, and where each one's end


def _size(group: Any) -> int:
    return 1 if group is None else dist.get_world_size(group)


def _gathered(tensor: Tensor, group: Any) -> Tensor:
    whole = tensor.new_empty((len(tensor) * _size(group), *tensor.shape[1:]))
    dist.all_gather_into_tensor(whole, tensor.contiguous(), group)
    return whole


def _exchanged(rows: Tensor, received: list[int], sent: list[int], group: Any) -> Tensor:
    result = rows.new_empty((sum(received), rows.shape[1]))
    dist.all_to_all_single(result, rows, received, sent, group)
    return result


def _where_tokens_are(x: Tensor, weights: Tensor, ids: Tensor, experts: Experts, count: int, own: range) -> Any:
    """The share of this rank's experts, for all tokens."""
    counting = {"expert_num": count, "expert_tokens_num_type": 0, "expert_tokens_num_flag": True}
    rows, places, ends, _ = npu.npu_moe_init_routing_v2(
        x, ids, active_num=ids.numel(), active_expert_range=[own.start, own.stop], quant_mode=-1, **counting
    )
    if len(own) < count:
        weights = weights * ((ids >= own.start) & (ids < own.stop))
    return npu.npu_moe_token_unpermute(experts(rows, ends.long()), places.abs(), weights.to(x.dtype))


def _where_experts_are(x: Tensor, weights: Tensor, ids: Tensor, experts: Experts, count: int, group: Any) -> Any:
    """Sends each token to the ranks of its experts, and brings the results back."""
    rows, places = npu.npu_moe_token_permute(x, ids)
    counts = _gathered(torch.histc(ids, count, 0, count), group).view(_size(group), _size(group), -1)
    between = counts.sum(2).cpu()  # by sender and receiver
    rank = dist.get_rank(group)
    sent, received, mine = between[rank].tolist(), between[:, rank].tolist(), counts[:, rank]
    rows = _exchanged(rows, received, sent, group)
    numbers = torch.arange(mine.shape[1], dtype=torch.int32, device=x.device).repeat(_size(group))
    rows, arrivals = npu.npu_moe_token_permute(rows, numbers.repeat_interleave(mine.flatten(), output_size=len(rows)))
    rows = npu.npu_moe_token_unpermute(experts(rows, mine.sum(0).cumsum(0)), arrivals)
    return npu.npu_moe_token_unpermute(_exchanged(rows, sent, received, group), places, weights.to(x.dtype))


def _projections(config: QuantConfig | None, hidden: int, first: _Projection, second: _Projection) -> Experts:
    check_optional(QuantConfig, quant_config=config)
    check_dims((3,), w13_weight=first.weight, w2_weight=second.weight)
    algorithm = str((config and config.quant_algo) or "NO_QUANT")
    lacking = ("W8A8_DYNAMIC" if is_a5_device() else "W8A8_MXFP8") if second.weight.device.type == "npu" else None
    check_choice([each for each in ("NO_QUANT", "W8A8_DYNAMIC", "W8A8_MXFP8") if each != lacking], quant_algo=algorithm)
    local, inner, _ = second.weight.shape
    for name, each, rows, columns in (("w13", first, hidden, 2 * inner), ("w2", second, inner, hidden)):
        if each.weight.shape != (local, rows, columns) or (
            each.bias is not None and each.bias.shape != (local, columns)
        ):
            raise ParametersInvalid(f"{name}_weight must be {[local, rows, columns]}, and its bias {[local, columns]}.")
        if (each.scale is None) != (algorithm == "NO_QUANT"):
            raise ParametersInvalid(f"{name}_weight_scale must be given with a quant_algo, and only then.")
        if each.scale is not None and each.bias is not None:
            pitfalls.note("dropped-parameter", "mindiesd.fused_moe", f"with {algorithm} it drops {name}_bias")
    return lambda rows, ends: second.of(npu.npu_swiglu(first.of(rows, ends)), ends)


def moe(
    hidden_states: Tensor,
    router_logits: Tensor,
    num_experts: int,
    top_k: int,
    w13_weight: Tensor,
    w2_weight: Tensor,
    w13_bias: Tensor | None = None,
    w2_bias: Tensor | None = None,
    quant_config: QuantConfig | None = None,
    w13_weight_scale: Tensor | None = None,
    w2_weight_scale: Tensor | None = None,
    tp_group: Any = None,
    ep_group: Any = None,
    dispatcher_type: str | None = None,
    inputs_sharded: bool = False,
    k_group: int = 1,
    group_count: int = 1,
    group_select_mode: int = 0,
    routing_method: str = "softmax",
    renormalize: bool = False,
    routed_scaling_factor: float = 1.0,
    custom_routing_function: Callable[..., Any] | None = None,
    reduce_routed_out: bool = True,
    return_dispatcher_type: bool = False,
) -> Any:
    check_dims(range(2, 9), hidden_states=hidden_states, router_logits=router_logits)
    check_type(int, num_experts=num_experts, top_k=top_k, k_group=k_group, group_count=group_count)
    check_type(bool, inputs_sharded=inputs_sharded, renormalize=renormalize)
    check_type(bool, reduce_routed_out=reduce_routed_out, return_dispatcher_type=return_dispatcher_type)
    check_optional(dist.ProcessGroup, tp_group=tp_group, ep_group=ep_group)
    check_optional(Tensor, w13_bias=w13_bias, w2_bias=w2_bias)
    check_optional(Callable, custom_routing_function=custom_routing_function)
    check_type(float, routed_scaling_factor=routed_scaling_factor)
    check_choice(("softmax", "sigmoid"), routing_method=routing_method)
    check_choice((0, 1), group_select_mode=group_select_mode)
    if router_logits.shape != (wanted := (*hidden_states.shape[:-1], num_experts)):
        raise ParametersInvalid(f"router_logits must be {list(wanted)}, but is {list(router_logits.shape)}.")
    if (
        not 1 <= k_group <= group_count
        or num_experts % group_count
        or not 0 < top_k <= num_experts // group_count * k_group
        or num_experts // group_count <= group_select_mode  # which ranks groups by their best two
    ):
        raise ParametersInvalid(
            f"Cannot choose top_k={top_k} from {k_group} of {group_count} equal groups of {num_experts} experts."
        )
    first, second = (
        _Projection(w13_weight, w13_bias, w13_weight_scale),
        _Projection(w2_weight, w2_bias, w2_weight_scale),
    )
    experts, local = _projections(quant_config, hidden_states.shape[-1], first, second), len(w2_weight)
    ranks = _size(ep_group)
    if local * ranks != num_experts:
        raise ParametersInvalid(f"{ranks} ranks with weights for {local} experts each do not make {num_experts}.")
    check_choice((None, "static", *(("dynamic",) if ranks > 1 else ())), dispatcher_type=dispatcher_type)
    dispatcher = dispatcher_type or ("dynamic" if top_k < ranks else "static")
    group = ep_group if ranks > 1 else tp_group if _size(tp_group) > 1 else None

    def route(x: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        is_softmax = routing_method == "softmax"
        if custom_routing_function is not None:
            weights, ids = custom_routing_function(
                hidden_states=x, gating_output=logits, topk=top_k, renormalize=renormalize
            )
        elif is_softmax and (group_count, group_select_mode) == (1, 0):
            weights, ids, _ = npu.npu_moe_gating_top_k_softmax(logits, None, top_k)
        else:
            groups = {"k_group": k_group, "group_count": group_count, "group_select_mode": group_select_mode}
            weights, ids, _ = npu.npu_moe_gating_top_k(logits, top_k, norm_type=int(not is_softmax), **groups)
        if renormalize and is_softmax and custom_routing_function is None:
            weights = weights / weights.sum(-1, keepdim=True)
        weights = weights if routed_scaling_factor == 1 else weights * routed_scaling_factor
        return weights.reshape(-1, top_k), ids.reshape(-1, top_k).int()

    x, logits = hidden_states.flatten(0, -2), router_logits.flatten(0, -2)
    tokens = len(x)
    if dispatcher == "dynamic":
        if not inputs_sharded:
            padded = (torch.nn.functional.pad(each, (0, 0, 0, -tokens % ranks)) for each in (x, logits))
            x, logits = (each.chunk(ranks)[dist.get_rank(ep_group)] for each in padded)
        output = _where_experts_are(x, *route(x, logits), experts, num_experts, group)
        output = output if inputs_sharded else _gathered(output, group)[:tokens]
    else:
        if inputs_sharded and group is not None:
            x, logits = _gathered(x, group), _gathered(logits, group)
        start = dist.get_rank(ep_group) * local if ranks > 1 else 0
        output = _where_tokens_are(x, *route(x, logits), experts, num_experts, range(start, start + local))
        if inputs_sharded and group is not None:
            whole, output = output, output.new_empty((tokens, output.shape[1]))
            dist.reduce_scatter_tensor(output, whole, group=group)
        elif reduce_routed_out and group is not None:
            dist.all_reduce(output, group=group)
    output = output.reshape(hidden_states.shape)
    return (output, dispatcher) if return_dispatcher_type else output
