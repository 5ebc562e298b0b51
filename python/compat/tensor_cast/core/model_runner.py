import dataclasses
from collections.abc import Callable

from foothill import _core
from foothill._llm import kernels
from tensor_cast._chips import flat_chip
from tensor_cast._commands import operators
from tensor_cast.core._step import GIB, deployment_of, model_of, step_of
from tensor_cast.core.user_config import UserInputConfig
from tensor_cast.device import DeviceProfile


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
        self.device_profile = DeviceProfile.all_device_profiles[given.device]
        self._model = model_of(given)
        self._placed = deployment_of(given, self._model, _core.CostModel(flat_chip(self.device_profile)))

    def run_inference(self, generate_inputs_func: Callable[..., object] | None = None) -> ModelRunnerMetrics:
        """The step's inputs follow from the config, so no function is needed to make them."""
        given, step = self.user_input, step_of(self.user_input, self._model, self._placed)
        needed, total = step.peak_gib + given.reserved_memory_gb, self.device_profile.memory_size_bytes / GIB
        if needed > total:
            raise ValueError(
                f"{given.model_id} does not fit: each {given.device} needs {needed:.1f} GiB of its {total:.0f}; "
                "use more devices, fewer queries or narrower weights"
            )
        seconds = kernels.total(step.kernels).seconds
        return ModelRunnerMetrics(
            execution_time_s={"analytic": seconds},
            tps_per_model={"analytic": given.num_queries * given.query_len / seconds / given.world_size},
            total_device_memory_gb=total,
            model_weight_size_gb=step.weights_gib,
            kv_cache_size_gb=step.cache_gib,
            model_activation_size_gb=step.activations_gib,
            peak_memory_usage_gb=step.peak_gib,
            device_memory_available_gb=total - needed,
            table_result=operators.table({"analytic": step.kernels}),
            breakdowns={"analytic_OpBound": operators.seconds_by_bound(step.kernels)},
        )
