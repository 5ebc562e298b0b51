from mindiesd.layers.moe.moe import moe

__all__ = ["moe"]
