"""Run-time integers, kept as polynomials so that `(i + 1) * n - i * n` is known to be `n`."""

from __future__ import annotations

import itertools
import numbers
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from foothill._tile.errors import mistake

# A larger product is left as it is.
_MOST_TERMS = 16

_serials = itertools.count()


class Atom:
    """A variable, a named size, or an operation that is no polynomial."""

    def __init__(
        self, form: str, name: str = "", operands: tuple[Scalar, ...] = (), variable: int = -1, owner: object = None
    ) -> None:
        self.form = form
        self.name = name
        self.operands = operands  # of a load, its index
        self.variable = variable
        self.owner = owner  # the builder that has the variable
        self.serial = next(_serials)
        own = () if form in _FOLDS else (self,)
        self.sources: frozenset[Atom] = frozenset(own).union(*(operand.sources for operand in operands))

    def describe(self, depth: int) -> str:
        if self.form not in _FOLDS:
            return self.name
        left, right = (operand.describe(depth - 1) for operand in self.operands)
        return f"{self.form}({left}, {right})" if self.form in ("min", "max") else f"(({left}) {self.form} ({right}))"


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_FOLDS: dict[str, Callable[[int, int], int]] = {
    "*": lambda a, b: a * b,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "min": min,
    "max": max,
    "<": lambda a, b: int(a < b),
    "==": lambda a, b: int(a == b),
}
_atoms: weakref.WeakValueDictionary[object, Atom] = weakref.WeakValueDictionary()

Terms = dict[tuple[Atom, ...], int]


def _binary(
    method: Callable[[Scalar, Scalar], Scalar], reflected: bool = False, real: Callable[..., float] | None = None
) -> Callable[[Scalar, Any], Scalar]:
    def apply(self: Scalar, other: Any) -> Any:
        if isinstance(other, float):
            if real and self.is_concrete():
                return real(float(self), other)
            raise mistake(TypeError, f"`{self}` is a run-time integer, and cannot be combined with the float {other}")
        if not is_integer(other):
            return NotImplemented
        return method(scalar(other), self) if reflected else method(self, scalar(other))

    return apply


