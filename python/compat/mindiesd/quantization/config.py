import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch

from mindiesd.quantization.mode import QuantAlgorithm
from mindiesd.utils import ModelInitError, ParametersInvalid

_STRATEGIES = {
    "w8a8_static_linear": ("dynamic", "static"),
    "w4a4_linear": ("W4A4", "W4A8"),
    "fa": ("MXFP4", "FP8", "FLOAT"),
}
_ONLINE = ("W8A8_DYNAMIC", "W8A8_MXFP8", "W4A4_MXFP4", "W4A4_MXFP4_DUALSCALE")


class TimestepPolicyConfig:
    """How each kind of layer quantises its activations, step by step."""

    def __init__(
        self, default_strategy: str = "dynamic", w4a4_default_strategy: str = "W4A4", fa_default_strategy: str = "MXFP4"
    ) -> None:
        self._strategies: dict[tuple[str, int | None], str] = {}
        defaults = default_strategy, w4a4_default_strategy, fa_default_strategy
        self._defaults = {self._target(*pair): pair[1] for pair in zip(_STRATEGIES, defaults, strict=True)}

    @staticmethod
    def _target(target: str, strategy: str) -> str:
        if not isinstance(target, str) or not isinstance(strategy, str):
            raise TypeError(f"target and strategy must be strings, but are {target!r} and {strategy!r}.")
        if target == "linear":
            target = "w4a4_linear" if strategy in _STRATEGIES["w4a4_linear"] else "w8a8_static_linear"
        if strategy not in _STRATEGIES.get(target, ()):
            raise ValueError(f"There is no strategy {strategy!r} for {target!r}; the targets have {_STRATEGIES}.")
        return target

    def register(self, step_range: int | Iterable[int], strategy: str, target: str = "linear") -> None:
        """The target "linear" is the kind of linear layer that has this strategy."""
        target = self._target(target, strategy)
        steps = list(step_range) if isinstance(step_range, Iterable) else [step_range]
        if not all(isinstance(step, int) for step in steps):
            raise TypeError(f"step_range must be a step, or a range or list of them, but is {step_range!r}.")
        self._strategies |= {(target, step): strategy for step in steps}

    def get_strategy(self, step: int | None, target: str = "w4a4_linear") -> str:
        if target not in _STRATEGIES:
            raise ValueError(f"target must be one of {list(_STRATEGIES)}, but is {target!r}.")
        if not isinstance(step, int | None):
            raise ParametersInvalid(f"step must be an integer, but is {step!r}.")
        return self._strategies.get((target, step), self._defaults[target])


def _algorithm(name: str, given: object, choices: Collection[str] = tuple(QuantAlgorithm)) -> Any:
    algorithm = QuantAlgorithm(given.upper()) if isinstance(given, str) else given
    if algorithm not in choices:
        raise ModelInitError(f"{name} must be one of {[str(each) for each in choices]}, but is {given!r}.")
    return algorithm


class _Config:
    mxfp4_dst_type_max: float

    @classmethod
    def parse_from_dict(cls, config: dict[str, Any]) -> Any:
        return cls(**config)

    def _check(self, **kinds: Any) -> None:
        kinds |= {"timestep_config": TimestepPolicyConfig, "mxfp4_scale_alg": int, "mxfp4_dst_type_max": int | float}
        for name, kind in kinds.items():
            if not isinstance(value := getattr(self, name), kind | None):
                raise ModelInitError(f"{name} must be of type {getattr(kind, '__name__', kind)}, but is {value!r}.")
            if isinstance(value, dict | tuple | list) and not all(isinstance(each, str) for each in value):
                raise ModelInitError(f"{name} must name layers by strings, but is {value!r}.")
        if self.mxfp4_dst_type_max is None or isinstance(self.mxfp4_dst_type_max, bool):
            raise ModelInitError(f"mxfp4_dst_type_max must be a float, but is {self.mxfp4_dst_type_max!r}.")
        self.mxfp4_dst_type_max = float(self.mxfp4_dst_type_max)


