from collections.abc import Callable, Iterable
from typing import Any

from tensor_cast.device import DeviceProfile
from tensor_cast.performance_model.base import PerformanceModel
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo

_Estimator = Callable[[OpInvokeInfo, DeviceProfile], PerformanceModel.Result]

# By operator and device name; None stands for any.
_estimators: dict[tuple[Any, str | None], _Estimator] = {}


def register_op_estimator(
    op: Any, device_names: str | Iterable[str] | None, override: bool = False
) -> Callable[[_Estimator], _Estimator]:
    names = [device_names] if device_names is None or isinstance(device_names, str) else list(device_names)

    def register(estimator: _Estimator) -> _Estimator:
        for name in names:
            if (op, name) in _estimators and not override:
                raise ValueError(f"an estimator is already registered for {op} on {name or 'any device'}")
        _estimators.update({(op, name): estimator for name in names})
        return estimator

    return register


def _find(op: Any, device_name: str) -> _Estimator | None:
    keys = ((op, device_name), (op, None), (None, device_name), (None, None))
    return next((_estimators[key] for key in keys if key in _estimators), None)
