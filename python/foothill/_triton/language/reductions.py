"""Reductions, scans and products."""

from collections.abc import Callable, Sequence
from typing import Any

import triton.language as tl

from foothill import _triton_core
from foothill._triton.language import maths, tensors
from foothill._triton.language.builder import current
from foothill._triton.language.table import BUILTINS, axis_of, builtin
from foothill._triton.language.tensors import Shape, Tensor, ids, made, reshaped, tensor

Combiner = Callable[..., Any]


def _along(
    op: str, values: Sequence[Tensor], dtypes: Sequence[Any], axis: int | None, keep_dims: bool, **details: Any
) -> list[Tensor]:
    whole = values[0].shape
    if any(value.shape != whole for value in values):
        raise ValueError(f"all that is reduced together must have one shape, unlike {', '.join(map(str, values))}")
    tensors.vet(values[0].dtype)
    if axis is None:
        values = [reshaped(value, [value.numel]) for value in values]
    own = values[0].shape
    number = 0 if axis is None else axis_of(axis, len(own))
    shape: Shape = own if op == "scan" else own[:number] + own[number + 1 :]
    results = [Tensor.new(dtype, shape) for dtype in dtypes]
    current().emit(op, ids(*values), ids(*results), axis=number, **details)
    kept = [1 if axis is None or at == number else size for at, size in enumerate(whole)]
    return [reshaped(result, kept) for result in results] if keep_dims else results


def _widened(value: Tensor, dtype: Any = None, halves: bool = False) -> Tensor:
    own = value.dtype
    is_narrow = own.is_bf16() or own.is_fp8() or (halves and own.is_fp16())
    return tensor(value, dtype or (tl.float32 if is_narrow else None))


def _reduced(combine: str, value: Tensor, axis: int | None, keep_dims: bool) -> Tensor:
    return _along("reduce", [value], [value.dtype], axis, keep_dims, combine=combine)[0]


def _counted(value: Tensor, dtype: Any) -> Tensor:
    return _widened(value, dtype or (tl.int32 if value.dtype.is_bool() else None))


@builtin()
def sum_(input: Tensor, axis: int | None = None, keep_dims: bool = False, dtype: Any = None) -> Tensor:
    return _reduced("add", _counted(input, dtype), axis, keep_dims)


def _bitwise(combine: str) -> Callable[..., Tensor]:
    def reduce_bits(input: Tensor, axis: int | None = None, keep_dims: bool = False) -> Tensor:
        if not input.dtype.is_int():
            raise TypeError(f"a bitwise reduction takes integers, not {input.dtype}")
        return _reduced(combine, input, axis, keep_dims)

    return reduce_bits


def _extreme(combine: str) -> tuple[Callable[..., Any], Callable[..., Tensor]]:
    def find(
        input: Tensor,
        axis: int | None = None,
        return_indices: bool = False,
        return_indices_tie_break_left: bool = True,
        keep_dims: bool = False,
        propagate_nan: Any = False,
    ) -> Any:
        value = _widened(input, halves=not return_indices)
        if not return_indices:
            return _reduced(combine, value, axis, keep_dims)
        takes_last = not return_indices_tie_break_left
        return tuple(
            _along(
                "arg_reduce", [value], [value.dtype, tl.int32], axis, keep_dims, combine=combine, is_reversed=takes_last
            )
        )

    def find_place(input: Tensor, axis: int | None, tie_break_left: bool = True, keep_dims: bool = False) -> Tensor:
        place: Tensor = find(input, axis, True, tie_break_left, keep_dims)[1]
        return place

    return find, find_place


BUILTINS.update(xor_sum=_bitwise("bit_xor"), reduce_or=_bitwise("bit_or"))
BUILTINS["max"], BUILTINS["argmax"] = _extreme("maximum")
BUILTINS["min"], BUILTINS["argmin"] = _extreme("minimum")


@builtin()
def cumsum(input: Tensor, axis: int = 0, reverse: bool = False, dtype: Any = None) -> Tensor:
    value = _counted(input, dtype)
    return _along("scan", [value], [value.dtype], axis, False, combine="add", is_reversed=bool(reverse))[0]


@builtin()
def cumprod(input: Tensor, axis: int = 0, reverse: bool = False) -> Tensor:
    value = _widened(input)
    return _along("scan", [value], [value.dtype], axis, False, combine="multiply", is_reversed=bool(reverse))[0]


