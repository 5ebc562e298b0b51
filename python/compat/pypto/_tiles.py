"""Tile shapes and labels, which hold for the operators that follow."""

from collections.abc import Sequence
from typing import Any

from foothill._install.owners import here
from foothill._tile import builder, overrides
from foothill._tile.errors import Place, mistake
from foothill._tile.scalars import Scalar
from pypto._ops.arguments import known

__all__ = [
    "get_cube_tile_shapes",
    "get_vec_tile_shapes",
    "set_cube_tile_shapes",
    "set_matrix_size",
    "set_semantic_label",
    "set_vec_tile_shapes",
]

_MOST_TILE_AXES = 5
_LARGEST_TILE = 2**31 - 1
_FORMS = {"set_vec_tile_shapes": "(32, 128)", "set_cube_tile_shapes": "([mL0, mL1], [kL0, kL1], [nL0, nL1])"}


def _set(**changes: Any) -> None:
    scope = builder.scope()
    scope.setting = scope.setting._replace(**changes)


def _tile_sizes(function: str, sizes: Any, counts: range) -> list[int]:
    if not isinstance(sizes, (list, tuple)) or len(sizes) not in counts:
        wanted = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        raise mistake(ValueError, f"[{function}] expected {wanted} sizes, as in {_FORMS[function]}, but got {sizes!r}")
    if any(isinstance(size, (list, tuple)) for size in sizes):
        raise mistake(TypeError, f"[{function}] expected ints, as in {_FORMS[function]}, but got {sizes!r}")
    found = [known(function, "a tile's size", size) for size in sizes]
    if not 1 <= min(found) <= max(found) <= _LARGEST_TILE:
        raise mistake(ValueError, f"[{function}] a tile's sizes must be positive ints of 32 bits, but are {found}")
    return found


def set_vector(place: Place, *shapes: int) -> None:
    sizes = _tile_sizes("set_vec_tile_shapes", shapes, range(1, _MOST_TILE_AXES + 1))
    _set(vector=tuple(overrides.chosen(overrides.VECTOR, sizes, place)), vector_place=place)


def set_cube(place: Place, m: Sequence[int], k: Sequence[int], n: Sequence[int], enable_split_k: bool = False) -> None:
    rows, columns = (_tile_sizes("set_cube_tile_shapes", sizes, range(2, 3)) for sizes in (m, n))
    given = rows, _tile_sizes("set_cube_tile_shapes", k, range(2, 4)), columns, bool(enable_split_k)
    (m0, m1), depth, (n0, n1), splits_k = overrides.chosen(overrides.CUBE, given, place)
    _set(cube=builder.CubeTile(m0, m1, depth[0], depth[1], depth[-1], n0, n1, splits_k), cube_place=place)


def set_again(earlier: builder.Setting) -> None:
    """Its tiles and label, as the lines that set them would now."""
    _set(vector=(), cube=None, label=earlier.label)
    if earlier.vector:
        set_vector(earlier.vector_place, *earlier.vector)
    if tile := earlier.cube:
        depth = [tile.k0, tile.k1_left, *[tile.k1_right] * (tile.k1_right != tile.k1_left)]
        set_cube(earlier.cube_place, [tile.m0, tile.m1], depth, [tile.n0, tile.n1], tile.splits_k)


def set_vec_tile_shapes(*shapes: int) -> None:
    set_vector(here(), *shapes)


def get_vec_tile_shapes() -> list[int]:
    return list(builder.scope().setting.vector)


def set_cube_tile_shapes(m: Sequence[int], k: Sequence[int], n: Sequence[int], enable_split_k: bool = False) -> None:
    set_cube(here(), m, k, n, enable_split_k)


def get_cube_tile_shapes() -> tuple[list[int], list[int], list[int], bool]:
    tile = builder.scope().setting.cube or builder.CubeTile()
    return [tile.m0, tile.m1], [tile.k0, tile.k1_left, tile.k1_right], [tile.n0, tile.n1], tile.splits_k


def set_semantic_label(label: str) -> None:
    _set(label=str(label))


def set_matrix_size(size: Sequence[int]) -> None:
    """The true [m, k, n] of padded NZ operands. Here no operand is padded."""
    for each in size:
        if not isinstance(each, (int, Scalar)):
            raise mistake(TypeError, f"[set_matrix_size] takes [m, k, n], but got {size!r}")
