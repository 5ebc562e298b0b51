"""Callbacks for what the runtime does. They get addresses, and the handles of streams and events."""

import collections
import functools
from collections.abc import Callable

from foothill._device import notices

_registered: dict[str, dict[str, Callable[..., object]]] = collections.defaultdict(dict)


def _register(what: str, callback: Callable[..., object], name: str) -> None:
    """A callback replaces an earlier one of the same name."""
    if what not in _registered:

        def deliver(notice: notices.Notice) -> None:
            subjects = notice.subjects[:1] if what == "memory_allocation" else notice.subjects
            for each in list(_registered[what].values()):
                each(*subjects)

        notices.subscribe(what, deliver)
    _registered[what][name] = callback


register_callback_for_npu_event_creation = functools.partial(_register, "event_creation")
register_callback_for_npu_event_deletion = functools.partial(_register, "event_deletion")
register_callback_for_npu_event_record = functools.partial(_register, "event_record")
register_callback_for_npu_event_wait = functools.partial(_register, "event_wait")
register_callback_for_npu_event_synchronization = functools.partial(_register, "event_synchronization")
register_callback_for_npu_memory_allocation = functools.partial(_register, "memory_allocation")
register_callback_for_npu_memory_deallocation = functools.partial(_register, "memory_deallocation")
register_callback_for_npu_stream_creation = functools.partial(_register, "stream_creation")
register_callback_for_npu_stream_synchronization = functools.partial(_register, "stream_synchronization")
register_callback_for_npu_device_synchronization = functools.partial(_register, "device_synchronization")
register_callback_for_npu_record_stream = functools.partial(_register, "record_stream")
register_callback_for_npu_erase_stream = functools.partial(_register, "erase_stream")
