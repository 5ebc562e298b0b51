"""Streams and events."""

import ctypes
from typing import Any

import torch

from foothill._device import backend, machine
from torch_npu._unsupported import unsupported
from torch_npu.npu import utils
from torch_npu.npu.utils import Device

__all__ = [
    "Event",
    "ExternalEvent",
    "ExternalStream",
    "Stream",
    "StreamContext",
    "SyncLaunchStream",
    "_sleep",
    "current_stream",
    "default_stream",
    "get_sync_debug_mode",
    "set_stream",
    "set_sync_debug_mode",
    "stream",
]

_DEVICE_TYPE = int(torch._C._autograd.DeviceType.PrivateUse1.value)
_SYNC_DEBUG_MODES = ("default", "warn", "error")


class Stream(torch.Stream):
    """One of a device's pool of 32, handed out in turn. Priority changes no order and no predicted time."""

    def __new__(cls, device: Device = None, priority: int = 0, **identity: int) -> "Stream":
        if identity:
            return super().__new__(cls, **{"device_type": _DEVICE_TYPE, **identity})
        index = utils.device(device).idx
        place = torch.device("npu", index if index >= 0 else utils.current_device())
        return super().__new__(cls, place, priority=priority)

    @property
    def npu_stream(self) -> int:
        return int(backend.stream_handle(self))

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.npu_stream)

    def wait_event(self, event: Any) -> None:
        event.wait(self)

    def record_event(self, event: Any = None) -> Any:
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_stream(self, stream: torch.Stream) -> None:
        event = Event()
        event.record(stream)
        event.wait(self)

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Stream device={self.device} npu_stream={self.npu_stream:#x}>"


class SyncLaunchStream(Stream):
    """Its launches bypass the vendor's task queue, which changes no order and no predicted time."""


class ExternalStream(Stream):
    """The stream with this `npu_stream`. No other runtime can have made one."""

    def __new__(cls, stream_ptr: int, device: Device = None) -> Any:
        index = utils.checked_index(device)
        number = stream_ptr - default_stream(index).npu_stream
        if not 0 <= number <= machine.settings.streams_per_device:
            raise RuntimeError(f"{stream_ptr:#x} is not the npu_stream of a stream of npu:{index}")
        return super().__new__(cls, stream_id=number, device_index=index)


class Event(torch.Event):
    def __new__(cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> "Event":
        return super().__new__(cls, "npu", enable_timing=enable_timing, blocking=blocking)

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self._timed = enable_timing

    ipc_handle = unsupported("npu.Event.ipc_handle", "an event serves only the process that made it")

    @property
    def npu_event(self) -> int:
        return self.event_id

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.npu_event)

    def record(self, stream: torch.Stream | None = None) -> None:
        super().record(current_stream() if stream is None else stream)

    def wait(self, stream: torch.Stream | None = None) -> None:
        super().wait(current_stream() if stream is None else stream)

    def elapsed_time(self, end_event: torch.Event) -> float:
        """Predicted milliseconds. The host waits for both events."""
        if not (self.event_id and end_event.event_id):
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        if not (self._timed and getattr(end_event, "_timed", True)):
            raise RuntimeError("Both events must be created with argument 'enable_timing=True'.")
        return float(backend.elapsed_time(self.event_id, end_event.event_id))

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Event {self.event_id:#x}>" if self.event_id else "<torch_npu.npu.Event uninitialized>"


class ExternalEvent:
    """One record serves one wait, which may come first and then holds its stream. A graph can wait for one."""

    def __init__(self) -> None:
        self._event = backend.ExternalEvent()

    def _signal(self, action: str, stream: torch.Stream | None) -> None:
        self._event.signal(("record", "wait", "reset").index(action), current_stream() if stream is None else stream)

    def record(self, stream: torch.Stream | None = None) -> None:
        self._signal("record", stream)

    def wait(self, stream: torch.Stream | None = None) -> None:
        self._signal("wait", stream)

    def reset(self, stream: torch.Stream | None = None) -> None:
        self._signal("reset", stream)


def current_stream(device: Device = None) -> Stream:
    utils.init()
    index = utils.checked_index(device)
    return Stream(stream_id=backend.current_stream(index), device_index=index)


def default_stream(device: Device = None) -> Stream:
    utils.init()
    return Stream(stream_id=0, device_index=utils.checked_index(device))


def set_stream(stream: torch.Stream | None) -> None:
    if stream is not None:
        backend.set_stream(stream)
        backend.set_device(stream.device_index)


class StreamContext:
    """Makes a stream, and its device, current for the length of a with block. None changes nothing."""

    def __init__(self, stream: torch.Stream | None) -> None:
        self.stream = stream
        self._outer: list[tuple[Stream, int]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._outer.append((current_stream(self.stream.device), utils.current_device()))
            set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            outer_stream, outer_device = self._outer.pop()
            backend.set_stream(outer_stream)
            backend.set_device(outer_device)


def stream(stream: torch.Stream | None) -> StreamContext:
    return StreamContext(stream)


def set_sync_debug_mode(debug_mode: int | str) -> None:
    number = _SYNC_DEBUG_MODES.index(debug_mode) if debug_mode in _SYNC_DEBUG_MODES else debug_mode
    if number not in (0, 1, 2):
        choices = "`default`, `warn`, `error`" if isinstance(debug_mode, str) else "0,1,2"
        raise RuntimeError(f"invalid value of debug_mode, expected one of {choices}, but got {debug_mode!r}")
    backend.set_sync_debug(number)


def get_sync_debug_mode() -> int:
    return int(backend.sync_debug())


def _sleep(cycles: int) -> None:
    """Keeps the current stream busy for so many cycles of predicted time."""
    if not 0 <= cycles <= 1e15:
        raise ValueError(f"cycles must be between 0 and 1e15, but got {cycles}")
    backend.sleep(cycles)
