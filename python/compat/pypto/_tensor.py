"""pypto.Tensor: an annotation, a placeholder of a traced function, or a value inside a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from foothill._tile import builder
from foothill._tile.errors import mistake
from foothill._tile.scalars import Scalar, is_integer, is_symbolic, plain, scalar
from foothill._tile.values import DYNAMIC, Size, Value
from pypto._types import CachePolicy, DataType, StatusType, TileOpFormat
from pypto._unsupported import instead_of

# The operators are written in terms of tensors, so it is pypto._ops that fills these in.
OPERATORS: dict[str, Callable[..., Any]] = {}
METHODS: set[str] = set()


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def apply(self: Tensor, other: Any) -> Any:
        return OPERATORS[name](*((other, self) if reflected else (self, other)))

    return apply


class Tensor(Value):
    declared: Sequence[Any] | None = None  # the shape, as it was given
    given_format: TileOpFormat | None = None
    behind: tuple[Tensor, Sequence[Size]] | None = None  # what it is a view of, and at which offsets
    data: Any = None  # a torch tensor, after from_torch

    def __init__(
        self,
        shape: Sequence[Any] | None = None,
        dtype: DataType | None = None,
        name: str = "",
        format: TileOpFormat | None = None,
        data_ptr: int | None = None,
        device: object = None,
        ori_shape: Sequence[int] | None = None,
    ) -> None:
        axes = [] if shape is None else shape
        if not isinstance(axes, (list, tuple)) or not all(
            is_integer(axis) or isinstance(axis, StatusType) or (axis is ... and at == len(axes))
            for at, axis in enumerate(axes, 1)
        ):
            raise mistake(TypeError, f"a shape lists ints, DYNAMIC and STATIC, and may end in `...`; got {shape!r}")
        if not isinstance(dtype, (DataType, type(None))):
            raise mistake(TypeError, f"the dtype must be one such as pypto.DT_FP32, but is {dtype!r}")
        self.declared, self.given_dtype, self.given_format = list(axes), dtype, format
        self.data_ptr, self.device, self.ori_shape = data_ptr, device, ori_shape
        self.item, self.title, self.nz = (dtype or DataType.DT_FP32).name, name, format is TileOpFormat.TILEOP_NZ
        self.static = [int(axis) if is_integer(axis) and not is_symbolic(axis) else DYNAMIC for axis in axes]
        if (current := builder.active()) and all(is_integer(axis) for axis in axes):
            current.declare(self, [plain(axis) for axis in axes] or [1])

    def __class_getitem__(cls, items: Any) -> Tensor:
        keywords: dict[str, Any] = {"dtype": DataType.DT_FP32}
        roles = {list: "shape", tuple: "shape", DataType: "dtype", TileOpFormat: "format", str: "name"}
        for item in items if isinstance(items, tuple) else (items,):
            if isinstance(item, dict):
                keywords |= item
            elif role := next((name for kind, name in roles.items() if isinstance(item, kind)), None):
                keywords[role] = item
            elif item is not ... and item is not None:
                raise mistake(TypeError, f"Tensor[...] takes a shape, a dtype, a format and a name, but not {item!r}")
        return cls(**keywords)

    @property
    def shape(self) -> list[Any]:
        if self.owner is not None and self.owner is builder.active():
            return builder.current().sizes_of(self)
        return list(self.static if self.declared is None else self.declared)

    @property
    def valid_shape(self) -> list[Scalar]:
        if self.owner is None or self.owner is not builder.active() or (self.pinned and self.view_of):
            return [scalar(size) for size in self.shape]
        return [builder.current().extent(self, axis, "valid_shape") for axis in range(self.dim)]

    @property
    def dtype(self) -> DataType:
        return DataType[self.item]

    @property
    def dim(self) -> int:
        return len(self.static)

    @property
    def format(self) -> TileOpFormat:
        return TileOpFormat.TILEOP_NZ if self.nz else TileOpFormat.TILEOP_ND

    @property
    def name(self) -> str:
        return self.title

    @name.setter
    def name(self, name: str) -> None:
        self.title = name

    @property
    def id(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return f"Tensor({f'{self.title}: ' if self.title else ''}{self.describe()})"

    def is_empty(self) -> bool:
        return not self.static

    def set_cache_policy(self, policy: CachePolicy, value: bool) -> None:
        """A hint, which changes no value. The predicted schedule does not follow it."""
        self._policies = {**vars(self).get("_policies", {}), CachePolicy(policy): bool(value)}

    def get_cache_policy(self, policy: CachePolicy) -> bool:
        return bool(vars(self).get("_policies", {}).get(policy))

    def base(self) -> Tensor:
        """The vendor's extension module has tensors of its own. Here there is only one kind."""
        return self

    from_base = staticmethod(base)

    def move(self, other: Tensor) -> None:
        OPERATORS["move"](self, other)

    def assemble(self, input: Tensor, offsets: Sequence[Size]) -> None:
        OPERATORS["assemble"](input, offsets, self)

    def fill_(self, other: float) -> Tensor:
        self.move(OPERATORS["full"](self.shape, other, self.dtype))
        return self

    def tril_(self, diagonal: Size = 0) -> Tensor:
        self.move(self.tril(diagonal))
        return self

    def triu_(self, diagonal: Size = 0) -> Tensor:
        self.move(self.triu(diagonal))
        return self

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return functools.partial(OPERATORS[name], self)
        remedy = "" if name.startswith("_") else instead_of(name, METHODS)
        raise AttributeError(f"a pypto tensor has no .{name}{remedy}")

    def __getitem__(self, key: Any) -> Any:
        entries = key if isinstance(key, tuple) else (key,)
        is_whole = all(isinstance(each, slice) and each.start is each.stop is each.step is None for each in entries)
        return self if is_whole and len(entries) <= self.dim else OPERATORS["read"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        OPERATORS["write"](self, key, value)

    def __iter__(self) -> NoReturn:
        raise mistake(TypeError, "a tensor cannot be iterated or unpacked; index it in a pypto.loop")

    def __bool__(self) -> bool:
        """True, as in `if bias:`."""
        if self.dtype is DataType.DT_BOOL and self.declared is None and not self.pinned:
            raise mistake(TypeError, "a tensor of comparisons is no condition; choose elements with pypto.where")
        return True

    def __pos__(self) -> Tensor:
        return self

    def __neg__(self) -> Any:
        return OPERATORS["neg"](self)

    def __abs__(self) -> Any:
        return OPERATORS["abs"](self)

    def __invert__(self) -> Any:
        return OPERATORS["bitwise_not"](self)

    def __rtruediv__(self, other: Any) -> Any:
        return OPERATORS["mul"](OPERATORS["reciprocal"](self), other)

    def __matmul__(self, other: Tensor) -> Any:
        return OPERATORS["matmul"](self, other, DataType.DT_INT32 if self.dtype is DataType.DT_INT8 else self.dtype)

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __truediv__ = _operator("div")
    __floordiv__, __rfloordiv__ = _operator("floor_div"), _operator("floor_div", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __and__, __or__, __xor__ = _operator("bitwise_and"), _operator("bitwise_or"), _operator("bitwise_xor")
    __lshift__, __rshift__ = _operator("bitwise_left_shift"), _operator("bitwise_right_shift")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None else OPERATORS["eq"](self, other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None else OPERATORS["ne"](self, other)

    __hash__ = Value.__hash__
