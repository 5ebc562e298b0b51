"""Records the operators that a PyTorch program dispatches, and prices each."""

import os
import threading
from collections.abc import Sequence
from typing import IO, Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from foothill._io import chrome_trace, writing
from tensor_cast import _ops, _output  # noqa: F401  (_ops defines torch.ops.tensor_cast)
from tensor_cast._output import RuntimeEvent
from tensor_cast.device import DeviceProfile
from tensor_cast.performance_model.base import CachingPerformanceModel, PerformanceModel
from tensor_cast.performance_model.memory_tracker import MemoryTracker
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class _Active(threading.local):
    def __init__(self) -> None:
        self.runtimes: list[Runtime] = []


_active = _Active()


def current_runtime() -> "Runtime | None":
    return _active.runtimes[-1] if _active.runtimes else None


def _fused_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    """On meta tensors PyTorch spells attention out in fp32. The device runs one kernel."""
    if current_runtime() is None or not query.is_meta:
        return _ATTENTION.decompose(query, key, value, attn_mask, dropout_p, is_causal, **options)
    parts = (part if part.dim() == 4 else part.reshape(-1, 1, *part.shape[-2:]) for part in (query, key, value))
    fused = torch.ops.aten._scaled_dot_product_efficient_attention
    result = fused(*parts, attn_mask, True, dropout_p, is_causal, scale=options.get("scale"))[0]
    return result if query.dim() == 4 else result.view(*query.shape[:-1], value.shape[-1])


_overrides = torch.library.Library("aten", "IMPL")
_overrides.impl("scaled_dot_product_attention", _fused_attention, "AutogradMeta")


class Runtime(TorchDispatchMode):
    def __init__(
        self,
        perf_models: PerformanceModel | Sequence[PerformanceModel],
        device_profile: DeviceProfile,
        memory_tracker: MemoryTracker | None = None,
    ) -> None:
        super().__init__()
        models = perf_models if isinstance(perf_models, Sequence) else [perf_models]
        self.perf_models = [m if isinstance(m, CachingPerformanceModel) else CachingPerformanceModel(m) for m in models]
        self._names = [model.name for model in self.perf_models]
        if len(set(self._names)) < max(1, len(self._names)):
            raise ValueError(f"a Runtime needs models with distinct names, but has {self._names}")
        self.device_profile = device_profile
        self.memory_tracker = memory_tracker
        self.op_invoke_infos: list[OpInvokeInfo] = []
        self.event_list: list[RuntimeEvent] = []

    def __enter__(self) -> "Runtime":
        super().__enter__()
        _active.runtimes.append(self)
        return self

    def __exit__(self, *raised: Any) -> None:
        _active.runtimes.pop()
        super().__exit__(*raised)
        if self.memory_tracker is not None and self not in _active.runtimes:
            self.memory_tracker.analyze()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Under inference_mode, operators such as linear arrive whole, and only their parts have formulas.
        if func.namespace == "aten" and torch._C._dispatch_has_kernel(func.name()) and self._is_composite(func):
            with self:
                return (_fused_attention if func is _ATTENTION else func.decompose)(*args, **kwargs)
        out = func(*args, **kwargs)
        info = OpInvokeInfo(func, args, kwargs, out)
        self.op_invoke_infos.append(info)
        self.event_list.append(RuntimeEvent(info, {model.name: model.process_op(info) for model in self.perf_models}))
        if self.memory_tracker is not None:
            self.memory_tracker.record_op_invocation(info)
        return out

    @staticmethod
    def _is_composite(func: Any) -> bool:
        has = torch._C._dispatch_has_kernel_for_dispatch_key
        return has(func.name(), _COMPOSITE) and not has(func.name(), torch._C.DispatchKey.CPU)

    def total_execution_time_s(self) -> dict[str, float]:
        return {name: _output.total_seconds(self.event_list, name) for name in self._names}

    def get_breakdowns(self) -> dict[str, dict[str, float]]:
        return {
            f"{model.name}_{classifier.name}": classifier.classify(
                [(event.op_invoke_info, event.perf_results[model.name]) for event in self.event_list]
            )
            for model in self.perf_models
            for classifier in model.get_classifiers()
        }

    def table_averages(self, group_by_input_shapes: bool = False, dump_op_bound_results: bool = False) -> str:
        return _output.table(self.event_list, self._names, group_by_input_shapes, dump_op_bound_results)

    def get_trace_events(self) -> list[dict[str, Any]]:
        return _output.trace(self.event_list, self._names)

    def export_chrome_trace(self, trace_file: str | os.PathLike[str] | IO[str]) -> None:
        text = chrome_trace.text_of(self.get_trace_events(), _output.TRACE_FORMAT)
        if isinstance(trace_file, str | os.PathLike):
            writing.write_text(os.fspath(trace_file), text)
        else:
            trace_file.write("".join(text))
