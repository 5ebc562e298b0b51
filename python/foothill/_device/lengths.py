"""Attention takes its lengths as lists on the host, and a graph keeps those of its capture."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from foothill._device import backend

# A call of an operator, with its name, the function that makes it, and its arguments.
Handler = Callable[[str, Callable[..., Any], Sequence[Any], dict[str, Any]], Any]

_OPERATORS = (
    "npu_fused_infer_attention_score",
    "npu_fused_infer_attention_score_v2",
    "npu_incre_flash_attention",
    "npu_prompt_flash_attention",
    "npu_fusion_attention",
)


@contextlib.contextmanager
def intercepted(handler: Handler) -> Iterator[None]:
    """Calls on a capturing stream go to the handler. A mode would get copies of the lists, and upset torch.compile."""

    def call(name: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        is_real = args and type(args[0]) in (torch.Tensor, torch.nn.Parameter) and args[0].device.type == "npu"
        if (is_real or not args) and backend.capturing():
            return handler(name, original, args, kwargs)
        return original(*args, **kwargs)

    packets = {name: getattr(torch.ops.npu, name) for name in _OPERATORS}
    entries = [
        (name, own) for name, op in packets.items() for own in (op, *(getattr(op, each) for each in op.overloads()))
    ]
    with contextlib.ExitStack() as stack:
        for name, entry in entries:
            stack.callback(setattr, entry, "_op", entry._op)
            entry._op = functools.partial(call, name, entry._op)
        yield


@dataclasses.dataclass(frozen=True)
class Frozen:
    """The lists of one captured call."""

    op: str
    site: int
    lists: Mapping[str, tuple[Sequence[int], list[int]]]  # by argument: the program's own, and what it held then

    @staticmethod
    def of(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Frozen | None":
        names = [argument.name for argument in getattr(torch.ops.npu, op).default._schema.arguments]
        lists = {
            name: (value, list(value))
            for name, value in (dict(zip(names, args, strict=False)) | dict(kwargs)).items()
            if name.startswith("actual_seq") and isinstance(value, list | tuple) and value
        }
        return Frozen(f"npu::{op}", backend.site(), lists) if lists else None

    def check(self) -> None:
        """At a replay."""
        changed = [name for name, (own, captured) in self.lists.items() if list(own) != captured]
        if changed:
            backend.note_replayed("stale-lengths", self.op, f"{changed[0]} has changed since the capture", self.site)
        else:
            backend.note_replayed("frozen-lengths", self.op, "", self.site)