class Scalar:
    """An integer that may be known only when the kernel runs."""

    __slots__ = ("terms",)
    terms: Terms

    # Decides a run-time condition that plain Python asks about. The builder sets it.
    decide: Callable[[Scalar], bool]

    def __init__(self, value: Scalar | int | str = 0, known: int | None = None) -> None:
        if known is None and isinstance(value, str):
            self.terms = {(_atoms.setdefault(value, Atom("named", value)),): 1}
        else:
            self.terms = scalar(value if known is None else known).terms

    @property
    def key(self) -> object:
        return frozenset(self.terms.items())

    @property
    def sources(self) -> frozenset[Atom]:
        return frozenset().union(*(atom.sources for atoms in self.terms for atom in atoms))

    @property
    def atom(self) -> Atom | None:
        """If it is one, and nothing more."""
        atoms, factor = next(iter(self.terms.items()), ((), 0))
        return atoms[0] if len(self.terms) == len(atoms) == factor == 1 else None

    def is_concrete(self) -> bool:
        return not any(self.terms)

    def is_symbol(self) -> bool:
        return self.atom is not None and self.atom.form not in _FOLDS

    def is_expression(self) -> bool:
        return not self.is_concrete() and not self.is_symbol()

    is_immediate = is_concrete

    def concrete(self) -> int:
        if not self.is_concrete():
            self.refuse("a size, a list index or a range() bound")
        return self.terms.get((), 0)

    def refuse(self, use: str) -> NoReturn:
        raise mistake(
            TypeError,
            f"`{self}` is known only at run time, so it cannot be {use}. Loop over it with pypto.loop, "
            "and take a view of a fixed size with this value in its valid_shape",
        )

    def simplify(self) -> Scalar:
        return self

    def as_variable(self) -> Scalar:
        return self

    def describe(self, depth: int) -> str:
        if depth == 0:
            return "..."
        parts = [
            "*".join([str(factor)] * (factor != 1 or not atoms) + [atom.describe(depth) for atom in atoms])
            for atoms, factor in sorted(self.terms.items(), key=lambda term: not term[0])
        ]
        return " + ".join(parts).replace("+ -1*", "- ").replace("+ -", "- ") or "0"

    def __repr__(self) -> str:
        return self.describe(4)

    def __hash__(self) -> int:
        return hash(self.concrete() if self.is_concrete() else self.key)

    def __bool__(self) -> bool:
        return self.concrete() != 0 if self.is_concrete() else Scalar.decide(self)

    def __float__(self) -> float:
        return float(self.concrete())

    __int__ = __index__ = concrete

    def _add(self, other: Scalar) -> Scalar:
        terms = dict(self.terms)
        for atoms, factor in other.terms.items():
            terms[atoms] = terms.get(atoms, 0) + factor
        return _of(terms)

    def _subtract(self, other: Scalar) -> Scalar:
        return self._add(-other)

    def _multiply(self, other: Scalar) -> Scalar:
        if len(self.terms) * len(other.terms) > max(_MOST_TERMS, len(self.terms), len(other.terms)):
            return _apply("*", self, other)
        terms: Terms = {}
        for (left, a), (right, b) in itertools.product(self.terms.items(), other.terms.items()):
            atoms = tuple(sorted(left + right, key=lambda atom: atom.serial))
            terms[atoms] = terms.get(atoms, 0) + a * b
        return _of(terms)

    def _is_multiple_of(self, other: Scalar) -> bool:
        if not other.terms:
            raise mistake(ValueError, f"`{self}` is divided by zero")
        return other.is_concrete() and all(factor % other.concrete() == 0 for factor in self.terms.values())

    def _divide(self, other: Scalar) -> Scalar:
        if self._is_multiple_of(other):
            return _of({atoms: factor // other.concrete() for atoms, factor in self.terms.items()})
        return _apply("/", self, other)

    def _modulo(self, other: Scalar) -> Scalar:
        return scalar(0) if self._is_multiple_of(other) else _apply("%", self, other)

    def _compare(self, form: str, other: Scalar) -> Scalar:
        gap = self._subtract(other)
        return _apply(form, gap, scalar(0)) if gap.is_concrete() else _apply(form, self, other)

    def _less(self, other: Scalar) -> Scalar:
        return self._compare("<", other)

    def _at_most(self, other: Scalar) -> Scalar:
        return self._compare("<", other + 1)

    def _equal(self, other: Scalar) -> Scalar:
        return self._compare("==", other)

    def min(self, other: Scalar | int) -> Scalar:
        return _choose("min", self, scalar(other))

    def max(self, other: Scalar | int) -> Scalar:
        return _choose("max", self, scalar(other))

    def __neg__(self) -> Scalar:
        return _of({atoms: -factor for atoms, factor in self.terms.items()})

    def __pos__(self) -> Scalar:
        return self

    def __abs__(self) -> Scalar:
        return self.max(-self)

    def __invert__(self) -> Scalar:
        return self._equal(scalar(0))

    def __pow__(self, exponent: float) -> Any:
        return self.concrete() ** exponent

    __add__ = __radd__ = _binary(_add, real=float.__add__)
    __mul__ = __rmul__ = _binary(_multiply, real=float.__mul__)
    __sub__, __rsub__ = _binary(_subtract, real=float.__sub__), _binary(_subtract, True, float.__rsub__)
    __floordiv__, __rfloordiv__ = _binary(_divide), _binary(_divide, True)
    __truediv__, __rtruediv__ = _binary(_divide, real=float.__truediv__), _binary(_divide, True, float.__rtruediv__)
    __mod__, __rmod__ = _binary(_modulo), _binary(_modulo, True)
    __lt__, __gt__ = _binary(_less), _binary(_less, True)
    __le__, __ge__ = _binary(_at_most), _binary(_at_most, True)
    __eq__ = _binary(_equal)  # type: ignore[assignment]
    __ne__ = _binary(lambda a, b: ~a._equal(b))  # type: ignore[assignment]
    __and__ = __rand__ = _binary(lambda a, b: ~(~a).max(~b))
    __or__ = __ror__ = _binary(lambda a, b: ~(~a).min(~b))


def _of(terms: Terms) -> Scalar:
    made = object.__new__(Scalar)
    made.terms = {atoms: factor for atoms, factor in terms.items() if factor}
    return made


def _apply(form: str, left: Scalar, right: Scalar) -> Scalar:
    if left.is_concrete() and right.is_concrete():
        return scalar(_FOLDS[form](left.concrete(), right.concrete()))
    return of_atom(_atoms.setdefault((form, left.key, right.key), Atom(form, operands=(left, right))))


def _choose(form: str, left: Scalar, right: Scalar) -> Scalar:
    gap = left - right
    return right + _FOLDS[form](gap.concrete(), 0) if gap.is_concrete() else _apply(form, left, right)


def of_atom(atom: Atom) -> Scalar:
    return _of({(atom,): 1})


def is_integer(value: object) -> bool:
    return isinstance(value, (int, Scalar, numbers.Integral))


def is_symbolic(value: object) -> bool:
    return isinstance(value, Scalar) and not value.is_concrete()


def scalar(value: Any) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if not is_integer(value):
        remedy = "; divide with // or pypto.ceildiv" if isinstance(value, float) else ""
        raise mistake(TypeError, f"expected an integer, but got {value!r}{remedy}")
    return _of({(): int(value)})


def plain(value: Scalar | int) -> Scalar | int:
    """An int, if it is known."""
    return value if is_symbolic(value) else scalar(value).concrete()