@dataclasses.dataclass
class QuantConfig(_Config):
    """What is set here overrides the description of a quantised model."""

    quant_des_path: str | None = None
    quant_algo: Any = None
    quantized_layers: dict[str, Any] | None = None
    exclude_layers: Sequence[str] | None = None
    dtype: torch.dtype = torch.bfloat16
    use_nz: bool | None = None
    timestep_config: TimestepPolicyConfig | None = None
    mxfp4_scale_alg: int | None = None
    mxfp4_dst_type_max: float = 7.25

    def __post_init__(self) -> None:
        self._check(quant_des_path=str, quantized_layers=dict, exclude_layers=tuple | list, use_nz=bool)
        if self.dtype not in (torch.float16, torch.bfloat16):
            raise ModelInitError(f"dtype must be torch.float16 or torch.bfloat16, but is {self.dtype!r}.")
        if self.quant_algo is not None:
            self.quant_algo = _algorithm("quant_algo", self.quant_algo)
        if self.exclude_layers is not None:
            self.exclude_layers = tuple(self.exclude_layers)
        if self.quantized_layers is not None:
            if not all(isinstance(own, QuantConfig | dict) for own in self.quantized_layers.values()):
                raise ModelInitError("Each value of quantized_layers must be a QuantConfig or a dict.")
            self.quantized_layers = {
                name: own if isinstance(own, QuantConfig) else QuantConfig(**own)
                for name, own in self.quantized_layers.items()
            }

    def serialize_to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclasses.dataclass
class OnlineQuantConfig(_Config):
    """Quantises a model from its own weights. Layers are named by patterns, with * and {a,b}."""

    quant_type: Any = "W8A8_DYNAMIC"
    fallback_layers: dict[str, Any] | None = None
    fa_layers: Sequence[str] | None = None
    fa_quant_type: Any = None
    timestep_config: TimestepPolicyConfig | None = None
    mxfp4_scale_alg: int | None = None
    mxfp4_dst_type_max: float = 7.25
    fallback_timesteps: dataclasses.InitVar[object] = None

    def __post_init__(self, fallback_timesteps: object) -> None:
        if fallback_timesteps is not None:
            raise ModelInitError("fallback_timesteps has given way to timestep_config.")
        self._check(fallback_layers=dict, fa_layers=str | tuple | list)
        self.quant_type = _algorithm("quant_type", self.quant_type, _ONLINE)
        self.fallback_layers = {
            pattern: _algorithm(f"the fallback for {pattern}", given, ("W8A8", "W16A16"))
            for pattern, given in (self.fallback_layers or {}).items()
        }
        self.fa_layers = (self.fa_layers,) if isinstance(self.fa_layers, str) else tuple(self.fa_layers or ())
        if self.fa_quant_type is not None:
            self.fa_quant_type = _algorithm("fa_quant_type", self.fa_quant_type, ("FP8_DYNAMIC", "MXFP4_DYNAMIC"))
            if not self.fa_layers:
                raise ModelInitError("fa_quant_type needs fa_layers, the attention layers that it is for.")

    def serialize_to_dict(self) -> dict[str, Any]:
        """Without what is not in use."""
        fallbacks = {pattern: str(each) for pattern, each in (self.fallback_layers or {}).items()}
        found: dict[str, Any] = {"quant_type": str(self.quant_type), "fallback_layers": fallbacks}
        if self.fa_quant_type:
            found |= {"fa_quant_type": str(self.fa_quant_type), "fa_layers": list(self.fa_layers or ())}
        if self.timestep_config:
            found["timestep_config"] = self.timestep_config
        if self.mxfp4_scale_alg is not None:
            found |= {"mxfp4_scale_alg": self.mxfp4_scale_alg, "mxfp4_dst_type_max": self.mxfp4_dst_type_max}
        return found
