"""From a layer's input to the queries and the cached rows of multi-head latent attention."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels, mx
from foothill._ops.npu.latent_caches import as_cached, store
from foothill._ops.npu.namespace import DEFAULTS, operator
from foothill._ops.npu.quantization import narrow, quantise_rows
from foothill._ops.npu.rotary import rotate_pairs_to_halves
from foothill._ops.npu.variants import add_functional, variant_of
from foothill._ops.registry import needs_small_floats, require, unbuilt
from foothill._ops.small_floats import E4M3, LARGEST

_WHOLLY_INT8, _MX = 2, 3  # of weight_quant_mode; at 1 only weight_uq_qr is int8
_PER_TENSOR, _PER_CHANNEL, _PER_TILE = 1, 2, 3  # of kv_cache_quant_mode
_SMALLEST_PEAK = 1e-8

_INPUTS = (
    "Tensor token_x, Tensor weight_dq, Tensor weight_uq_qr, Tensor weight_uk, Tensor weight_dkv_kr, "
    "Tensor rmsnorm_gamma_cq, Tensor rmsnorm_gamma_ckv, Tensor rope_sin, Tensor rope_cos"
)
_SCALES = (
    "Tensor? dequant_scale_x=None, Tensor? dequant_scale_w_dq=None, Tensor? dequant_scale_w_uq_qr=None, "
    "Tensor? dequant_scale_w_dkv_kr=None, Tensor? quant_scale_ckv=None, Tensor? quant_scale_ckr=None, "
    "Tensor? smooth_scales_cq=None"
)
_OPTIONS = "float rmsnorm_epsilon_cq=1e-05, float rmsnorm_epsilon_ckv=1e-05, str cache_mode='PA_BSND'"
_OLDER = f"{_INPUTS}, Tensor cache_index, Tensor kv_cache, Tensor kr_cache, *, {_SCALES}, {_OPTIONS}"


def _project(x: Tensor, weight: Tensor, x_scale: Tensor | None, weight_scale: Tensor | None) -> Tensor:
    """In fp32. The device rounds a product of floats to their dtype, on its way to the vector cores."""
    require(x.dtype == weight.dtype, "cannot multiply {} by a weight of {}", x.dtype, weight.dtype)
    if x.element_size() > 1:
        return kernels.matmul(x, weight, None, x.dtype).float()
    if x_scale is None or weight_scale is None:
        raise RuntimeError("an 8-bit input and an 8-bit weight each need their dequant_scale")
    if x.is_floating_point():  # the weight's scales have a row for each of its columns
        left, right = x.float() * mx.factors(x_scale, x, -1), weight.float() * mx.factors(weight_scale.T, weight, -2)
        return kernels.matmul(left, right, None, torch.float32)
    return kernels.matmul(x, weight, None, torch.int32) * x_scale.reshape(-1, 1) * weight_scale.flatten()


def _packed(latent: Tensor, key: Tensor, kind: str, tile_size: int, clip: Tensor | None) -> Tensor:
    """A row is the 8-bit latent, the bytes of the key, and those of a scale for each tile of the latent."""
    tiles = latent.unflatten(-1, (-1, tile_size))
    peaks = tiles.abs().amax(-1, keepdim=True).clamp(min=_SMALLEST_PEAK) * (1 if clip is None else clip)
    scales = peaks / LARGEST[kind]
    values = narrow(tiles.clamp(-peaks, peaks) / scales, kind).flatten(-2)
    return torch.cat([each.view(torch.int8) for each in (values, key, scales.flatten(-2))], -1).view(values.dtype)


@operator(
    f"npu_mla_prolog_v3({_INPUTS}, Tensor(a!) kv_cache, Tensor(b!) kr_cache, *, Tensor? cache_index=None, {_SCALES}, "
    f"Tensor? actual_seq_len=None, Tensor? k_nope_clip_alpha=None, {_OPTIONS}, bool query_norm_flag=False, "
    "int weight_quant_mode=0, int kv_cache_quant_mode=0, int query_quant_mode=0, int ckvkr_repo_mode=0, "
    "int quant_scale_repo_mode=0, int tile_size=128, float qc_qr_scale=1.0, float kc_scale=1.0, "
    "int? token_x_dtype=None, int? weight_dq_dtype=None, int? weight_uq_qr_dtype=None, int? weight_dkv_kr_dtype=None, "
    "int? kv_cache_dtype=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
def npu_mla_prolog_v3(
    token_x: Tensor,
    weight_dq: Tensor,
    weight_uq_qr: Tensor,
    weight_uk: Tensor,
    weight_dkv_kr: Tensor,
    rmsnorm_gamma_cq: Tensor,
    rmsnorm_gamma_ckv: Tensor,
    rope_sin: Tensor,
    rope_cos: Tensor,
    kv_cache: Tensor,
    kr_cache: Tensor,
    cache_index: Tensor | None,
    dequant_scale_x: Tensor | None,
    dequant_scale_w_dq: Tensor | None,
    dequant_scale_w_uq_qr: Tensor | None,
    dequant_scale_w_dkv_kr: Tensor | None,
    quant_scale_ckv: Tensor | None,
    quant_scale_ckr: Tensor | None,
    smooth_scales_cq: Tensor | None,
    k_nope_clip_alpha: Tensor | None,
    rmsnorm_epsilon_cq: float,
    rmsnorm_epsilon_ckv: float,
    cache_mode: str,
    query_norm_flag: bool,
    weight_quant_mode: int,
    kv_cache_quant_mode: int,
    query_quant_mode: int,
    ckvkr_repo_mode: int,
    quant_scale_repo_mode: int,
    tile_size: int,
    qc_qr_scale: float,
    kc_scale: float,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Latent attention's projections, norms, rotations and cache writes. Weights and caches are bf16, int8 or FP8."""
    if weight_quant_mode > _WHOLLY_INT8:
        needs_small_floats("npu_mla_prolog_v3", f"weight_quant_mode is {weight_quant_mode}")
    is_packed, kind = kv_cache_quant_mode == _PER_TILE, E4M3 if weight_quant_mode == _MX else "int8"
    quantizes_query = weight_quant_mode >= _WHOLLY_INT8 and kv_cache_quant_mode == _PER_TENSOR
    unbuilt(
        weight_quant_mode=weight_quant_mode > _MX,
        query_quant_mode=query_quant_mode and not quantizes_query,
        ckvkr_repo_mode=ckvkr_repo_mode != is_packed,
        quant_scale_repo_mode=quant_scale_repo_mode != is_packed,
        cache_mode="BLK" in cache_mode and token_x.dim() == 2,
    )
    for name, tensor, is_quantised in (
        ("weight_uq_qr", weight_uq_qr, weight_quant_mode > 0),
        ("token_x", token_x, weight_quant_mode >= _WHOLLY_INT8),
        ("kv_cache", kv_cache, kv_cache_quant_mode > 0),
    ):
        fits = tensor.dtype == getattr(torch, kind) if is_quantised else tensor.element_size() > 1
        require(fits, "{} of {} does not fit the quant modes", name, tensor.dtype)
    require(token_x.dim() in (2, 3) and weight_uk.dim() == 3, "token_x must be 2-D or 3-D, and weight_uk 3-D")
    lead, x, dtype = token_x.shape[:-1], token_x.flatten(0, -2), weight_uk.dtype
    (heads, head_size, latent_size), rope_size = weight_uk.shape, rope_sin.shape[-1]
    cos, sin = (table.reshape(x.shape[0], 1, rope_size) for table in (rope_cos, rope_sin))
    nothing = x.new_empty(0, dtype=torch.float32)

    low = _project(x, weight_dq, dequant_scale_x, dequant_scale_w_dq)
    normed = kernels.rms_norm(low, rmsnorm_gamma_cq, rmsnorm_epsilon_cq)[0] * qc_qr_scale
    normed_scale = nothing
    if weight_quant_mode == _MX:
        normed, normed_scale = mx.quantise(normed.to(dtype), kind)
        normed_scale = normed_scale.flatten(1).view(torch.float8_e8m0fnu)
    elif weight_quant_mode:
        normed, normed_scale = kernels.quantize(normed * (1 if smooth_scales_cq is None else smooth_scales_cq))
        normed_scale = normed_scale[:, None]
    else:
        normed = normed.to(dtype)
    wide = _project(normed, weight_uq_qr, normed_scale, dequant_scale_w_uq_qr)
    query, rope = wide.unflatten(1, (heads, head_size + rope_size)).split([head_size, rope_size], -1)
    query = kernels.matmul(query.to(dtype).transpose(0, 1), weight_uk, None, dtype).transpose(0, 1).contiguous()
    rope, query_scale = rotate_pairs_to_halves(rope, cos, sin), nothing
    if quantizes_query and quant_scale_ckv is not None:
        query, query_scale = quantise_rows(query, kind)
        # Attention adds the two products before it applies the scales of the query and of the cache.
        query_scale = query_scale[..., None]
        rope = rope * quant_scale_ckv.flatten()[0] / query_scale

    both = _project(x, weight_dkv_kr, dequant_scale_x, dequant_scale_w_dkv_kr)
    latent, key = both[:, None].split([latent_size, rope_size], -1)
    latent = kernels.rms_norm(latent, rmsnorm_gamma_ckv, rmsnorm_epsilon_ckv)[0] * kc_scale
    key = rotate_pairs_to_halves(key, cos, sin)
    if is_packed:
        writes = [(kv_cache, _packed(latent, key.to(dtype), kind, tile_size, k_nope_clip_alpha))]
    else:
        writes = [
            (kv_cache, as_cached(latent, kv_cache, quant_scale_ckv)),
            (kr_cache, as_cached(key, kr_cache, quant_scale_ckr)),
        ]
    for cache, rows in writes:
        if cache_mode in ("BSND", "TND"):
            cache.copy_(rows.view(cache.shape))
        elif cache_index is None:
            raise RuntimeError(f"the cache mode {cache_mode} needs cache_index")
        else:
            store(cache, cache_index, rows[:, 0].unflatten(0, lead), cache_mode)
    return (
        query.unflatten(0, lead),
        rope.to(dtype).unflatten(0, lead),
        query_scale,
        normed.unflatten(0, lead) if query_norm_flag else normed.new_empty(0),
        normed_scale if query_norm_flag and weight_quant_mode else normed_scale.new_empty(0),
    )


