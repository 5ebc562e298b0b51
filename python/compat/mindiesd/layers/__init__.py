from mindiesd.layers._custom_ops import frequency_regulator
from mindiesd.layers.activation import get_activation_layer
from mindiesd.layers.adalayernorm import layernorm_scale_shift
from mindiesd.layers.flash_attn import (
    SparseLinearAttention,
    attention_forward,
    attention_forward_varlen,
    sparse_attention,
)
from mindiesd.layers.fused_moe import fused_moe
from mindiesd.layers.muls_add import muls_add
from mindiesd.layers.norm import RMSNorm, fast_layernorm
from mindiesd.layers.residual_gate_add import residual_gate_add
from mindiesd.layers.rope import rotary_position_embedding

__all__ = [
    "RMSNorm",
    "SparseLinearAttention",
    "attention_forward",
    "attention_forward_varlen",
    "fast_layernorm",
    "frequency_regulator",
    "fused_moe",
    "get_activation_layer",
    "layernorm_scale_shift",
    "muls_add",
    "residual_gate_add",
    "rotary_position_embedding",
    "sparse_attention",
]
