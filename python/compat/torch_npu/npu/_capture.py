"""NPU graphs: launches captured once, and replayed for the price of one dispatch."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from foothill._device import backend, lengths, machine
from foothill._ops import atb, npu
from torch_npu.npu import _hints, _tasks, memory, streams, utils

Pool = tuple[int, int]

_ERROR_MODES = ("global", "thread_local", "relaxed")


def graph_pool_handle() -> Pool:
    return 0, machine.new_pool()


def is_current_stream_capturing() -> bool:
    return bool(utils.is_initialized() and backend.capturing())


@functools.cache
def _attention() -> list[Any]:
    """The launches that take lengths."""
    return [
        packet
        for name, packet in (npu.OPERATORS | atb.OPERATORS).items()
        if not name.endswith(("_workspace", "_backward"))
        and any(lengths.are_lengths(each.name) for schema in packet._schemas.values() for each in schema.arguments)
    ]


class NPUGraph:
    auto_dispatch_capture = False
    _checks_lengths = True  # not where a compiler has made them constants

    def __init__(self) -> None:
        self._auto_tasks: list[_tasks.Task] = []
        self._frozen: list[lengths.Frozen] = []
        self._capturing = contextlib.ExitStack()
        self._graph: Any = None
        self._pool: Pool | None = None
        self._leave_pool: Callable[[], object] | None = None
        self._captured = False

    def capture_begin(self, pool: Pool | None = None, capture_error_mode: str = "global") -> None:
        if capture_error_mode not in _ERROR_MODES:
            raise RuntimeError(f"Unknown capture error mode {capture_error_mode!r}; expected one of {_ERROR_MODES}")
        if _hints.get_task_queue_enable() == 2:
            raise RuntimeError("NPU graphs cannot be captured with TASK_QUEUE_ENABLE=2; set it to 1 or 0.")
        if self._graph is not None:
            raise RuntimeError("This NPUGraph instance already owns a captured graph; reset() it, or make another.")
        pool = pool or graph_pool_handle()
        captured = backend.Graph()
        captured.begin(pool[1], _ERROR_MODES.index(capture_error_mode))
        self._capturing.enter_context(lengths.intercepted(_attention(), self._capture_attention))
        self._graph, self._pool, self._leave_pool = captured, pool, memory.hold_pool(self, pool[1])

    def _capture_attention(
        self, packet: Any, call: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        if _tasks.in_task_group():
            return call(*args, **kwargs)
        given = lengths.by_name(packet, args, kwargs)
        if self.auto_dispatch_capture and _tasks.is_updatable(packet.__name__, given):
            return _tasks.capture(packet, call, given, self._auto_tasks)
        is_forward = "_grad" not in packet.__name__  # or one fault would be two findings
        if self._checks_lengths and is_forward and (frozen := lengths.Frozen.of(packet, given)):
            self._frozen.append(frozen)
        return call(*args, **kwargs)

    def capture_end(self) -> None:
        if self._graph is None:
            raise RuntimeError("capture_end() was called without capture_begin().")
        self._capturing.close()
        self._graph.end()
        self._captured = True

    def replay(self) -> None:
        if not self._captured:
            raise RuntimeError("Called NPUGraph.replay without a preceding successful capture.")
        for frozen in self._frozen:
            frozen.check()
        self._graph.replay()

    def update(self, cpu_update_input: Sequence[Mapping[str, Any]]) -> None:
        """New arguments for each attention call, or one set for all. Every replay waits for an update."""
        if not self.auto_dispatch_capture:
            raise RuntimeError("This graph cannot be updated; capture it with auto_dispatch_capture=True.")
        count = len(self._auto_tasks)
        if len(cpu_update_input) not in (1, count):
            raise RuntimeError(
                f"The graph has {count} operators to update, but cpu_update_input has {len(cpu_update_input)}."
            )
        named = {key for task in self._auto_tasks for key in task.changeable}
        if strangers := {key for changes in cpu_update_input for key in changes} - named:
            backend.note_rule("ignored-argument", "NPUGraph.update", f"no captured call names {min(strangers)}")
        for index, task in enumerate(self._auto_tasks):
            task.update(cpu_update_input[index % len(cpu_update_input)])

    def pool(self) -> Pool:
        if self._pool is None or not self._captured:
            raise RuntimeError("Called NPUGraph.pool without a preceding successful capture.")
        return self._pool

    def reset(self) -> None:
        if self._leave_pool is not None:
            self._leave_pool()
        self._graph, self._pool, self._leave_pool, self._captured = None, None, None, False
        self._auto_tasks, self._frozen = [], []


@functools.cache
def _capture_stream(device: int) -> streams.Stream:
    return streams.Stream(device)


class graph:
    """Waits for the device and empties its cache, then captures the with block on a side stream."""

    def __init__(
        self,
        npu_graph: NPUGraph,
        pool: Pool | None = None,
        stream: streams.Stream | None = None,
        auto_dispatch_capture: bool = False,
        capture_error_mode: str = "global",
    ) -> None:
        npu_graph.auto_dispatch_capture = auto_dispatch_capture
        self.npu_graph = npu_graph
        self.pool = pool
        self.capture_stream = stream or _capture_stream(utils.current_device())
        self.capture_error_mode = capture_error_mode
        self._context = streams.stream(self.capture_stream)

    def __enter__(self) -> None:
        utils.synchronize()
        memory.empty_cache()
        self._context.__enter__()
        try:
            self.npu_graph.capture_begin(self.pool, self.capture_error_mode)
        except BaseException:
            self._context.__exit__()
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.npu_graph.capture_end()
        except RuntimeError:
            if error is None:  # otherwise that is the cause, and says more
                raise
        finally:
            self._context.__exit__()
