"""The vendor's sanitizer classes. The findings are the core detector's; these classes give them the vendor's shape."""

import dataclasses
import json
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.cuda import _sanitizer as csan
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from foothill._device import machine, notices, observer
from torch_npu.npu import streams, utils

Raw = dict[str, Any]


def _device_tensors(value: object) -> Iterator[torch.Tensor]:
    return (leaf for leaf in _pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor) and leaf.device.type == "npu")


class NPUArgumentHandler:
    """Sorts one call's tensors, by address, as its schema describes them."""

    def __init__(self) -> None:
        self.dataptrs_read: set[int] = set()
        self.dataptrs_written: set[int] = set()
        self.outputs: set[int] = set()
        self.storage_dataptrs_accessed: set[int] = set()
        self.tensor_aliases: dict[int, list[str]] = {}

    def _note(self, tensor: torch.Tensor, into: set[int] | None) -> list[str]:
        if into is not None:
            into.add(tensor.data_ptr())
            self.storage_dataptrs_accessed.add(tensor.untyped_storage().data_ptr())
        return self.tensor_aliases.setdefault(tensor.data_ptr(), [])

    def parse_inputs(
        self, schema: Any, args: Sequence[object], kwargs: Mapping[str, object], *, is_factory: bool = False
    ) -> None:
        given = {**kwargs, **{argument.name: value for argument, value in zip(schema.arguments, args, strict=False)}}
        for argument in schema.arguments:
            alias = argument.alias_info
            into = None if is_factory or alias is not None else self.dataptrs_read
            if alias is not None and alias.is_write:
                into = self.dataptrs_written
            for tensor in _device_tensors(given.get(argument.name)):
                self._note(tensor, into).append(argument.name)

    def parse_outputs(self, schema: Any, outputs: object, *, is_factory: bool = False) -> None:
        alias = schema.returns[0].alias_info if schema.returns else None
        is_view = alias is not None and not alias.is_write
        for tensor in _device_tensors(outputs):
            self._note(tensor, None if is_view else self.dataptrs_written)
            if not is_view:
                self.outputs.add(tensor.data_ptr())


@dataclasses.dataclass
class CrossStreamUsage:
    usage_stream: int
    seq_num: int
    operator: str
    stack_trace: traceback.StackSummary


@dataclasses.dataclass
class NPUTensorInfo:
    allocation_stream: int | None = None
    allocation_stack_trace: traceback.StackSummary | None = None
    recorded_streams: set[int] = dataclasses.field(default_factory=set)
    cross_stream_usages: dict[int, CrossStreamUsage] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(eq=False)
class MissingRecordStreamError(csan.SynchronizationError):
    data_ptr: int
    allocation_stream: int
    usage_stream: int
    usage: CrossStreamUsage
    recorded_streams: set[int]
    allocation_stack_trace: traceback.StackSummary | None

    def __str__(self) -> str:
        allocation = "".join(self.allocation_stack_trace.format()) if self.allocation_stack_trace else "unknown\n"
        return (
            f"NPUSanitizer: missing record_stream on the tensor with data pointer {self.data_ptr}\n"
            f"It was allocated on stream {self.allocation_stream}, which may reuse its memory while stream "
            f"{self.usage_stream} still runs\n{self.usage.operator}\n{''.join(self.usage.stack_trace.format())}"
            f"Allocated at:\n{allocation}"
            f"Call tensor.record_stream(stream), or make the allocating stream wait, before the tensor is freed."
        )


def _access(raw: Raw) -> csan.Access:
    return csan.Access(
        type=csan.AccessType.WRITE if raw["writes"] else csan.AccessType.READ,
        seq_num=raw["sequence"],
        stream=raw["stream"]["handle"],
        operator=raw["schema"] or raw["op"],
        aliases=[raw["argument"]] if raw["argument"] else [],
        is_output=raw["writes"],
        stack_trace=notices.stack_of(raw["site"]),
    )


