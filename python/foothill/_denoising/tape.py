"""Launches on tensors that have only a shape, priced as a run would price them."""

import collections
import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from foothill import _core
from foothill._llm.kernels import Kernel
from foothill._llm.schemes import FP4, FP8

FLOAT = "float32"
VECTOR = "vector kernels"
ITEM_BYTES = {
    "complex64": 8,
    FLOAT: 4,
    "int32": 4,
    "bfloat16": 2,
    "float16": 2,
    "int8": 1,
    FP8: 1,
    "int4": 0.5,
    FP4: 0.5,
}


class _Memory:
    """As in PyTorch, a block is free once nothing refers to it, and the next tensor of its size gets it."""

    def __init__(self) -> None:
        self.numbers = itertools.count(1)
        self.free: dict[int, list[int]] = collections.defaultdict(list)
        self.used = self.peak = 0


class _Block:
    def __init__(self, memory: _Memory, size: int) -> None:
        self._memory, self._size, self.life = memory, size, next(memory.numbers)
        self.address = memory.free[size].pop() if size and memory.free[size] else self.life
        memory.used += size
        memory.peak = max(memory.peak, memory.used)

    def __del__(self) -> None:
        self._memory.free[self._size].append(self.address)
        self._memory.used -= self._size


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    block: _Block
    run: int = 0  # of a view that is not contiguous: how many elements at a time lie in order

    @property
    def bytes(self) -> int:
        return math.ceil(math.prod(self.shape) * ITEM_BYTES[self.dtype])

    def view(self, *shape: int, run: int = 0) -> "Tensor":
        return Tensor(shape, self.dtype, self.block, run)


@dataclasses.dataclass
class Section:
    """Launches that repeat, as those of a block of a transformer do."""

    times: int = 1
    is_block: bool = False
    views: int = 0  # calls that launch nothing, and so cost only the host
    kernels: list[Kernel] = dataclasses.field(default_factory=list)
    host_seconds: list[float] = dataclasses.field(default_factory=list)  # for each of them
    weights: int = 0  # tensors
    parameters: int = 0
    weight_bytes: int = 0


class Tape:
    def __init__(self, costs: _core.CostModel, dtype: str) -> None:
        self.costs, self.dtype = costs, dtype
        self.sections = [Section()]
        self.memory = _Memory()  # of all but the weights
        self._l2 = _core.Residency()

    @contextlib.contextmanager
    def repeated(self, times: int, is_block: bool = False) -> Iterator[None]:
        self.sections.append(Section(times, is_block))
        yield
        self.sections.append(Section())

    def views(self, count: int) -> None:
        self.sections[-1].views += count

    def empty(self, *shape: int, dtype: str | None = None) -> Tensor:
        dtype = dtype or self.dtype
        return Tensor(shape, dtype, _Block(self.memory, math.ceil(math.prod(shape) * ITEM_BYTES[dtype])))

    def weight(self, *shape: int, dtype: str | None = None) -> Tensor:
        made = Tensor(shape, dtype or self.dtype, _Block(self.memory, 0))
        section = self.sections[-1]
        section.weights += 1
        section.parameters += math.prod(shape)
        section.weight_bytes += made.bytes
        return made

    def launch(
        self,
        op: str,
        inputs: Mapping[str, Tensor],
        result: Tensor,
        part: str = VECTOR,
        *,
        scores: tuple[int, int, int, float, int] | None = None,
        product: tuple[int, int, int] | None = None,
        group: tuple[int, int] | None = None,
        numbers: Mapping[str, float] | None = None,
    ) -> Tensor:
        """`scores`, `product` and `group` are what its shapes do not tell; `numbers` are its other arguments."""
        call = _core.Call(op)
        for name, each in (*inputs.items(), ("", result)):
            call.add(name, each.dtype, each.shape, each.bytes, each.run, each.block.address, each.block.life)
        for name, number in (numbers or {}).items():
            call.set(name, number)
        if scores:
            call.attend(*scores)
        if product:
            call.multiply(*product)
        if group:
            call.exchange(*group)
        price, flops, host_seconds = self._l2.price(call, self.costs)
        section, shapes = self.sections[-1], ", ".join(str(list(each.shape)) for each in inputs.values())
        section.kernels.append(Kernel(op, part, shapes, section.times, price, flops))
        section.host_seconds.append(host_seconds)
        return result

    def apply(self, name: str, *inputs: Tensor, like: Tensor | None = None, **numbers: float) -> Tensor:
        """A vector operator. Unless given, its result has the shape of its largest input and the widest dtype."""
        if like is None:
            shape = max((each.shape for each in inputs), key=math.prod)
            like = self.empty(*shape, dtype=max((each.dtype for each in inputs), key=ITEM_BYTES.__getitem__))
        named = {f"input {index}" if index else "self": each for index, each in enumerate(inputs)}
        return self.launch(name if "::" in name else f"aten::{name}", named, like, numbers=numbers)

    def cast(self, x: Tensor, dtype: str | None = None) -> Tensor:
        dtype = dtype or self.dtype
        return x if x.dtype == dtype else self.apply("copy_", x, like=self.empty(*x.shape, dtype=dtype))

    def join(self, parts: Sequence[Tensor], dim: int = 1) -> Tensor:
        shape = list(parts[0].shape)
        shape[dim] = sum(part.shape[dim] for part in parts)
        return self.apply("cat", *parts, like=self.empty(*shape, dtype=parts[0].dtype))

    def exchange(self, collective: str, x: Tensor, ranks: int, stride: int = 1) -> Tensor:
        result = self.empty(x.shape[0] * (ranks if collective == "all_gather" else 1), *x.shape[1:], dtype=x.dtype)
        return self.launch(f"hccl::{collective}", {"input": x}, result, "communication", group=(ranks, stride))

    def small_work(self, launches: int) -> None:
        """Kernels on a few numbers, such as make a timestep's sinusoid. They cost the host more than the device."""
        number = self.empty(1)
        with self.repeated(launches):
            self.apply("mul", number)
