"""Python functions that run in a stream's order, and so at each replay of a graph that captured them."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from foothill._device import backend, machine
from torch_npu.npu import streams

__all__ = ["_launch_host_func", "_subscribe_report", "_unsubscribe_report"]

_numbers = itertools.count()
_calls: dict[int, Callable[[], object]] = {}


def _run(token: torch.Tensor, number: int, is_kept: bool) -> None:
    (_calls[number] if is_kept else _calls.pop(number))()


machine.declare_namespace("npu_runtime")
_library = torch.library.Library("npu_runtime", "DEF")
_library.define("host_call(Tensor(a!) token, int number, bool is_kept) -> ()")
_library.impl("host_call", _run, "CPU")
_library.impl("host_call", lambda *_: None, "Meta")


def call_in_order(call: Callable[[], object]) -> None:
    _calls[number := next(_numbers)] = call
    torch.ops.npu_runtime.host_call(torch.empty(1, device="npu"), number, backend.capturing())


def _launch_host_func(op_stream: torch.Stream, fn: Callable[[Any], object], user_data: object) -> None:
    with streams.stream(op_stream):
        call_in_order(lambda: fn(user_data))


def _subscribe_report(op_stream: torch.Stream) -> None:
    """The vendor starts a thread for a stream's host functions. Here they need none."""


_unsubscribe_report = _subscribe_report
