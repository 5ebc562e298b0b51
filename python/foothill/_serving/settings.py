"""How a server is set up."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pydantic

from foothill._io import reading
from foothill._io.errors import InputError
from foothill._io.open_words import as_written
from foothill._llm.config import Served
from foothill._serving.fields import Only, ServerFields, marked


class Settings(ServerFields, pydantic.BaseModel, frozen=True, extra="forbid"):
    # With a prefill pool, the other settings are those of the instances that decode.
    prefill: "Settings | None" = None
    groups: "tuple[Settings, ...] | None" = None  # of a run: its other instances, those that prefill first

    @pydantic.model_validator(mode="before")
    @classmethod
    def _enough_ranks_for_the_experts(cls, values: Any) -> Any:
        if isinstance(values, dict) and "dp" not in values:
            tp, pcp, ep = (values.get(name) or 1 for name in ("tp", "pcp", "ep"))
            if all(isinstance(size, int) for size in (tp, pcp, ep)) and ep > tp * pcp > 0:
                return values | {"dp": ep // (tp * pcp)}
        return values

    @pydantic.model_validator(mode="after")
    def _check(self) -> "Settings":
        if self.acceptance and list(self.acceptance) != sorted(self.acceptance, reverse=True):
            raise ValueError("acceptance: each rate is the chance of reaching that draft, so none may rise")
        if self.prefill is not None and self.prefill.prefill is not None:
            raise ValueError("prefill: a prefill pool cannot have one of its own")
        if self.prefill is not None and (self.role or self.prefill.role):
            raise ValueError("role: a pool that is alone has no prefill pool beside it; leave out one of them")
        for name in unused_by(self.engine):
            if getattr(self, name) != Settings.model_fields[name].default:
                raise ValueError(f"{name} is not a setting of {self.engine}; see --engine")
        if self.cards > MOST_CARDS:
            raise ValueError(f"the layout has {self.cards:,} cards, and at most {MOST_CARDS:,} can be simulated")
        return self

    @property
    def instance_cards(self) -> int:
        return self.tp * self.dp * self.pp * (self.pcp or 1)

    @property
    def cards(self) -> int:
        return sum(pool.replicas * pool.instance_cards for pool in self.pools)

    @property
    def pools(self) -> list["Settings"]:
        return [*filter(None, [self.prefill]), *(self.groups or ()), self]

    @property
    def roles(self) -> list[str]:
        """Of its pools. One that does both has none."""
        others = [group.role or "" for group in self.groups or ()]
        return ["prefill", *others, "decode"] if self.prefill else [*others, self.role or ""]

    @property
    def streams(self) -> bool:
        """Whether its clients get any tokens."""
        return not self.pooling and self.role != "prefill"

    def replace(self, **changes: Any) -> "Settings":
        return self.model_copy(update=changes)

    def document(self) -> dict[str, Any]:
        """As JSON, without what is unset or means nothing to this engine."""
        unused = unused_by(self.engine) | {"prefill", "groups"}
        unused |= set() if self.draft_tokens else {"acceptance"}
        unused |= set() if self.prefill else {"kv_transfer"}
        values = self.model_dump(mode="json", exclude_none=True, exclude=unused)
        values |= {"groups": [group.document() for group in self.groups]} if self.groups else {}
        return values | ({"prefill": self.prefill.document()} if self.prefill else {})

    def layout_label(self) -> str:
        sizes = [f"{name}{size}" for name in ("dp", "ep", "pp", "pcp", "dcp") if (size := getattr(self, name) or 1) > 1]
        label = " ".join([f"{self.replicas} x"] * (self.replicas > 1) + [f"tp{self.tp}", *sizes])
        others = [pool.layout_label() for pool in self.pools[:-1]]
        if self.prefill:
            others[0] = f"prefill {others[0]}"
        return " + ".join([*others, f"{self.roles[-1]} {label}".lstrip()])


MOST_CARDS = 4096
_NAMES = [name for name in Settings.model_fields if name != "groups"]
_ONLY_FOR = marked(ServerFields, Only)
PREFILL_PREFIX = "prefill."
_MULTIPLIERS = {"k": 10**3, "m": 10**6, "g": 10**9, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def unused_by(engine: str) -> set[str]:
    return {name for name, only in _ONLY_FOR.items() if only.engine != engine}


def scaled_count(text: str) -> str | int:
    """As vLLM reads them, 32k is 32,000 and 32K is 32,768. Other text stays as it is."""
    short = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([kmgKMG])", text)
    return int(float(short[1]) * _MULTIPLIERS[short[2]]) if short else text


@dataclasses.dataclass
class Given:
    """What an engine's own command or configuration file says."""

    values: dict[str, Any] = dataclasses.field(default_factory=dict)
    model: str | None = None
    notes: list[str] = dataclasses.field(default_factory=list)  # about what the simulation leaves out
    other_arguments: list[str] = dataclasses.field(default_factory=list)  # of a vLLM command
    exports: dict[str, str] = dataclasses.field(default_factory=dict)  # of its script
    transfer: dict[str, Any] = dataclasses.field(default_factory=dict)  # its --kv-transfer-config, if it is a side
    prefill: "Given | None" = None  # where the prefill side has a command of its own; `values` has both sides'
    served: Served = dataclasses.field(default_factory=Served)
    sourced: list[str] = dataclasses.field(default_factory=list)  # files
    config: dict[str, Any] | None = None  # MindIE's, whole
    faults: list[str] = dataclasses.field(default_factory=list)  # in that, for which it would not start
    flags: frozenset[str] = frozenset()  # the values that the user set apart from that

    def side(self, is_prefill: bool) -> "Given":
        return self.prefill if is_prefill and self.prefill else self

    def model_or(self, argument: str | None) -> str:
        """The argument, where there is one."""
        if not (found := argument or self.model):
            raise InputError("give MODEL: a folder, a config.json or a Hugging Face id")
        if not argument and not os.path.exists(found := as_written(found)) and found.startswith(("/", "$", "<", "~")):
            raise InputError(f"the settings' model {found} is not here; give MODEL: a config.json or a Hugging Face id")
        return found