class NPURecordStreamHandler(csan.EventHandler):
    """Collects the detector's findings for as long as its dispatch mode is entered."""

    def __init__(self) -> None:
        super().__init__()
        self._npu_tensors: dict[int, NPUTensorInfo] = {}
        self.record_stream_errors: list[MissingRecordStreamError] = []
        self._races: list[csan.SynchronizationError] = []
        self._reported: set[tuple[int, int]] = set()
        self._first_launch = machine.launches()

    def _subscribers(self) -> dict[str, notices.Subscriber]:
        return {
            "race": self._on_race,
            "unrecorded_use": self._on_unrecorded_use,
            "memory_allocation": self._on_allocation,
            "memory_deallocation": self._on_deallocation,
            "record_stream": self._on_record_stream,
            "erase_stream": self._on_erase_stream,
        }

    def _on_race(self, notice: notices.Notice) -> None:
        first, second = notice.detail["first"], notice.detail["second"]
        # The vendor's interface only warns of a recycled block, as a missing record_stream.
        if first["sequence"] >= self._first_launch and notice.detail["kind"] != "memory-reuse":
            allocated = notices.stack_of(second["allocation"]["site"]) or None
            self._races.append(
                csan.UnsynchronizedAccessError(second["address"], allocated, _access(second), _access(first))
            )

    def _on_unrecorded_use(self, notice: notices.Notice) -> None:
        self._report([notice.detail])

    def _on_allocation(self, notice: notices.Notice) -> None:
        self._npu_tensors[notice.subjects[0]] = NPUTensorInfo(notice.subjects[1], notices.stack_of(notice.site))

    def _on_deallocation(self, notice: notices.Notice) -> None:
        self._handle_memory_deallocation(*notice.subjects)

    def _on_record_stream(self, notice: notices.Notice) -> None:
        self._handle_record_stream(*notice.subjects)

    def _on_erase_stream(self, notice: notices.Notice) -> None:
        self._handle_erase_stream(*notice.subjects)

    def _handle_memory_allocation(self, data_ptr: int) -> None:
        self._npu_tensors[data_ptr] = NPUTensorInfo(streams.current_stream().npu_stream, traceback.extract_stack())

    def _handle_memory_deallocation(self, data_ptr: int) -> None:
        self._npu_tensors.pop(data_ptr, None)

    def _handle_record_stream(self, data_ptr: int, stream: int) -> None:
        self._npu_tensors.setdefault(data_ptr, NPUTensorInfo()).recorded_streams.add(stream)

    def _handle_erase_stream(self, data_ptr: int, stream: int) -> None:
        if data_ptr in self._npu_tensors:
            self._npu_tensors[data_ptr].recorded_streams.discard(stream)

    def _note_usage(self, storages: set[int], operator: str, stream: int) -> None:
        for info in filter(None, map(self._npu_tensors.get, storages)):
            if info.allocation_stream not in (None, stream):
                usage = CrossStreamUsage(stream, machine.launches() - 1, operator, traceback.extract_stack())
                info.cross_stream_usages[stream] = usage

    def _report(self, uses: Sequence[Raw]) -> list[MissingRecordStreamError]:
        errors = []
        for use in uses:
            allocation, stream = use["allocation"], use["stream"]["handle"]
            if use["sequence"] < self._first_launch or (allocation["id"], stream) in self._reported:
                continue
            self._reported.add((allocation["id"], stream))
            error = MissingRecordStreamError(
                data_ptr=allocation["address"],
                allocation_stream=allocation["stream"]["handle"],
                usage_stream=stream,
                usage=CrossStreamUsage(stream, use["sequence"], use["schema"], notices.stack_of(use["site"])),
                recorded_streams=set(self._npu_tensors.get(allocation["address"], NPUTensorInfo()).recorded_streams),
                allocation_stack_trace=notices.stack_of(allocation["site"]) or None,
            )
            print(error, file=sys.stderr)
            errors.append(error)
        self.record_stream_errors += errors
        return errors

    def flush_record_stream_warnings(self) -> list[MissingRecordStreamError]:
        """Reports, once each, the live tensors that it would be unsafe to free now."""
        return self._report([json.loads(use) for use in machine.unrecorded_uses()])


class NPUSanitizerDispatchMode(TorchDispatchMode):
    """Raises, after each operator, the races that the detector has found since the one before."""

    def __init__(self, event_handler: NPURecordStreamHandler) -> None:
        super().__init__()
        self.event_handler = event_handler
        self.args_handler: Any = None

    def _subscribers(self) -> dict[str, notices.Subscriber]:
        return self.event_handler._subscribers() if isinstance(self.event_handler, NPURecordStreamHandler) else {}

    def __enter__(self) -> "NPUSanitizerDispatchMode":
        observer.check()
        for what, subscriber in self._subscribers().items():
            notices.subscribe(what, subscriber)
        super().__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        for what, subscriber in self._subscribers().items():
            notices.unsubscribe(what, subscriber)
        super().__exit__(*exception)

    def __torch_dispatch__(
        self, func: Any, types: object, args: Sequence[object] = (), kwargs: dict[str, object] | None = None
    ) -> Any:
        outputs = func(*args, **(kwargs or {}))
        if not utils.is_initialized():
            return outputs
        name = func._schema.name.partition("::")[2]
        is_factory = name.startswith("new_") or name.endswith("_like")
        self.args_handler = NPUArgumentHandler()
        if all(type(leaf) in (torch.Tensor, torch.nn.Parameter) for leaf in _device_tensors((args, kwargs, outputs))):
            self.parse_inputs(func._schema, args, kwargs or {}, is_factory=is_factory)
            self.parse_outputs(func._schema, outputs, is_factory=is_factory)
        self.check_errors(func, streams.current_stream().npu_stream)
        return outputs

    def parse_inputs(
        self, schema: Any, args: Sequence[object], kwargs: Mapping[str, object], is_factory: bool = False
    ) -> None:
        self.args_handler.parse_inputs(schema, args, kwargs, is_factory=is_factory)

    def parse_outputs(self, schema: Any, outputs: object, is_factory: bool = False) -> None:
        self.args_handler.parse_outputs(schema, outputs, is_factory=is_factory)

    def check_errors(self, func: Any, stream: int) -> None:
        handler = self.event_handler
        if self.args_handler is not None and func._schema.name != "aten::record_stream":
            handler._note_usage(self.args_handler.storage_dataptrs_accessed, str(func._schema), stream)
        errors, handler._races = list(handler._races), []
        for error in errors:
            print(error, file=sys.stderr)
        if errors:
            raise csan.CUDASanitizerErrors(errors)
