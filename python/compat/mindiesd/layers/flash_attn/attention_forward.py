import functools
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._device import pitfalls
from foothill._hooks.dynamo import traced_whole
from foothill._ops.sizes import size_of
from mindiesd._checks import check_choice, check_dims, check_type
from mindiesd.layers.flash_attn.attention_func import (
    OPERATORS,
    Function,
    attention_math,
    get_attention_function,
    get_attention_function_runtime,
    get_attention_function_static,
    name_of,
)
from mindiesd.layers.flash_attn.common import AttentionParam
from mindiesd.utils import ParametersInvalid, logger
from mindiesd.utils.get_platform import is_a5_device

_CALL = "mindiesd.attention_forward"
_MANUAL_OPTIONS = ("op_type", "layout", "use_env_override")
ASCEND_LASER_ATTENTION_MIN_SEQLEN = 2048
PROMPT, FUSED, LASER = OPERATORS


class _MaskError(ParametersInvalid, RuntimeError):
    """The vendor raises one or the other, by the route that the call takes."""


def get_manual_attention_op_type(attn_param: AttentionParam, op_type: str) -> str:
    if op_type in (LASER, PROMPT) and is_a5_device():
        logger.warning("A5 chips lack %s, so %s runs instead.", op_type, FUSED)
        return FUSED
    too_short = min(attn_param.q_seqlen, attn_param.kv_seqlen) < ASCEND_LASER_ATTENTION_MIN_SEQLEN
    return FUSED if op_type == LASER and too_short else op_type


def _choose(param: AttentionParam, tensors: Sequence[Any], options: dict[str, Any]) -> Function:
    mode = options.get("opt_mode", "runtime")
    check_choice(("runtime", "static", "manual"), opt_mode=mode)
    if mode == "runtime":
        return get_attention_function_runtime(param, *tensors)
    if mode == "static":
        return get_attention_function_static(param)
    override = os.environ.get("MINDIE_SD_FA_TYPE") if options.get("use_env_override", True) else None
    op_type = override or options.get("op_type", FUSED)
    check_choice(OPERATORS, **{"MINDIE_SD_FA_TYPE" if override else "op_type": op_type})
    return get_attention_function(param, get_manual_attention_op_type(param, op_type), options.get("layout", "BNSD"))


def _check_mask(mask: Tensor, param: AttentionParam) -> None:
    full = [param.batch_size, param.head_num, param.q_seqlen, param.kv_seqlen]
    sizes = [size_of(size) for size in (mask[:, None] if mask.dim() == 3 else mask).shape]
    fits = mask.dim() in (2, 3, 4) and all(size in (1, wanted) for size, wanted in zip(sizes[::-1], full[::-1]))  # noqa: B905
    if not fits:
        expanded = [full[0], 1, *full[2:]]
        raise _MaskError(
            f"attn_mask must have shape {full[2:]}, {expanded} or {full}, but has {list(mask.shape)}. "
            f"A mask of [batch, keys] must be expanded to {expanded}, which takes "
            f"{full[0] * full[2] * full[3] / 2**20:,.1f} MiB; attention_forward_varlen needs none."
        )


def _note_options(param: AttentionParam, options: dict[str, Any], fused: bool, chosen: str) -> None:
    manual = fused and options.get("opt_mode") == "manual"
    ignored = [name for name in options if name != "opt_mode" and not (manual and name in _MANUAL_OPTIONS)]
    if ignored:
        detail = f"it ignores {', '.join(ignored)}, and runs {chosen}"
        if any(name in _MANUAL_OPTIONS for name in ignored):
            detail += "; only opt_mode='manual' lets the caller choose"
        if any("causal" in name for name in ignored):
            detail += "; causal attention needs a mask"
        pitfalls.note("ignored-argument", _CALL, detail)
    read_as = "BNSD" if param.head_first else "BSND"
    if options.get("layout", read_as) not in (read_as, "BSH") and param.head_num > max(param.q_seqlen, param.kv_seqlen):
        detail = f"the inputs are read as {read_as}, with {param.head_num} heads of {param.q_seqlen} tokens"
        pitfalls.note("layout-argument", _CALL, detail)


@traced_whole
def attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
    fused: bool = True,
    head_first: bool = False,
    **kwargs: Any,
) -> Tensor:
    check_dims((4,), query=query, key=key, value=value)
    check_type(bool, fused=fused)
    if scale is None:
        scale = float(query.shape[3] ** -0.5)
    elif not isinstance(scale, torch.SymFloat):
        check_type(float, scale=scale)
    views = [tensor.transpose(1, 1 if head_first else 2).shape for tensor in (query, key, value)]
    batch, heads, rows, size, key_heads, columns = map(size_of, (*views[0], *views[1][1:3]))
    if views[1][:3] != views[2][:3] or not key_heads or heads % key_heads or key.shape[3] != query.shape[3]:
        raise ParametersInvalid(
            f"With head_first={head_first}, [batch, heads, sequence, size] is {list(views[0])} for the query, "
            f"{list(views[1])} for the key and {list(views[2])} for the value. The query's heads must be a "
            "multiple of the key's, and the head sizes equal."
        )
    param = AttentionParam(batch, heads, size, rows, columns, query.dtype, bool(head_first))

    if attn_mask is not None:
        check_type(Tensor, attn_mask=attn_mask)
        _check_mask(attn_mask, param)
        if attn_mask.is_floating_point():
            pitfalls.note("additive-mask", _CALL, f"attn_mask is {attn_mask.dtype}, and its zeros hide keys")
    tensors = query, key, value, attn_mask
    function = _choose(param, tensors, kwargs) if fused else functools.partial(attention_math, head_first=head_first)
    logger.debug("%s runs %s, for opt_mode=%r", param, name_of(function), kwargs.get("opt_mode", "runtime"))
    _note_options(param, kwargs, fused, name_of(function))
    return function(*tensors, scale)
