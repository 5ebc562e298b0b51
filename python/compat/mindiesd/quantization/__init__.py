from mindiesd.quantization.config import OnlineQuantConfig, QuantConfig, TimestepPolicyConfig
from mindiesd.quantization.quantize import quantize
from mindiesd.quantization.utils import TimestepManager

__all__ = ["OnlineQuantConfig", "QuantConfig", "TimestepManager", "TimestepPolicyConfig", "quantize"]
