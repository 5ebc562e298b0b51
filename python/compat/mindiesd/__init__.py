"""MindIE-SD, on foothill's virtual device."""

import torch_npu  # noqa: F401
from mindiesd.cache_agent import CacheAgent, CacheConfig
from mindiesd.layers import (
    RMSNorm,
    attention_forward,
    attention_forward_varlen,
    fast_layernorm,
    frequency_regulator,
    fused_moe,
    get_activation_layer,
    layernorm_scale_shift,
    rotary_position_embedding,
    sparse_attention,
)
from mindiesd.quantization import OnlineQuantConfig, QuantConfig, TimestepManager, TimestepPolicyConfig, quantize

__all__ = [
    "CacheAgent",
    "CacheConfig",
    "OnlineQuantConfig",
    "QuantConfig",
    "RMSNorm",
    "TimestepManager",
    "TimestepPolicyConfig",
    "attention_forward",
    "attention_forward_varlen",
    "fast_layernorm",
    "frequency_regulator",
    "fused_moe",
    "get_activation_layer",
    "layernorm_scale_shift",
    "quantize",
    "rotary_position_embedding",
    "sparse_attention",
]
__version__ = "3.1.0"
