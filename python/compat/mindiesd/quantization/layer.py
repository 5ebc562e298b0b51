from mindiesd.quantization._layers import (
    FP8RotateQuantFA,
    MXFP8RotateQuantFA,
    W4A4MXFP4DualQuantLinear,
    W4A4MXFP4QuantLinear,
    W4A4QuantLinear,
    W8A8MXFP8QuantLinear,
    W8A8QuantLinear,
    W8A8TimeStepQuantLinear,
    WeightQuantLinear,
)
from mindiesd.quantization._online import (
    W4A4MXFP4DualOnlineQuantLinear,
    W4A4MXFP4OnlineQuantLinear,
    W8A8MXFP8OnlineQuantLinear,
    W8A8OnlineQuantLinear,
)

__all__ = [
    "FP8RotateQuantFA",
    "MXFP8RotateQuantFA",
    "W4A4MXFP4DualOnlineQuantLinear",
    "W4A4MXFP4DualQuantLinear",
    "W4A4MXFP4OnlineQuantLinear",
    "W4A4MXFP4QuantLinear",
    "W4A4QuantLinear",
    "W8A8MXFP8OnlineQuantLinear",
    "W8A8MXFP8QuantLinear",
    "W8A8OnlineQuantLinear",
    "W8A8QuantLinear",
    "W8A8TimeStepQuantLinear",
    "WeightQuantLinear",
]
