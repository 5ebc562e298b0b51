from mindiesd.quantization.config import TimestepPolicyConfig
from mindiesd.quantization.quantize import quantize
from mindiesd.quantization.utils import TimestepManager

__all__ = ["TimestepManager", "TimestepPolicyConfig", "quantize"]
