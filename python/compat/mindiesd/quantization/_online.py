"""What a weights file would hold, made from the model's own weights."""

import fnmatch
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from mindiesd._quantised import hadamard
from mindiesd.quantization.config import OnlineQuantConfig, QuantConfig
from mindiesd.quantization.layer import npu, to_mxfp4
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


def weights_of(name: str, module: Any, scheme: str, config: QuantConfig) -> dict[str, Tensor]:
    if not isinstance(module, nn.Linear):
        return dict.fromkeys((f"{name}.q_rot", f"{name}.k_rot"), _rotation(name, module).to(config.dtype))
    weight, found = module.weight.detach(), {}
    weight = weight.to(weight.device if weight.device.type == "npu" else "npu", config.dtype)
    if scheme == "W4A4_MXFP4_DUALSCALE":
        found["weight"], found["weight_dual_scale"], found["weight_scale"] = npu.npu_dynamic_dual_level_mx_quant(weight)
    elif scheme == "W4A4_MXFP4":
        found["weight"], found["weight_scale"] = to_mxfp4(weight, config)
    elif scheme == "W8A8_MXFP8":
        found["weight"], found["weight_scale"] = npu.npu_dynamic_mx_quant(weight, dst_type=torch.float8_e4m3fn)
    else:
        found["weight"], found["weight_scale"] = npu.npu_dynamic_quant(weight)
    if module.bias is not None:
        found["bias"] = module.bias.detach().to(weight)
    return {f"{name}.{key}": tensor for key, tensor in found.items()}
