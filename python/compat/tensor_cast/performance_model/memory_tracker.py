import collections
import dataclasses
from typing import Any

from foothill._ops import calls
from tensor_cast.device import DeviceProfile
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo


@dataclasses.dataclass
class OpMemoryProfile:
    op_invoke_info: OpInvokeInfo | None
    usage_before_call_bytes: float
    usage_after_call_bytes: float


def _storages(value: Any) -> dict[int, float]:
    """Bytes by identity, which is unique because the recorded calls keep every tensor alive."""
    found = {}
    for tensor in calls.tensors_in(value):
        storage = tensor.untyped_storage()
        found[storage._cdata] = storage.nbytes() * calls.item_bytes(tensor.dtype) / tensor.element_size()
    return found


class MemoryTracker:
    """Memory as it would be if every tensor were freed after its last use."""

    def __init__(self, device_profile: DeviceProfile) -> None:
        self.device_profile = device_profile
        self._calls: list[OpInvokeInfo] = []
        self._profile: list[OpMemoryProfile] | None = None

    def record_op_invocation(self, op_invoke_info: OpInvokeInfo) -> None:
        self._calls.append(op_invoke_info)

    def analyze(self) -> None:
        sizes: dict[int, float] = {}
        made: dict[int, int] = {}
        last_read: dict[int, int] = {}
        for index, call in enumerate(self._calls):
            inputs, results = _storages(call._inputs()), _storages(call.out)
            made |= {storage: index for storage in results if storage not in sizes and storage not in inputs}
            sizes |= inputs | results
            last_read |= dict.fromkeys(inputs, index)
            for storage in results:  # until something reads this result, it is one of the program's outputs
                last_read.pop(storage, None)

        allocated: dict[int, float] = collections.defaultdict(int)
        freed: dict[int, float] = collections.defaultdict(int)
        for storage, index in made.items():
            allocated[index] += sizes[storage]
            freed[last_read.get(storage, -1)] += sizes[storage]
        usage = sum(size for storage, size in sizes.items() if storage not in made)
        self._profile = []
        for index, call in enumerate(self._calls):
            self._profile.append(OpMemoryProfile(call, usage, usage + allocated[index]))
            usage += allocated[index] - freed[index]
        self._profile.append(OpMemoryProfile(None, usage, usage))

    def get_profile(self, initial_mem_usage_bytes: float = 0.0) -> list[OpMemoryProfile]:
        if self._profile is None:
            raise RuntimeError("there is no profile before analyze(), which a Runtime calls as it exits")
        more = initial_mem_usage_bytes
        return [
            OpMemoryProfile(
                each.op_invoke_info, each.usage_before_call_bytes + more, each.usage_after_call_bytes + more
            )
            for each in self._profile
        ]

    def peak_mem_usage(self, initial_mem_usage_bytes: float = 0.0) -> float:
        return max(each.usage_after_call_bytes for each in self.get_profile(initial_mem_usage_bytes))
