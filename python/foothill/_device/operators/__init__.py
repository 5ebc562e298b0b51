"""What the vendors' fused operators share: their definition, and the way to the kernels."""
