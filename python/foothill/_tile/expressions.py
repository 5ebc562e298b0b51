"""Lowers run-time integers to a program's expressions, each only once."""

import functools

from foothill import _tile_core
from foothill._tile.errors import Place, mistake, warn
from foothill._tile.scalars import Atom, Scalar, scalar
from foothill._tile.values import Size


class Expressions:
    def __init__(self, program: _tile_core.Program, owner: object) -> None:
        self.named: dict[Atom, Scalar] = {}  # the parameters' named axes
        self._program, self._owner = program, owner
        self._made: dict[object, int] = {}
        self._valueless: set[Atom] = set()

    def _node(self, form: str, left: int, right: int = 0) -> int:
        if (key := (form, left, right)) not in self._made:
            if not -(2**63) <= left < 2**63:
                raise mistake(ValueError, f"{left} does not fit a run-time integer of 64 bits")
            self._made[key] = self._program.expression(form, left, right)
        return self._made[key]

    def _lower_atom(self, atom: Atom) -> int:
        if atom not in self._made:
            if atom.form == "named":
                self._valueless |= {atom} - self.named.keys()
                self._made[atom] = self.lower(self.named.get(atom, 0))
            elif atom.owner is self._owner:
                self._made[atom] = self._node("variable", atom.variable)
            elif atom.owner is None:
                self._made[atom] = self._node(atom.form, *map(self.lower, atom.operands))
            else:
                raise mistake(NameError, f"`{atom.name}` has no value here: it belongs to another kernel")
        return self._made[atom]

    def lower(self, value: Size) -> int:
        if type(value) is int:
            return self._node("constant", value)
        terms = [
            functools.reduce(
                functools.partial(self._node, "*"),
                [
                    *map(self._lower_atom, atoms),
                    *([self._node("constant", factor)] if factor != 1 or not atoms else []),
                ],
            )
            for atoms, factor in scalar(value).terms.items()
        ]
        return functools.reduce(functools.partial(self._node, "+"), terms) if terms else self._node("constant", 0)

    def warn_if_valueless(self, value: Size, place: Place) -> None:
        """For a lowered value on which the results depend."""
        for atom in self._valueless and self._valueless & scalar(value).sources:
            self._valueless.remove(atom)
            problem = f"`{atom.name}` is no axis of this kernel's parameters, so it has no value, and counts as 0"
            warn("tile-undefined-data", f"{problem}; give it one, as in SymbolicScalar({atom.name!r}, 0)", place)
