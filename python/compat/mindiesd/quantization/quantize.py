from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from foothill._device import pitfalls
from mindiesd._checks import check_choice, check_type
from mindiesd.quantization import _files
from mindiesd.quantization.config import TimestepPolicyConfig
from mindiesd.quantization.layer import W8A8QuantLinear, W8A8TimeStepQuantLinear, WeightQuantLinear
from mindiesd.utils import ParametersInvalid

_CALL = "mindiesd.quantize"
_UNCHANGED = "FLOAT"
_BY_STEP = "W8A8_TIMESTEP"
_SCHEMES: dict[object, tuple[Callable[..., nn.Module], dict[str, Any]]] = {
    "W8A16": (WeightQuantLinear, {}),
    "W4A16": (WeightQuantLinear, {"bits": 4}),
    "W8A8": (W8A8QuantLinear, {}),
    "W8A8_DYNAMIC": (W8A8QuantLinear, {"is_dynamic": True}),
    "W4A4_DYNAMIC": (W8A8QuantLinear, {"is_dynamic": True, "bits": 4}),
    _BY_STEP: (W8A8TimeStepQuantLinear, {}),
}


def _schemes(path: str, description: Mapping[str, object]) -> dict[str, str]:
    """By layer, for those that are quantised."""
    found = {}
    for key, value in description.items():
        scheme = str(value).upper()
        # Other keys repeat their layer's scheme or hold notes, except those that ask for quantised attention.
        if scheme == _UNCHANGED or not (key.endswith(".weight") or key == _files.TYPE_KEY or scheme == "FP8_DYNAMIC"):
            continue
        if scheme not in _SCHEMES:
            raise ParametersInvalid(f"{path}: {key}: foothill does not support {value}, only {list(_SCHEMES)}.")
        if key != _files.TYPE_KEY:
            found[key.removesuffix(".weight")] = scheme
    return found


def quantize(
    model: nn.Module,
    quant_des_path: str,
    dtype: torch.dtype = torch.bfloat16,
    timestep_config: TimestepPolicyConfig | None = None,
    map: Mapping[type, Callable[..., nn.Module]] | None = None,
    use_nz: bool = False,
    **kwargs: Any,
) -> nn.Module:
    """Changes the model only if every layer loads. `use_nz` asks for a memory format, which changes no value."""
    check_type(nn.Module, model=model)
    check_choice((torch.bfloat16, torch.float16), dtype=dtype)
    check_type(bool, use_nz=use_nz)
    check_type(TimestepPolicyConfig, timestep_config=timestep_config or TimestepPolicyConfig())
    check_type(Mapping, map=map or {})
    if kwargs:
        pitfalls.note("ignored-argument", _CALL, f"it ignores {', '.join(kwargs)}")
    description = _files.read_description(quant_des_path)
    schemes, modules = _schemes(quant_des_path, description), dict(model.named_modules(remove_duplicate=False))
    if not schemes:
        return model
    weights = _files.read_weights(quant_des_path, str(description[_files.TYPE_KEY]))

    layers = {}
    for name in [name for name in schemes if name and name in modules]:
        old: Any = modules[name]
        kind, options = _SCHEMES[schemes[name]]
        if own := [replacement for original, replacement in (map or {}).items() if isinstance(old, original)]:
            kind = own[0]
        elif not isinstance(old, nn.Linear):
            raise ParametersInvalid(f"{name} is a {type(old).__name__}; mark it FLOAT, or give its type in map=.")
        if schemes[name] == _BY_STEP:
            options = {"timestep_config": timestep_config}
        sizes = {"in_features": old.in_features, "out_features": old.out_features, "bias": old.bias is not None}
        layer = kind(**sizes, weights=weights, prefix=name, dtype=dtype, **options).train(old.training)
        layers[name] = layer if old.weight.is_meta else layer.to(old.weight.device)
    if not layers:
        raise ParametersInvalid(f"{quant_des_path}: the model has none of its layers, such as {next(iter(schemes))}.")
    if absent := sorted(schemes.keys() - layers.keys()):
        pitfalls.note("ignored-argument", _CALL, f"the model lacks {len(absent)} described layers, such as {absent[0]}")
    for name, layer in layers.items():
        parent, _, child = name.rpartition(".")
        setattr(modules[parent], child, layer)
    return model
