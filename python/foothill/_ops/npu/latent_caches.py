"""The caches of multi-head latent attention, which hold a token's normalised latent and its rotated key."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops import caches, kernels
from foothill._ops.npu.rotary import rotate_pairs_to_halves
from foothill._ops.npu.variants import add_functional, variant_of
from foothill._ops.registry import has_values, require, trap, unbuilt

_PAGED = ("PA", "PA_BNSD", "PA_BSND", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_BSND", "PA_BLK_NZ")


def as_cached(x: Tensor, cache: Tensor, scale: Tensor | None, offset: Tensor | None = None) -> Tensor:
    """As the cache holds it."""
    if cache.element_size() > 1:
        return x.to(cache.dtype)
    require(scale is not None, "a cache of {} needs a scale", cache.dtype)
    x = x * (1 if scale is None else scale.flatten()) + (0 if offset is None else offset.flatten())
    limits = torch.finfo(cache.dtype) if cache.is_floating_point() else torch.iinfo(cache.dtype)
    return (x if cache.is_floating_point() else x.round()).clamp(limits.min, limits.max).to(cache.dtype)


def store(cache: Tensor, index: Tensor, tokens: Tensor, mode: str) -> None:
    """Tokens are [batch, sequence, size]. In a BLK mode, the index has a slot for each block's worth of a sequence."""
    unbuilt(cache_mode=mode not in _PAGED)
    rows = caches.as_nz(cache, tokens.shape[-1]) if mode.endswith("NZ") else cache
    if "BLK" in mode:
        at = torch.arange(tokens.shape[1], device=index.device)
        firsts = index.reshape(tokens.shape[0], -1)[:, at // rows.shape[1]]
        index = firsts.where(firsts < 0, firsts + at % rows.shape[1])
    caches.store(rows, index, tokens, "the index")


_KV = "Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index"
_KV_OPTIONS = (
    "Tensor? k_rope_scale=None, Tensor? c_kv_scale=None, Tensor? k_rope_offset=None, Tensor? c_kv_offset=None, "
    "Tensor? v=None, float epsilon=1e-5, str cache_mode='Norm', bool is_output_kv=False"
)


def _norm_rotate_store(
    first_result: int,
    kv: Tensor,
    gamma: Tensor,
    cos: Tensor,
    sin: Tensor,
    index: Tensor,
    k_cache: Tensor,
    ckv_cache: Tensor,
    k_rope_scale: Tensor | None,
    c_kv_scale: Tensor | None,
    k_rope_offset: Tensor | None,
    c_kv_offset: Tensor | None,
    epsilon: float,
    cache_mode: str,
    is_output_kv: bool,
) -> tuple[Tensor, Tensor]:
    sizes = [gamma.shape[0], cos.shape[-1]]
    require(
        kv.dim() == cos.dim() == 4 and kv.shape[1] == 1 and kv.shape[3] == sum(sizes),
        "kv {} must be [batch, 1, sequence, size], with the sizes of gamma {} and of a 4-D cos {} together",
        kv.shape,
        gamma.shape,
        cos.shape,
    )
    trap("unlisted-argument", "npu_kv_rmsnorm_rope_cache", lambda: sizes != [512, 64], "kv is not 512 + 64 wide")
    latent, key = kv.float().split(sizes, -1)
    latent, key = kernels.rms_norm(latent, gamma, epsilon)[0], rotate_pairs_to_halves(key, cos, sin)
    for tokens, cache, *scaling in (
        (key, k_cache, k_rope_scale, k_rope_offset),
        (latent, ckv_cache, c_kv_scale, c_kv_offset),
    ):
        stored = as_cached(tokens[:, 0], cache, *scaling)
        if cache_mode == "Norm":  # each sequence has one block
            require(
                not has_values(index) or (index < cache.shape[2]).all(),
                "index is past a cache of shape {}",
                cache.shape,
            )
            firsts = torch.arange(kv.shape[0], device=index.device)[:, None] * cache.shape[2]
            store(cache.transpose(1, 2), index.where(index < 0, index + firsts), stored, "PA")
        else:
            store(cache, index, stored, cache_mode)
    if is_output_kv:
        return key.to(kv.dtype), latent.to(kv.dtype)
    for result, tokens in enumerate((key, latent) if has_values(kv) else (), first_result):
        kernels.leaves_undefined(result, torch.ones_like(tokens, dtype=torch.bool))
    return kv.new_zeros(key.shape), kv.new_zeros(latent.shape)


@variant_of(
    _norm_rotate_store,
    f"npu_kv_rmsnorm_rope_cache({_KV}, Tensor k_cache, Tensor ckv_cache, *, {_KV_OPTIONS}) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
)
def npu_kv_rmsnorm_rope_cache(**given: Any) -> tuple[Tensor, ...]:
    """Normalises a latent, rotates a key, and writes both to their caches, in any cache mode. They may be int8."""
    return given["k_cache"], given["ckv_cache"], *_norm_rotate_store(2, **given)


@variant_of(
    _norm_rotate_store,
    f"npu_kv_rmsnorm_rope_cache_v2({_KV}, Tensor(a!) k_cache, Tensor(b!) ckv_cache, *, {_KV_OPTIONS}, "
    "int? k_cache_dtype=None, int? ckv_cache_dtype=None) -> (Tensor, Tensor)",
)
def npu_kv_rmsnorm_rope_cache_v2(**given: Any) -> tuple[Tensor, Tensor]:
    """`npu_kv_rmsnorm_rope_cache`, with a schema that declares its writes."""
    return _norm_rotate_store(0, **given)


add_functional(npu_kv_rmsnorm_rope_cache_v2)
