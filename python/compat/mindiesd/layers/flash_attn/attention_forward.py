import os
from typing import Any

import torch
from torch import Tensor

from foothill._device import pitfalls
from foothill._hooks.dynamo import traced_whole
from foothill._ops.sizes import size_of
from mindiesd._checks import check_choice, check_dims, check_type
from mindiesd.layers.flash_attn import _routes
from mindiesd.layers.flash_attn._routes import FUSED, LASER, PROMPT, ROUTES
from mindiesd.layers.flash_attn.common import AttentionParam
from mindiesd.utils import ParametersInvalid, logger
from mindiesd.utils.get_platform import NPUDevice, get_npu_device, is_a5_device

_CALL = "mindiesd.attention_forward"
_MANUAL_OPTIONS = ("op_type", "layout", "use_env_override")
_SHORTEST_FOR_LASER = 2048


class _MaskError(ParametersInvalid, RuntimeError):
    """The vendor raises one or the other, by the route that the call takes."""


def get_manual_attention_op_type(param: AttentionParam, op_type: str) -> str:
    if op_type in (LASER, PROMPT) and is_a5_device():
        logger.warning("A5 chips lack %s, so %s runs instead.", op_type, FUSED)
        return FUSED
    too_short = min(param.q_seqlen, param.kv_seqlen) < _SHORTEST_FOR_LASER
    return FUSED if op_type == LASER and too_short else op_type


def _choose(param: AttentionParam, key_heads: int, masked: bool, options: dict[str, Any]) -> tuple[str, str] | None:
    """The operator and its layout, or None for the unfused path."""
    mode, platform = options.get("opt_mode", "runtime"), get_npu_device()
    check_choice(("runtime", "static", "manual"), opt_mode=mode)
    if platform == NPUDevice.UNDEFINED:
        raise ParametersInvalid(
            "The chip's soc_version is of no known generation; choose another, or pass fused=False."
        )
    if mode == "runtime":
        return _routes.fastest(param, key_heads, masked, platform)
    op_type, layout = PROMPT, "BNSD"
    if mode == "manual":
        override = os.environ.get("MINDIE_SD_FA_TYPE") if options.get("use_env_override", True) else None
        op_type, layout = override or options.get("op_type", FUSED), options.get("layout", "BNSD")
        check_choice(ROUTES, **{"MINDIE_SD_FA_TYPE" if override else "op_type": op_type})
    op_type = get_manual_attention_op_type(param, op_type)
    check_choice(ROUTES[op_type].layouts, **{f"The layout of {op_type}": layout})
    check_choice(ROUTES[op_type].dtypes, **{f"The dtype for {op_type}": param.dtype})
    if platform not in ROUTES[op_type].platforms:
        others = [name for name, route in ROUTES.items() if platform in route.platforms]
        raise ParametersInvalid(f"{platform.name} chips lack {op_type}; op_type must be one of {others}.")
    return op_type, layout


def _check_mask(mask: Tensor, param: AttentionParam, fused: bool) -> None:
    full = [param.batch_size, param.head_num, param.q_seqlen, param.kv_seqlen]
    sizes = [size_of(size) for size in (mask[:, None] if mask.dim() == 3 else mask).shape]
    fits = mask.dim() in (2, 3, 4) and all(size in (1, wanted) for size, wanted in zip(sizes[::-1], full[::-1]))  # noqa: B905
    if not fits or not (fused or (mask.dim() != 3 and sizes[-2:] == full[2:])):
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
    if not head_first:
        query, key, value = (tensor.transpose(1, 2) for tensor in (query, key, value))
    batch, heads, rows, size, key_heads, columns = map(size_of, (*query.shape, *key.shape[1:3]))
    if key.shape[:3] != value.shape[:3] or not key_heads or heads % key_heads or key.shape[3] != query.shape[3]:
        raise ParametersInvalid(
            f"With head_first={head_first}, [batch, heads, sequence, size] is {list(query.shape)} for the query, "
            f"{list(key.shape)} for the key and {list(value.shape)} for the value. The query's heads must be a "
            "multiple of the key's, and the head sizes equal."
        )
    param = AttentionParam(batch, heads, size, rows, columns, query.dtype, bool(head_first))

    if attn_mask is not None:
        check_type(Tensor, attn_mask=attn_mask)
        _check_mask(attn_mask, param, fused)
        if attn_mask.is_floating_point():
            pitfalls.note("additive-mask", _CALL, f"attn_mask is {attn_mask.dtype}, and its zeros hide keys")
        attn_mask = attn_mask.bool()
    choice = _choose(param, key_heads, attn_mask is not None, kwargs) if fused else None
    chosen = " in ".join(choice) if choice else "unfused attention"
    logger.debug("%s runs %s, for opt_mode=%r", param, chosen, kwargs.get("opt_mode", "runtime"))
    _note_options(param, kwargs, fused, chosen)

    if choice:
        output = ROUTES[choice[0]].run(query, key, value, attn_mask, scale, choice[1])
    else:
        if attn_mask is not None and (seen := pitfalls.peek(attn_mask)) is not None and not seen.any(-1).all():
            pitfalls.note("fully-hidden-row", _CALL, "unfused, such a row is NaN")
        output = _routes.unfused(query, key, value, attn_mask, scale)
    return output if head_first else output.transpose(1, 2)
