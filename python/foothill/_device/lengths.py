"""Attention takes its lengths on the host, as lists or tensors, and a graph keeps those of its capture."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from foothill._device import backend

# A call of an operator, with its packet, the function that makes it, and its arguments.
Handler = Callable[[Any, Callable[..., Any], Sequence[Any], dict[str, Any]], Any]


def are_lengths(argument: str) -> bool:
    return argument.startswith("actual_seq") or argument in ("context_lens", "seq_len", "seqlen", "qseqlen")


def by_name(packet: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The overloads of these operators begin alike."""
    schema = max(packet._schemas.values(), key=lambda own: len(own.arguments))
    return {argument.name: value for argument, value in zip(schema.arguments, args, strict=False)} | dict(kwargs)


def _is_real(value: Any) -> bool:
    return type(value) in (torch.Tensor, torch.nn.Parameter) and value.device.type == "npu"


@contextlib.contextmanager
def intercepted(packets: Iterable[Any], handler: Handler) -> Iterator[None]:
    """Calls on a capturing stream go to the handler. A mode would get copies of the lists, and upset torch.compile."""

    def call(packet: Any, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if any(map(_is_real, (*args, *kwargs.values()))) and backend.capturing():
            return handler(packet, original, args, kwargs)
        return original(*args, **kwargs)

    with contextlib.ExitStack() as stack:
        for packet in packets:
            for entry in (packet, *(getattr(packet, each) for each in packet.overloads())):
                stack.callback(setattr, entry, "_op", entry._op)
                entry._op = functools.partial(call, packet, entry._op)
        yield


def _on_host(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return value.flatten().tolist() if value.is_cpu else []
    return list(value) if isinstance(value, list | tuple) else []


@dataclasses.dataclass(frozen=True)
class Frozen:
    """The lengths of one captured call."""

    op: str
    site: int
    lengths: Mapping[str, tuple[Any, list[int]]]  # by argument: the program's own, and what it held then

    @staticmethod
    def of(packet: Any, given: Mapping[str, Any]) -> "Frozen | None":
        found = {name: (own, held) for name, own in given.items() if are_lengths(name) and (held := _on_host(own))}
        return Frozen(packet._qualified_op_name, backend.site(), found) if found else None

    def check(self) -> None:
        """At a replay."""
        changed = [name for name, (own, captured) in self.lengths.items() if _on_host(own) != captured]
        if changed:
            backend.note_replayed("stale-lengths", self.op, f"{changed[0]} has changed since the capture", self.site)
        else:
            backend.note_replayed("frozen-lengths", self.op, "", self.site)
