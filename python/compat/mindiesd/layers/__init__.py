from mindiesd.layers._custom_ops import muls_add
from mindiesd.layers.activation import get_activation_layer
from mindiesd.layers.adalayernorm import layernorm_scale_shift
from mindiesd.layers.flash_attn.attention_forward import attention_forward
from mindiesd.layers.flash_attn.attention_forward_varlen import attention_forward_varlen
from mindiesd.layers.flash_attn.sparse_flash_attn import sparse_attention
from mindiesd.layers.fused_moe import fused_moe
from mindiesd.layers.norm import RMSNorm, fast_layernorm
from mindiesd.layers.rope import rotary_position_embedding

__all__ = [
    "RMSNorm",
    "attention_forward",
    "attention_forward_varlen",
    "fast_layernorm",
    "fused_moe",
    "get_activation_layer",
    "layernorm_scale_shift",
    "muls_add",
    "rotary_position_embedding",
    "sparse_attention",
]