@variant_of(npu_mla_prolog_v3, f"npu_mla_prolog_v2({_OLDER}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)")
def npu_mla_prolog_v2(**given: Any) -> tuple[Tensor, ...]:
    """`npu_mla_prolog_v3`, with the modes that its dtypes imply. It returns the caches too."""
    weights = sum(given[name].dtype == torch.int8 for name in ("token_x", "weight_uq_qr"))
    cached = (_PER_TENSOR if weights == _WHOLLY_INT8 else _PER_CHANNEL) if given["kv_cache"].dtype == torch.int8 else 0
    given.update(weight_quant_mode=weights, kv_cache_quant_mode=cached)
    query, rope, scale, _, _ = npu_mla_prolog_v3(**DEFAULTS[npu_mla_prolog_v3] | given)
    return query, rope, given["kv_cache"], given["kr_cache"], scale if scale.dim() > 1 else scale.new_zeros(1)


@variant_of(npu_mla_prolog_v3, f"npu_mla_prolog({_OLDER}) -> (Tensor, Tensor, Tensor, Tensor)")
def npu_mla_prolog(**given: Any) -> tuple[Tensor, ...]:
    """`npu_mla_prolog_v2` for a bf16 input."""
    require(given["token_x"].is_floating_point(), "an int8 token_x needs npu_mla_prolog_v2")
    return npu_mla_prolog_v2(**given)[:4]


add_functional(npu_mla_prolog_v3)
