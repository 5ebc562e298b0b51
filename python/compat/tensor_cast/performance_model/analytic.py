from tensor_cast._ops import EXCHANGES
from tensor_cast.device import DeviceProfile
from tensor_cast.performance_model import op_estimator_registry
from tensor_cast.performance_model._exchanges import with_exchange
from tensor_cast.performance_model._roofline import roofline
from tensor_cast.performance_model.base import PerformanceModel
from tensor_cast.performance_model.bound_analyzer import _COMPONENTS, BoundAnalyzer
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo


class OpBoundClassifier:
    name = "OpBound"

    def classify(self, event_list: list[tuple[OpInvokeInfo, PerformanceModel.Result]]) -> dict[str, float]:
        totals = dict.fromkeys(_COMPONENTS, 0.0)
        for _, result in event_list:
            bound = BoundAnalyzer.dominant(result).removesuffix("_mma").removesuffix("_gp")
            for name, seconds in BoundAnalyzer.components(result).items():
                totals[name] += seconds if name.startswith(bound) else 0
        return totals


class AnalyticPerformanceModel(PerformanceModel):
    def __init__(self, device_profile: DeviceProfile) -> None:
        super().__init__("analytic", device_profile)

    def process_op(self, op_invoke_info: OpInvokeInfo) -> PerformanceModel.Result:
        info, profile = op_invoke_info, self.device_profile
        if estimator := op_estimator_registry._find(info.func, profile.name):
            return estimator(info, profile)
        local = roofline(info.get_perf_properties(), profile)
        if describe := EXCHANGES.get(info.func):
            return with_exchange(local, describe(info.out, *info.args, **info.kwargs), profile)
        return local

    def get_classifiers(self) -> list[PerformanceModel.OpClassifier]:
        return [OpBoundClassifier()]
