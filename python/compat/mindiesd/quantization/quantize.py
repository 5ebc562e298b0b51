import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from foothill._device import pitfalls
from mindiesd._checks import check_choice, check_type
from mindiesd.quantization import _files, _online, layer
from mindiesd.quantization.config import OnlineQuantConfig, QuantConfig, TimestepPolicyConfig
from mindiesd.utils import ParametersInvalid

Kinds = Mapping[type, Callable[..., nn.Module]]

_CALL = "mindiesd.quantize"
_UNCHANGED = "FLOAT"
_OF_ATTENTION = ("FP8_DYNAMIC", "MXFP8_DYNAMIC", "MXFP4_DYNAMIC")
_SCHEMES: dict[str, Callable[..., nn.Module]] = {
    "W8A16": layer.WeightQuantLinear,
    "W4A16": functools.partial(layer.WeightQuantLinear, bits=4),
    "W8A8": layer.W8A8QuantLinear,
    "W8A8_DYNAMIC": functools.partial(layer.W8A8QuantLinear, is_dynamic=True),
    "W4A4_DYNAMIC": layer.W4A4QuantLinear,
    "W8A8_TIMESTEP": layer.W8A8TimeStepQuantLinear,
    "W8A8_MXFP8": layer.W8A8MXFP8QuantLinear,
    "W4A4_MXFP4": layer.W4A4MXFP4QuantLinear,
    "W4A4_MXFP4_DUALSCALE": layer.W4A4MXFP4DualQuantLinear,
    "FP8_DYNAMIC": layer.FP8RotateQuantFA,
    "MXFP8_DYNAMIC": layer.MXFP8RotateQuantFA,
}
_CONFIGURED = ("W8A8_TIMESTEP", "W4A4_MXFP4")


def _layer_of(key: str, modules: Mapping[str, nn.Module]) -> str:
    """A description names a layer by its weight, which smoothing puts under "linear", or by a scale of attention."""
    name = key.removesuffix(".weight").removesuffix(".fa_q.scale").removesuffix(".quant_type")
    return name if name in modules else name.removesuffix(".linear")


def _described(
    description: Mapping[str, object], config: QuantConfig, modules: Mapping[str, nn.Module]
) -> dict[str, str]:
    """The scheme of each layer that is quantised."""
    given = {key: str(value).upper() for key, value in description.items()}
    # Other keys repeat their layer's scheme, or hold notes.
    found = {
        key: str(config.quant_algo or scheme)
        for key, scheme in given.items()
        if scheme != _UNCHANGED and (key.endswith((".weight", ".fa_q.scale", ".quant_type")) or key in modules)
    }
    if config.quantized_layers is not None:
        found = {key: str(own.quant_algo) for key, own in config.quantized_layers.items()}
    excluded = {_layer_of(key, modules) for key in config.exclude_layers or ()}
    return {name: scheme for key, scheme in found.items() if (name := _layer_of(key, modules)) not in excluded}


def _made(
    name: str, old: Any, scheme: str, weights: Mapping[str, Tensor], config: QuantConfig, kinds: Kinds
) -> nn.Module:
    kind = _SCHEMES[scheme]
    if scheme in _OF_ATTENTION:
        return kind(name, weights)
    if own := [replacement for original, replacement in kinds.items() if isinstance(old, original)]:
        kind = functools.partial(own[0], **getattr(kind, "keywords", {}))
    elif not isinstance(old, nn.Linear):
        raise ParametersInvalid(f"{name} is a {type(old).__name__}; mark it FLOAT, or give its type in map=.")
    sizes = {"in_features": old.in_features, "out_features": old.out_features, "bias": old.bias is not None}
    options = {"quant_config": config} if scheme in _CONFIGURED else {}
    return kind(**sizes, weights=weights, prefix=name, dtype=config.dtype, **options)


def _config_of(online: OnlineQuantConfig | None, kwargs: dict[str, Any]) -> QuantConfig:
    """Takes its keywords out of `kwargs`."""
    given, policy = kwargs.pop("quant_config", None), kwargs.pop("timestep_policy", None)
    fields = {field.name: kwargs.pop(field.name) for field in dataclasses.fields(QuantConfig) if field.name in kwargs}
    if policy and fields.get("timestep_config") not in (None, policy):
        raise ParametersInvalid("timestep_config and timestep_policy are one setting, and cannot differ.")
    fields["timestep_config"] = fields.get("timestep_config") or policy
    check_choice((torch.bfloat16, torch.float16), dtype=fields.get("dtype", torch.bfloat16))
    check_type(bool, use_nz=fields.get("use_nz") or False)
    check_type(TimestepPolicyConfig, timestep_config=fields["timestep_config"] or TimestepPolicyConfig())
    if online is not None:
        check_type(OnlineQuantConfig, online_config=online)
        if given is not None or fields["quant_des_path"] is not None:
            raise ParametersInvalid("online_config is mutually exclusive with quant_des_path and quant_config.")
        fields |= {name: getattr(online, name) for name in ("timestep_config", "mxfp4_scale_alg", "mxfp4_dst_type_max")}
    del fields["quant_des_path"]
    if given is None:
        return QuantConfig(**fields)
    check_type(QuantConfig, quant_config=given)
    config: QuantConfig = dataclasses.replace(given, timestep_config=given.timestep_config or fields["timestep_config"])
    return config


def quantize(
    model: nn.Module,
    quant_des_path: str | None = None,
    online_config: OnlineQuantConfig | None = None,
    *,
    map: Kinds | None = None,
    **kwargs: Any,
) -> nn.Module:
    """Changes the model only if every layer loads. The keywords are `quant_config`, or else its fields.

    `use_nz` asks for a memory format, which changes no value.
    """
    check_type(nn.Module, model=model)
    check_type(Mapping, map=map or {})
    config = _config_of(online_config, kwargs := kwargs | {"quant_des_path": quant_des_path})
    if online_config and map:
        kwargs["map"] = map
    if kwargs:
        pitfalls.note("ignored-argument", _CALL, f"it ignores {', '.join(kwargs)}")
    modules = dict(model.named_modules(remove_duplicate=False))
    path: Any = config.quant_des_path if quant_des_path is None else quant_des_path
    description = {} if online_config else _files.read_description(path)
    schemes = _online.schemes_of(modules, online_config) if online_config else _described(description, config, modules)
    for name, scheme in schemes.items():
        if scheme not in _SCHEMES:
            raise ParametersInvalid(f"{name}: foothill does not support {scheme}, only {list(_SCHEMES)}.")
    if not schemes:
        return model
    stored = {} if online_config else _files.read_weights(path, str(description[_files.TYPE_KEY]))

    layers = {}
    for name in [name for name in schemes if name in modules and (name or schemes[name] in _OF_ATTENTION)]:
        old, scheme = modules[name], schemes[name]
        if online_config:
            new = _online.layer_of(name, old, scheme, config)
        else:
            new = _made(name, old, scheme, stored, config, map or {})
        new.train(old.training)
        place = next((own.device for own in itertools.chain(old.parameters(), old.buffers())), torch.device("meta"))
        layers[f"{name}.fa_quant" if scheme in _OF_ATTENTION else name] = new if place.type == "meta" else new.to(place)
    if not layers:
        raise ParametersInvalid(f"The model has none of its layers to quantise, such as {next(iter(schemes))!r}.")
    if absent := sorted(schemes.keys() - modules.keys()):
        pitfalls.note("ignored-argument", _CALL, f"the model lacks {len(absent)} described layers, such as {absent[0]}")
    for name, new in layers.items():
        parent, _, child = name.rpartition(".")
        setattr(modules[parent], child, new)
    return model
