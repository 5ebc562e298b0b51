"""Layers that are quantised from the model's own weights."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from mindiesd._quantised import hadamard
from mindiesd.quantization import _layers
from mindiesd.quantization._layers import npu, to_mxfp4
from mindiesd.quantization.config import OnlineQuantConfig, QuantConfig
from mindiesd.utils import ParametersInvalid

_ROTATION_SEED = 1234


def _matches(name: str, pattern: str) -> bool:
    if choice := re.search(r"\{(.*?)}", pattern):
        return any(_matches(name, pattern.replace(choice[0], each, 1)) for each in choice[1].split(","))
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def schemes_of(modules: dict[str, nn.Module], config: OnlineQuantConfig) -> dict[str, str]:
    found, fallbacks = {}, config.fallback_layers or {}
    for name, module in modules.items():
        pattern = name if name in fallbacks else next((each for each in fallbacks if _matches(name, each)), None)
        kind = type(module)
        names = name, kind.__name__, f"{kind.__module__}.{kind.__name__}"
        if pattern is not None and fallbacks[pattern] == "W16A16":
            continue
        if isinstance(module, nn.Linear):
            found[name] = str(config.quant_type) if pattern is None else "W8A8_DYNAMIC"
        elif config.fa_quant_type and any(_matches(own, each) for own in names for each in config.fa_layers or ()):
            found[name] = str(config.fa_quant_type)
    return found


def _first_number(owners: Iterable[object], names: str) -> int:
    values = [getattr(owner, name, None) for owner in owners for name in names.split()]
    return next((value for value in values if isinstance(value, int) and value > 0), 0)


def _rotation(name: str, attention: nn.Module) -> Tensor:
    projections = [getattr(attention, each, None) for each in ("q_proj", "to_q", "q")]
    width = _first_number([attention], "hidden_size inner_dim dim") or _first_number(projections, "out_features")
    heads = _first_number([attention], "num_heads heads num_attention_heads")
    size = _first_number([attention], "head_dim") or (heads and width // heads)
    if size.bit_count() != 1:
        raise ParametersInvalid(f"Quantised attention needs {name} to have a head_dim that is a power of two.")
    signs = torch.randint(0, 2, (size, 1), generator=torch.Generator().manual_seed(_ROTATION_SEED), device="cpu")
    return (signs * 2 - 1) * hadamard(size)


def _stored(linear: Any, dtype: torch.dtype, quantise: Callable[[Tensor], Any], *scales: str) -> dict[str, Any]:
    """The arguments of a layer that loads from a file. `quantise` gives the weight, and then the `scales`."""
    weight = linear.weight.detach()
    weight = weight.to(weight.device if weight.device.type == "npu" else "npu", dtype)
    found = dict(zip(("weight", *scales), quantise(weight), strict=True))
    if linear.bias is not None:
        found["bias"] = linear.bias.detach().to(weight)
    sizes = {"in_features": linear.in_features, "out_features": linear.out_features, "bias": linear.bias is not None}
    return sizes | {"weights": {f"own.{key}": each for key, each in found.items()}, "prefix": "own", "dtype": dtype}


class W8A8OnlineQuantLinear(_layers.W8A8QuantLinear):
    def __init__(self, original_linear: nn.Linear, dtype: torch.dtype = torch.bfloat16) -> None:
        super().__init__(**_stored(original_linear, dtype, npu.npu_dynamic_quant, "weight_scale"), is_dynamic=True)
        self.weight = self.weight.T.contiguous()
        self.weight_scale = self.weight_scale.to(dtype if dtype == torch.bfloat16 else torch.float32)

    def _columns(self) -> Tensor:
        return self.weight


class W8A8MXFP8OnlineQuantLinear(_layers.W8A8MXFP8QuantLinear):
    def __init__(self, original_linear: nn.Linear, dtype: torch.dtype = torch.bfloat16) -> None:
        quantise = functools.partial(npu.npu_dynamic_mx_quant, dst_type=torch.float8_e4m3fn)
        super().__init__(**_stored(original_linear, dtype, quantise, "weight_scale"))


class W4A4MXFP4OnlineQuantLinear(_layers.W4A4MXFP4QuantLinear):
    def __init__(
        self, original_linear: nn.Linear, dtype: torch.dtype = torch.bfloat16, quant_config: QuantConfig | None = None
    ) -> None:
        quantise = functools.partial(to_mxfp4, config=quant_config or QuantConfig())
        super().__init__(**_stored(original_linear, dtype, quantise, "weight_scale"), quant_config=quant_config)


class W4A4MXFP4DualOnlineQuantLinear(_layers.W4A4MXFP4DualQuantLinear):
    def __init__(
        self, original_linear: nn.Linear, dtype: torch.dtype = torch.bfloat16, quant_config: QuantConfig | None = None
    ) -> None:
        if quant_config and quant_config.timestep_config:
            raise ParametersInvalid("foothill does not support a timestep_config with W4A4_MXFP4_DUALSCALE.")
        scales = "weight_dual_scale", "weight_scale"
        super().__init__(**_stored(original_linear, dtype, npu.npu_dynamic_dual_level_mx_quant, *scales))


def layer_of(name: str, module: Any, scheme: str, config: QuantConfig) -> nn.Module:
    if not isinstance(module, nn.Linear):
        rotation = _rotation(name, module).to(config.dtype)
        return _layers.FP8RotateQuantFA(name, {f"{name}.q_rot": rotation, f"{name}.k_rot": rotation})
    if scheme.startswith("W8A8"):
        return (W8A8MXFP8OnlineQuantLinear if scheme == "W8A8_MXFP8" else W8A8OnlineQuantLinear)(module, config.dtype)
    kind = W4A4MXFP4OnlineQuantLinear if scheme == "W4A4_MXFP4" else W4A4MXFP4DualOnlineQuantLinear
    return kind(module, config.dtype, config)
