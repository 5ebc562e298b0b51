import dataclasses
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, ClassVar

import torch

from foothill import _core
from foothill._ops import calls
from tensor_cast._ops.library import WORKS
from tensor_cast.utils import DTYPE_FP8

_MOST_KEYED_VALUES = 1 << 16

_Rule = Callable[["OpInvokeInfo"], "OpInvokeInfo.PerformanceProperties"]


def _key(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        # Lengths decide a cost, and they come as small integer tensors.
        has_lengths = value.is_cpu and value.dtype in (torch.int32, torch.int64) and value.numel() <= _MOST_KEYED_VALUES
        values = tuple(value.flatten().tolist()) if has_lengths else None
        return value.shape, value.stride(), value.dtype, value.device, value.requires_grad, values
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    return (type(value), value) if isinstance(value, Hashable) else id(value)


class OpInvokeInfo:
    @dataclasses.dataclass
    class ComputeOps:
        mma_ops: float = 0
        gp_ops: float = 0

    @dataclasses.dataclass
    class PerformanceProperties:
        compute_ops: dict[torch.dtype, "OpInvokeInfo.ComputeOps"] = dataclasses.field(default_factory=dict)
        memory_read_bytes: float = 0
        memory_write_bytes: float = 0
        memory_readwrite_bytes: float = 0
        extra_static_cost_count: int = 0

    _rules: ClassVar[dict[Any, _Rule]] = {}
    # For the operators of torch.ops.tensor_cast, which the cost model does not know by name.

    def __init__(
        self,
        func: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        out: Any,
        cache_key: Hashable | None = None,
    ) -> None:
        self.func, self.args, self.kwargs, self.out = func, args, kwargs or {}, out
        self.cache_key = (func, _key(args), _key(list(self.kwargs.items()))) if cache_key is None else cache_key

    def __repr__(self) -> str:
        return f"OpInvokeInfo({self.func}, {self._input_shapes()})"

    @classmethod
    def register_op_properties(cls, op: Any, override: bool = False) -> Callable[[_Rule], _Rule]:
        def register(rule: _Rule) -> _Rule:
            if op in cls._rules and not override:
                raise ValueError(f"properties are already registered for {op}; pass override=True to replace them")
            cls._rules[op] = rule
            return rule

        return register

    def get_memory_access_properties(
        self, exclude_input_ids: Collection[int] | None = None, exclude_output_ids: Collection[int] | None = None
    ) -> PerformanceProperties:
        properties = self.PerformanceProperties()
        for index, argument in enumerate(self.func._schema.arguments):
            if index not in (exclude_input_ids or ()):
                size = calls.bytes_in(self.args[index] if index < len(self.args) else self.kwargs.get(argument.name))
                if argument.alias_info is not None and argument.alias_info.is_write:
                    properties.memory_readwrite_bytes += size
                else:
                    properties.memory_read_bytes += size
        results = self.out if isinstance(self.out, list | tuple) else [self.out]
        kept = [result for index, result in enumerate(results) if index not in (exclude_output_ids or ())]
        properties.memory_write_bytes = calls.bytes_in(kept)
        return properties

    def get_perf_properties(self) -> PerformanceProperties:
        if self.func in self._rules:
            return self._rules[self.func](self)
        work = self._work()
        if work is None:
            return self.PerformanceProperties()
        written = min(calls.bytes_in(self.out), work.memory_bytes)
        properties = self.PerformanceProperties({}, work.memory_bytes - written, written)
        dtype = DTYPE_FP8 if work.dtype.startswith("float8") else getattr(torch, work.dtype, torch.float32)
        if work.cube_flops:
            properties.compute_ops[dtype] = self.ComputeOps(mma_ops=work.cube_flops)
        if work.vector_ops:
            wide = dtype if dtype in (torch.half, torch.bfloat16) else torch.float32
            properties.compute_ops.setdefault(wide, self.ComputeOps()).gp_ops = work.vector_ops
        return properties

    def _work(self) -> _core.Work | None:
        if self.func in WORKS:
            return WORKS[self.func](self.out, *self.args, **self.kwargs)
        if self.func is torch.ops.aten.copy_.default and self.args[0] is self.args[1]:
            return None
        return calls.work_of(self.func, self.args, self.kwargs, self.out)

    def _inputs(self) -> list[torch.Tensor]:
        return list(calls.tensors_in([self.args, list(self.kwargs.values())]))

    def _input_shapes(self) -> list[list[int]]:
        return [list(tensor.shape) for tensor in self._inputs()]
