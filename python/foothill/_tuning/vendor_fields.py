"""The vendor optimizer's target fields: the values that each can take, and those that follow from other fields."""

import graphlib
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import pydantic

from foothill._io.errors import InputError
from foothill._io.tables import key

Number = Annotated[float, pydantic.Field(ge=-1e12, le=1e12)]
Scalar = bool | int | Number | str

_GRID = 41  # points of a field that is continuous
_MOST_PAIRS = 1 << 16
_PRODUCTS = {"factories": 1, "times": 1, "ternary_factories": 2, "ternary_times": 2}  # with how many sources


class Table(pydantic.BaseModel, coerce_numbers_to_str=True, extra="allow"):
    """Of the vendor's file. Keys, and the names of types, may be in any letter case."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _in_lower_case(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key.lower(): str(value).lower() if key.lower() == "dtype" else value for key, value in data.items()}


class Product(Table):
    target_name: str | None = None
    target_names: list[str] = []
    product: Number = 1
    dtype: Literal["int", "float"] = "int"
    min_value: Number = 1
    max_value: Number = 1e12
    priority: str | list[str] = []
    priority_policy: Literal["fixed", "balanced"] = "balanced"


class Field(Table):
    name: Annotated[str, pydantic.Field(pattern=r"^[^=\x00]+$")]
    config_position: str = "env"
    min: Number = 0
    max: Number = 0
    dtype: Literal[
        "int",
        "float",
        "bool",
        "str",
        "enum",
        "range",
        "ratio",
        "share",
        "factories",
        "times",
        "ternary_factories",
        "ternary_times",
    ] = "float"
    value: Scalar | None = None
    dtype_param: Product | list[Scalar] | Number | str | None = None
    constant: Scalar | None = None

    @pydantic.model_validator(mode="after")
    def _check(self) -> "Field":
        param = self.dtype_param
        if self.min > self.max:
            raise ValueError(f"{self.name}: min is above max")
        needs = {
            "enum": (isinstance(param, list) and param, "a list of values"),
            "range": (isinstance(param, float) and param >= 1 and param.is_integer(), "a whole step"),
            **dict.fromkeys(("ratio", "share"), (isinstance(param, str), "the name of a field")),
            **{
                kind: (
                    isinstance(param, Product) and len(self.sources) == count,
                    "target_names with two fields" if count > 1 else "a target_name",
                )
                for kind, count in _PRODUCTS.items()
            },
        }
        is_sound, wanted = needs.get(self.dtype, (True, ""))
        if not is_sound:
            raise ValueError(f"{self.name}: the dtype_param of a {self.dtype} field must have {wanted}")
        return self

    @property
    def sources(self) -> list[str]:
        param = self.dtype_param
        if isinstance(param, Product) and self.dtype in _PRODUCTS:
            return param.target_names or ([param.target_name] if param.target_name else [])
        return [param] if isinstance(param, str) and self.dtype in ("ratio", "share") else []

    def _typed(self, value: Scalar) -> Scalar:
        return int(value) if self.dtype == "int" and isinstance(value, float) else value

    def choices(self) -> Sequence[Any]:
        """Of a ratio, the factors. A field that only follows from others has one choice, None."""
        if self.constant is not None:
            return [self._typed(self.constant)]
        if self.dtype == "share" or self.dtype in _PRODUCTS:
            return [None]
        has_limits = bool(self.model_fields_set & {"min", "max"})
        if isinstance(listed := self.dtype_param, list) and self.dtype == "enum":
            is_held = has_limits and self.min == self.max
            return [self.value if self.value in listed else listed[0]] if is_held else listed
        if self.dtype == "bool":
            return sorted({self.min > 0.5, self.max > 0.5}) if has_limits else [False, True]
        if self.dtype == "str" or (not has_limits and self.value is not None):
            return [self._typed("" if self.value is None else self.value)]
        if self.dtype in ("int", "range"):
            step = self.dtype_param if self.dtype == "range" and isinstance(self.dtype_param, float) else 1
            return range(int(self.min), int(self.max) + 1, int(step))
        return sorted({float(f"{self.min + (self.max - self.min) * at / (_GRID - 1):.6g}") for at in range(_GRID)})

    def start(self) -> int:
        """The index of the choice nearest to `value`, or else of the middle one."""
        choices = self.choices()
        if isinstance(choices, range) and isinstance(self.value, int | float):
            return min(max(round((self.value - choices.start) / choices.step), 0), len(choices) - 1)
        if self.dtype == "float" and isinstance(value := self.value, int | float) and len(choices) > 1:
            return min(range(len(choices)), key=lambda at: abs(choices[at] - value))
        is_listed = not isinstance(choices, range) and self.value in choices
        return choices.index(self.value) if is_listed else len(choices) // 2

    def held(self) -> Any:
        """Its choice where it is not searched."""
        return self.choices()[0 if self.value is None else self.start()]

    def index_in(self, row: Mapping[str, str]) -> int:
        """Of the choice nearest to an earlier trial's value, or else of the start."""
        choices, text = self.choices(), row.get(key(self.name))
        if not isinstance(choices, range) and text in (texts := list(map(str, choices))) and self.dtype != "ratio":
            return texts.index(text)
        try:
            value = float(text or "") / (float(row[key(self.sources[0])]) if self.dtype == "ratio" else 1)
            if isinstance(choices, range):
                return self.model_copy(update={"value": value}).start()
            return min(range(len(choices)), key=lambda at: abs(choices[at] - value))
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return self.start()


