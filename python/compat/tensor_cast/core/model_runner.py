import dataclasses
import math
from collections.abc import Callable

from foothill import _core
from foothill._io.text import table
from foothill._io.units import duration
from foothill._llm.config import read_model
from foothill._llm.deployment import deploy
from tensor_cast._chips import flat_chip
from tensor_cast.core.user_config import UserInputConfig
from tensor_cast.device import DeviceProfile

_GIB = 1 << 30


@dataclasses.dataclass
class ModelRunnerMetrics:
    execution_time_s: dict[str, float]
    tps_per_model: dict[str, float]
    total_device_memory_gb: float
    model_weight_size_gb: float
    kv_cache_size_gb: float
    model_activation_size_gb: float
    peak_memory_usage_gb: float
    device_memory_available_gb: float
    table_result: str
    breakdowns: dict[str, dict[str, float]]


class ModelRunner:
    def __init__(self, user_input: UserInputConfig) -> None:
        self.user_input = given = user_input
        if given.device not in DeviceProfile.all_device_profiles:
            raise ValueError(f"unknown device {given.device!r}; use {', '.join(DeviceProfile.all_device_profiles)}")
        for field in ("num_queries", "query_len", "world_size", "tp_size", "pp_size", "ep_size"):
            if getattr(given, field) < 1:
                raise ValueError(f"{field} must be at least 1, but is {getattr(given, field)}")
        if given.context_length < 0 or not 0 <= given.prefix_cache_hit_rate < 1:
            raise ValueError("context_length must not be negative, and prefix_cache_hit_rate must be from 0 to below 1")
        dp = given.dp_size or given.world_size // (given.tp_size * given.pp_size)
        if given.tp_size * dp * given.pp_size != given.world_size:
            raise ValueError(f"tp_size x dp_size x pp_size must be world_size ({given.world_size})")
        self.device_profile = DeviceProfile.all_device_profiles[given.device]
        self._placed = deploy(
            read_model(given.model_id),
            _core.CostModel(flat_chip(self.device_profile)),
            tp=given.tp_size,
            dp=dp,
            ep=given.ep_size,
            pp=given.pp_size,
            quant=given.quantize_linear_action,
            kv_quant=given.quantize_attention_action,
        )

    def run_inference(self, generate_inputs_func: Callable[..., object] | None = None) -> ModelRunnerMetrics:
        """The step's inputs follow from the config, so no function is needed to make them."""
        given, placed = self.user_input, self._placed
        sequences = math.ceil(given.num_queries / placed.layout.dp)
        cached = 0 if given.decode else int(given.query_len * given.prefix_cache_hit_rate)
        span = _core.Span(sequences, given.query_len - cached, given.context_length + cached)
        weights = placed.weight_bytes() / _GIB
        cache = sequences * placed.kv_bytes(given.context_length + given.query_len) / _GIB
        activations = placed.activation_bytes(sequences * span.new_tokens) / _GIB
        peak, total = weights + cache + activations, self.device_profile.memory_size_bytes / _GIB
        if peak + given.reserved_memory_gb > total:
            raise ValueError(
                f"{given.model_id} does not fit: each {given.device} needs {peak + given.reserved_memory_gb:.1f} GiB "
                f"of its {total:.0f}; use more devices, fewer queries or narrower weights"
            )
        step = placed.step([span], sequences * (span.new_tokens if given.decode else 1))
        rows = [[name, duration(price.seconds)] for name, (price, _) in step.parts.items() if price.seconds]
        bounds = {"memory_bound": step.memory_bound, "communication_bound": step.link_bound}
        bounds |= {"compute_bound_mma": step.compute_bound, "compute_bound_gp": 0.0}
        return ModelRunnerMetrics(
            execution_time_s={"analytic": step.total.seconds},
            tps_per_model={"analytic": given.num_queries * given.query_len / step.total.seconds / given.world_size},
            total_device_memory_gb=total,
            model_weight_size_gb=weights,
            kv_cache_size_gb=cache,
            model_activation_size_gb=activations,
            peak_memory_usage_gb=peak,
            device_memory_available_gb=total - peak - given.reserved_memory_gb,
            table_result="\n".join(table([["Name", "analytic total"], *rows, ["Total", duration(step.total.seconds)]])),
            breakdowns={"analytic_OpBound": bounds},
        )
