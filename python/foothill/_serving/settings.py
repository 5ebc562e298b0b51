"""How a server is set up. Settings of both engines have one name each; None is the engine's default."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field

from foothill import _files
from foothill._errors import InputError
from foothill._serving.open_words import as_written


def _spelled_plainly(value: object) -> object:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _engine_name(value: object) -> object:
    name = _spelled_plainly(value)
    return next((engine for engine in ("vllm", "mindie") if engine in str(name)), name)


def _listed(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Devices = Annotated[int, Field(ge=1, le=4096)]
Count = Annotated[int, Field(ge=1, le=1 << 24)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Share = Annotated[float, Field(ge=0, le=1)]
GraphMode = Literal["none", "piecewise", "full_decode_only", "full_and_piecewise", "full"]


class Settings(pydantic.BaseModel, frozen=True, extra="forbid"):
    engine: Annotated[Literal["vllm", "mindie"], BeforeValidator(_engine_name)] = "vllm"
    engine_version: str | None = None

    tp: Devices = 1
    dp: Devices = 1
    ep: Devices = 1
    pp: Devices = 1
    replicas: Devices = 1
    quant: str | None = None
    kv_quant: str | None = None

    max_model_len: Count | None = None
    max_num_seqs: Count | None = None
    max_num_batched_tokens: Count | None = None
    chunked_prefill: bool | None = None
    max_chunk_tokens: Count | None = None
    async_scheduling: bool | None = None

    memory_fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    kv_cache_gib: Annotated[float, Field(gt=0, le=1e6)] | None = None
    kv_blocks: Count | None = None
    block_size: Annotated[int, Field(ge=1, le=1 << 16)] = 128
    prefix_cache: bool | None = None

    draft_tokens: Annotated[int, Field(ge=0, le=64)] = 0
    acceptance: Annotated[tuple[Share, ...], BeforeValidator(_listed)] = (0.9, 0.6, 0.4, 0.2)

    # vLLM only.
    graph_mode: Annotated[GraphMode, BeforeValidator(_spelled_plainly)] | None = None
    graph_sizes: Annotated[tuple[Count, ...], BeforeValidator(_listed)] | None = None

    # MindIE only.
    max_prefill_batch_size: Count | None = None
    max_input_len: Count | None = None
    max_output_len: Count | None = None
    truncate_input: bool = False
    max_links: Count = 1000
    stage_policy: Annotated[int, Field(ge=0, le=2)] = 0
    prefill_ms_per_request: Amount = 150
    decode_ms_per_request: Amount = 50
    prefill_expected_ms: Annotated[Amount, Field(gt=0)] = 1500
    decode_expected_ms: Annotated[Amount, Field(gt=0)] = 50
    max_queue_delay_us: Amount = 5000
    max_first_token_wait_ms: Amount = 2500
    max_preempt_count: Annotated[int, Field(ge=0, le=1 << 24)] = 0
    swap_gib: Annotated[float, Field(ge=0, le=1e6)] = 0

    # With a prefill pool, the settings above are those of the instances that decode.
    kv_transfer: Literal["pull", "push"] = "pull"
    prefill: "Settings | None" = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _enough_ranks_for_the_experts(cls, values: Any) -> Any:
        if isinstance(values, dict) and "dp" not in values:
            tp, ep = values.get("tp", 1), values.get("ep", 1)
            if isinstance(tp, int) and isinstance(ep, int) and ep > tp > 0:
                return values | {"dp": ep // tp}
        return values

    @pydantic.model_validator(mode="after")
    def _check(self) -> "Settings":
        if list(self.acceptance) != sorted(self.acceptance, reverse=True):
            raise ValueError("acceptance: each rate is the chance of reaching that draft, so none may rise")
        if self.prefill is not None and self.prefill.prefill is not None:
            raise ValueError("prefill: a prefill pool cannot have one of its own")
        for name in unused_by(self.engine):
            if getattr(self, name) != Settings.model_fields[name].default:
                raise ValueError(f"{name} is not a setting of {self.engine}; see --engine")
        if self.cards > MOST_CARDS:
            raise ValueError(f"the layout has {self.cards:,} cards, and at most {MOST_CARDS:,} can be simulated")
        return self

    @property
    def instance_cards(self) -> int:
        return self.tp * self.dp * self.pp

    @property
    def cards(self) -> int:
        return self.replicas * self.instance_cards + (self.prefill.cards if self.prefill else 0)

    @property
    def pools(self) -> list["Settings"]:
        return [self.prefill, self] if self.prefill else [self]

    def replace(self, **changes: Any) -> "Settings":
        return self.model_copy(update=changes)

    def document(self) -> dict[str, Any]:
        """As JSON, without what is unset or means nothing to this engine."""
        unused = unused_by(self.engine) | {"prefill"}
        unused |= set() if self.draft_tokens else {"acceptance"}
        unused |= set() if self.prefill else {"kv_transfer"}
        values = self.model_dump(mode="json", exclude_none=True, exclude=unused)
        return values | ({"prefill": self.prefill.document()} if self.prefill else {})

    def layout_label(self) -> str:
        sizes = [f"{name}{size}" for name in ("dp", "ep", "pp") if (size := getattr(self, name)) > 1]
        label = " ".join([f"{self.replicas} x"] * (self.replicas > 1) + [f"tp{self.tp}", *sizes])
        return f"prefill {self.prefill.layout_label()} + decode {label}" if self.prefill else label


MOST_CARDS = 4096
_NAMES = list(Settings.model_fields)
_ONLY_FOR = {
    "vllm": ["graph_mode", "graph_sizes"],
    "mindie": _NAMES[_NAMES.index("max_prefill_batch_size") : _NAMES.index("kv_transfer")],
}
PREFILL_PREFIX = "prefill."
_MULTIPLIERS = {"k": 10**3, "m": 10**6, "g": 10**9, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_SCHEMES = {"int4": "w4a16", "awq": "w4a16", "gptq": "w4a16", "int8": "w8a8", "fp8": "fp8", "bf16": "bf16"}


def unused_by(engine: str) -> set[str]:
    return {name for other, names in _ONLY_FOR.items() if other != engine for name in names}


def scaled_count(text: str) -> str | int:
    """As vLLM reads them, 32k is 32,000 and 32K is 32,768. Other text stays as it is."""
    short = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([kmgKMG])", text)
    return int(float(short[1]) * _MULTIPLIERS[short[2]]) if short else text


def scheme_in(name: str) -> str | None:
    """The quantisation that a name such as Qwen3-32B-W8A8 tells of."""
    found = re.search(r"w\d{1,2}a(?:4|8|16)", name.lower())
    return found[0] if found else next((each for part, each in _SCHEMES.items() if part in name.lower()), None)


@dataclasses.dataclass
class Given:
    """What an engine's own command or configuration file says."""

    values: dict[str, Any] = dataclasses.field(default_factory=dict)
    model: str | None = None
    notes: list[str] = dataclasses.field(default_factory=list)  # about what the simulation leaves out
    other_arguments: list[str] = dataclasses.field(default_factory=list)  # of a vLLM command
    exports: dict[str, str] = dataclasses.field(default_factory=dict)  # of its script
    prefill_exports: dict[str, str] | None = None  # where the prefill side has a command of its own
    sourced: list[str] = dataclasses.field(default_factory=list)  # files
    config: dict[str, Any] | None = None  # MindIE's, whole
    flags: frozenset[str] = frozenset()  # the values that the user set apart from that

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
    own = {name: value for name, value in values.items() if not name.startswith(PREFILL_PREFIX)}
    prefill = {name.removeprefix(PREFILL_PREFIX): value for name, value in values.items() if name not in own}
    if _stated(prefill):
        inherited = own | {"replicas": 1}
        if "ep" not in prefill and prefill.keys() & {"tp", "dp"}:
            inherited.pop("ep", None)
        own["prefill"] = _stated(inherited | prefill)
    return _files.validate(Settings, _stated(own), where)


def _stated(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