@builtin()
def softmax(x: Tensor, dim: int | None = None, keep_dims: bool = False, ieee_rounding: bool = False) -> Tensor:
    axis = 0 if dim is None or isinstance(dim, bool) else dim  # 3.2 has ieee_rounding in that place
    wide = tensor(x, tl.float32)
    weights = BUILTINS["exp"](wide - _reduced("maximum", wide, axis, True))
    return tensor(maths.fdiv(weights, sum_(weights, axis, True)), x.dtype)


def _combined(op: str, input: Any, axis: int | None, combine_fn: Combiner, keep_dims: bool, reverse: bool) -> Any:
    values = list(input) if isinstance(input, list | tuple) else [input]
    dtypes = [value.dtype for value in values]
    instructions: list[_triton_core.Instruction] = []
    with current().into(instructions):
        arguments = [Tensor.new(dtype) for dtype in dtypes * 2]
        returned = combine_fn(*arguments)
        yields = [tensor(each) for each in (returned if isinstance(returned, tuple) else [returned])]
        if len(yields) != len(values) or any(each.shape for each in yields):
            raise TypeError(f"the combining function must return {len(values)} scalars")
        yields = [tensor(each, dtype) for each, dtype in zip(yields, dtypes, strict=True)]
    block = _triton_core.Block(instructions, ids(*arguments), ids(*yields))
    results = _along(op, values, dtypes, axis, keep_dims, blocks=[block], is_reversed=bool(reverse))
    return tuple(results) if isinstance(input, list | tuple) else results[0]


@builtin()
def reduce(input: Any, axis: int | None, combine_fn: Combiner, keep_dims: bool = False) -> Any:
    return _combined("reduce", input, axis, combine_fn, keep_dims, False)


@builtin()
def associative_scan(input: Any, axis: int, combine_fn: Combiner, reverse: bool = False) -> Any:
    return _combined("scan", input, axis, combine_fn, False, reverse)


def _vet_precision(dtype: Any, input_precision: str | None, allow_tf32: bool | None) -> None:
    builder = current()
    if allow_tf32 or (input_precision or "").startswith("tf32"):
        builder.refusals[builder.place] = "the cube has no tf32; drop it, or write input_precision='hf32'"
    elif input_precision not in (None, "ieee", "hf32"):
        raise ValueError(f"input_precision must be 'ieee' or 'hf32', not {input_precision!r}")
    elif input_precision == "hf32" and not dtype.is_fp32():
        builder.doubts[builder.place] = (
            f"Triton-Ascend 3.2.0 takes input_precision='hf32' for fp32, and not for {dtype}"
        )


@builtin()
def dot(
    input: Tensor,
    other: Tensor,
    acc: Tensor | None = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: Any = tl.float32,
) -> Tensor:
    left, right = (
        tensor(side, tl.float16 if side.dtype.is_fp8() else tl.int8 if side.dtype.is_bool() else None)
        for side in (input, other)
    )
    if left.dtype != right.dtype:
        raise TypeError(f"Both operands must be same dtype. Got {left.dtype} and {right.dtype}")
    if left.dtype not in (tl.int8, tl.float16, tl.bfloat16, tl.float32):
        raise TypeError(f"the cube multiplies fp16, bf16, fp32 and int8, and not {left.dtype}")
    if len(left.shape) not in (2, 3) or (*left.shape[:-2], left.shape[-1]) != right.shape[:-1]:
        raise ValueError(f"cannot multiply {left} by {right}")
    if out_dtype.is_bf16():
        raise ValueError("out_dtype=bfloat16 is unsupported; cast the result")
    _vet_precision(left.dtype, input_precision, allow_tf32)
    is_half = left.dtype.is_fp16() and (out_dtype if acc is None else acc.dtype).is_fp16()
    dtype = tl.int32 if left.dtype.is_int() else tl.float16 if is_half else tl.float32
    shape = (*left.shape[:-1], right.shape[-1])
    if acc is not None and (acc.dtype != dtype or acc.shape != shape):
        raise TypeError(f"the accumulator must be {dtype}{list(shape)}, not {acc}")
    return made("dot", [left, right, acc], dtype, shape, is_clamped=input_precision == "hf32" and left.dtype.is_fp32())