def parse_assignments(assignments: Iterable[str], flag: str = "--set") -> dict[str, str]:
    values = {}
    for assignment in assignments:
        spelled, equals, value = assignment.partition("=")
        name = spelled.strip().lower().replace("-", "_")
        if not equals or name.removeprefix(PREFILL_PREFIX) not in _NAMES or name == "prefill":
            raise InputError(f"{flag} {assignment}: write NAME=VALUE, where NAME is one of {', '.join(_NAMES)}.NAME")
        values[name] = value
    return values


def with_prefill(decode: Mapping[str, Any], prefill: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a split, from those of its two pools."""
    layout = {"tp": prefill.get("tp") or 1, "ep": prefill.get("ep"), "replicas": prefill.get("replicas")}
    names = (name for name in {**decode, **prefill} if not name.startswith(PREFILL_PREFIX))
    own = {name: prefill.get(name) for name in names if prefill.get(name) != decode.get(name)} | layout
    return {**decode, **{PREFILL_PREFIX + name: value for name, value in own.items()}}


def make_settings(values: Mapping[str, Any], where: str = "settings") -> Settings:
    """Names that start with `prefill.` make a prefill pool, which is otherwise set up as the decode pool is."""
    if "groups" in values:
        raise InputError(f"{where}: groups is no setting; see --group")
    own = {name: value for name, value in values.items() if not name.startswith(PREFILL_PREFIX)}
    prefill = {name.removeprefix(PREFILL_PREFIX): value for name, value in values.items() if name not in own}
    if _stated(prefill):
        inherited = own | {"replicas": 1}
        if "ep" not in prefill and prefill.keys() & {"tp", "dp"}:
            inherited.pop("ep", None)
        own["prefill"] = _stated(inherited | prefill)
    return reading.validate(Settings, _stated(own), where)


def _stated(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
