"""A history of allocations, as PyTorch's memory viewer reads it."""

import collections
import sys
import traceback
from typing import Any

from foothill._device import machine, notices

Entry = dict[str, Any]


def _frames() -> list[Entry]:
    """Of the program, innermost first."""
    stack = list(traceback.walk_stack(sys._getframe()))
    delivery = next(index for index, (frame, _) in enumerate(stack) if frame.f_globals is vars(notices))
    return [
        {"filename": frame.f_code.co_filename, "line": line, "name": frame.f_code.co_name}
        for frame, line in stack[delivery + 1 :]
    ]


class History:
    """From when it is made until it is closed."""

    def __init__(self, max_entries: int, with_frames: bool) -> None:
        self._with_frames = with_frames
        self._segments: dict[int, Entry] = {}
        self.entries: collections.deque[Entry] = collections.deque()
        self.live: dict[int, Entry] = {}  # the entry of each allocated block, by address
        self.look()
        self.entries = collections.deque(maxlen=max_entries)
        notices.subscribe("memory_allocation", self._allocated)
        notices.subscribe("memory_deallocation", self._freed)

    def close(self) -> None:
        notices.unsubscribe("memory_allocation", self._allocated)
        notices.unsubscribe("memory_deallocation", self._freed)

    def look(self, frames: list[Entry] | None = None) -> None:
        """Enters what the allocator has taken since the last look, and the segments that it has given back."""
        before, self._segments = self._segments, {}
        fresh: list[Entry] = []
        for device, stream, _, _, held, blocks in machine.segments():
            shared = {"device": device, "stream": stream, "frames": frames or []}
            self._segments[blocks[0][0]] = {"action": "segment_alloc", "addr": blocks[0][0], "size": held, **shared}
            fresh += [
                {"action": "alloc", "addr": address, "size": requested, **shared}
                for address, _, requested, allocated, _ in blocks
                if allocated and address not in self.live
            ]
        self.entries += [gone | {"action": "segment_free"} for key, gone in before.items() if key not in self._segments]
        self.entries += [segment for key, segment in self._segments.items() if key not in before] + fresh
        self.live |= {entry["addr"]: entry for entry in fresh}

    def _allocated(self, _: notices.Notice) -> None:
        self.look(_frames() if self._with_frames else None)

    def _freed(self, notice: notices.Notice) -> None:
        if block := self.live.pop(notice.subjects[0], None):
            self.entries += [block | {"action": action} for action in ("free_requested", "free_completed")]