def in_order(fields: Sequence[Field]) -> list[Field]:
    """Each after those that it follows from."""
    by_name = {field.name: field for field in fields}
    if len(by_name) < len(fields):
        raise InputError("two target fields have the same name")
    for field in fields:
        if missing := [name for name in field.sources if name not in by_name]:
            raise InputError(f"the field {field.name} follows from {missing[0]}, and there is no such field")
    try:
        order = graphlib.TopologicalSorter({field.name: field.sources for field in fields}).static_order()
        return [by_name[name] for name in order]
    except graphlib.CycleError as error:
        raise InputError(f"the fields {' and '.join(error.args[1][1:])} follow from each other") from None


def resolve(fields: Sequence[Field], choice: Mapping[str, Any]) -> dict[str, Any]:
    """Every field's value, in the file's order."""
    values = dict(choice)
    by_name = {field.name: field for field in fields}
    try:
        for field in fields:
            if field.dtype == "ternary_factories" and field.constant is None:
                values |= _even_pair(field, [by_name[name] for name in field.sources], values)
        for field in in_order(fields):
            if field.sources and (field.constant is None or field.dtype == "ratio"):
                values[field.name] = _derived(field, values)
    except (TypeError, ValueError, ZeroDivisionError, OverflowError) as error:
        raise InputError(f"the field {field.name} cannot be worked out: {error}") from None
    return {field.name: values[field.name] for field in fields}


def _derived(field: Field, values: Mapping[str, Any]) -> float:
    source = math.prod(float(values[name]) for name in field.sources)
    if field.dtype == "ratio":
        return max(int(values[field.name] * source), int(field.config_position.endswith("maxPrefillBatchSize")))
    if field.dtype == "share":
        rest = field.min + field.max - source
        return int(rest) if rest.is_integer() else rest
    param = field.dtype_param
    assert isinstance(param, Product)
    value = param.product * source if field.dtype.endswith("times") else param.product / source
    return int(value) if param.dtype == "int" else value


def _even_pair(field: Field, sources: Sequence[Field], values: Mapping[str, Any]) -> dict[str, Any]:
    """The nearest values of the two sources whose product divides the field's."""
    param = field.dtype_param
    assert isinstance(param, Product)
    ranges = [[value for value in source.choices()[:_MOST_PAIRS] if 0 < value <= param.product] for source in sources]
    pairs = [
        pair
        for pair in itertools.islice(itertools.product(*ranges), _MOST_PAIRS)
        if param.product % math.prod(pair) == 0
        and param.min_value <= param.product / math.prod(pair) <= param.max_value
    ]
    if not pairs:
        raise ValueError(f"no values of {' and '.join(field.sources)} divide {param.product:g} evenly")
    foremost = ([param.priority] if isinstance(param.priority, str) else param.priority) or field.sources

    def distance(pair: tuple[float, ...]) -> tuple[float, float]:
        moves = {
            name: abs(value - values[name]) / max(each)
            for name, value, each in zip(field.sources, pair, ranges, strict=True)
        }
        return moves.get(foremost[0], 0) if param.priority_policy == "fixed" else 0, sum(moves.values())

    return dict(zip(field.sources, min(pairs, key=distance), strict=True))
