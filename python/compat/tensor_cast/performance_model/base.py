import abc
import dataclasses
from collections.abc import Hashable
from typing import Any, Protocol

from tensor_cast.device import DeviceProfile
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo


class PerformanceModel(abc.ABC):
    @dataclasses.dataclass
    class Result:
        execution_time_s: float
        statistics: dict[str, Any] = dataclasses.field(default_factory=dict)

        def combine(self, other: "PerformanceModel.Result", method: str = "max") -> None:
            if method not in ("max", "sum"):
                raise ValueError(f"combine: method must be 'max' or 'sum', but is {method!r}")
            times = (self.execution_time_s, other.execution_time_s)
            self.execution_time_s = max(times) if method == "max" else sum(times)
            self.statistics.update(other.statistics)

    class OpClassifier(Protocol):
        @property
        def name(self) -> str: ...

        def classify(self, event_list: list[tuple[OpInvokeInfo, "PerformanceModel.Result"]]) -> dict[str, float]: ...

    def __init__(self, name: str, device_profile: DeviceProfile) -> None:
        self.name = name
        self.device_profile = device_profile

    @abc.abstractmethod
    def process_op(self, op_invoke_info: OpInvokeInfo) -> Result: ...

    def get_classifiers(self) -> list[OpClassifier]:
        return []


class CachingPerformanceModel(PerformanceModel):
    def __init__(self, base_model: PerformanceModel) -> None:
        super().__init__(base_model.name, base_model.device_profile)
        self.base_model = base_model
        self._results: dict[Hashable, PerformanceModel.Result] = {}

    def process_op(self, op_invoke_info: OpInvokeInfo) -> PerformanceModel.Result:
        key = op_invoke_info.cache_key
        if key not in self._results:
            self._results[key] = self.base_model.process_op(op_invoke_info)
        found = self._results[key]
        return self.Result(found.execution_time_s, dict(found.statistics))  # a copy, as combine() works in place

    def get_classifiers(self) -> list[PerformanceModel.OpClassifier]:
        return self.base_model.get_classifiers()
