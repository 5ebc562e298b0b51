from collections.abc import Callable
from typing import Any

from torch import Tensor

from mindiesd._checks import check_type
from mindiesd.layers.moe import moe
from mindiesd.quantization.config import QuantConfig


def fused_moe(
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
    use_fused_op: bool = False,
) -> Any:
    """As with the vendor, `use_fused_op` changes nothing."""
    arguments = dict(locals())
    check_type(bool, use_fused_op=arguments.pop("use_fused_op"))
    return moe(**arguments)
