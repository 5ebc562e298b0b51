from mindiesd.layers.flash_attn.attention_forward import attention_forward
from mindiesd.layers.flash_attn.attention_forward_varlen import attention_forward_varlen
from mindiesd.layers.flash_attn.sparse_flash_attn import sparse_attention
from mindiesd.layers.flash_attn.sparse_linear_attn import SparseLinearAttention

__all__ = ["SparseLinearAttention", "attention_forward", "attention_forward_varlen", "sparse_attention"]
