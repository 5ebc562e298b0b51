"""The space that is searched by default: every sensible way to use so many cards, and the engine's limits."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from foothill._io.errors import InputError
from foothill._io.units import counted
from foothill._llm.deployment import layouts
from foothill._serving import rules
from foothill._serving.engines import version_of
from foothill._serving.settings import PREFILL_PREFIX, Given, make_settings
from foothill._serving.simulator import Simulator
from foothill._serving.start import strictly
from foothill._tuning.space import Candidate, Dimension, Position, Space

Shape = dict[str, int]  # of one instance

_SIZES = ("tp", "dp", "ep", "pp")
_LAYOUT = (*_SIZES, "replicas")
_SEQUENCES = (8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024)
# Each setting's values, and the one to start from.
_LIMITS: dict[str, dict[str, tuple[Sequence[int], int]]] = {
    "vllm": {
        "max_num_seqs": (_SEQUENCES, 256),
        "max_num_batched_tokens": ((256, 512, 1024, 2048, 4096, 8192, 16384, 32768), 4096),
    },
    "mindie": {
        "max_num_seqs": (_SEQUENCES, 256),
        "max_num_batched_tokens": ((4096, 8192, 16384, 32768), 8192),
        "max_prefill_batch_size": ((1, 2, 4, 8, 16, 32, 64), 16),
        "stage_policy": ((0, 1), 0),
    },
}
_EIGHTHS = range(1, 8)  # of the cards, for the prefill pool
_SHORTEST_MODEL_LEN = 4096
_DECODE_GRAPHS = (0, 11)  # the first release with them


def with_room_for(given: Given, longest_request: int, simulator: Simulator) -> Given:
    """Length limits that the user did not set by a flag are made to fit the workload."""
    needed = max(_SHORTEST_MODEL_LEN, 1 << math.ceil(math.log2(longest_request)))
    needed = min(needed, simulator.model.architecture.max_positions or needed)
    values = dict(given.values)
    for name in {"max_model_len", "max_input_len", "max_output_len"} - given.flags:
        limit = values.get(name)
        if limit is None or (str(limit).isdecimal() and int(limit) < longest_request):
            values[name] = needed if name == "max_model_len" else None
    return dataclasses.replace(given, values=values)


def with_decode_graphs(given: Given, simulator: Simulator) -> Given:
    """The mode that vllm-ascend's own deployments use, where the user names none."""
    plain = make_settings({name: given.values.get(name) for name in ("engine", "engine_version", "pooling")})
    plain = simulator.complete(plain, 1)
    if plain.engine != "vllm" or plain.pooling or (version_of(plain) or _DECODE_GRAPHS) < _DECODE_GRAPHS:
        return given
    names = {"graph_mode"} | {PREFILL_PREFIX + "graph_mode"} & given.values.keys()
    modes = {name: given.values.get(name) or "full_decode_only" for name in names}
    return dataclasses.replace(given, values=given.values | modes)


def startable(simulator: Simulator, candidate: Candidate) -> Candidate:
    """Raises InputError if the engine would refuse it, with a checkpoint that it can load."""
    settings = strictly(simulator.complete(candidate.settings, 1))
    model, chip = simulator.model, simulator.costs.chip
    for refusal in rules.refusals(settings, model, chip, simulator.given, rules=rules.OF_THE_SETTINGS):
        raise InputError(refusal)
    return candidate


def _cards_of(shape: Shape) -> int:
    return shape["tp"] * shape["dp"] * shape["pp"] * shape.get("pcp", 1)


@dataclasses.dataclass
class Layouts:
    simulator: Simulator
    given: Given
    vary: Mapping[str, Sequence[Any]]
    may_split: bool

    def __post_init__(self) -> None:
        for name in self.vary:
            if name in self.given.flags:
                raise InputError(f"--vary {name}: a flag also holds that setting")
            if name == "role":
                raise InputError("--vary role: the pools do different work; --prefill-cards searches both")
            if not self.vary[name]:
                raise InputError(f"--vary {name}: give some values")
        self._settled = {
            name: value for name, value in self.given.values.items() if name.removeprefix(PREFILL_PREFIX) not in _LAYOUT
        }
        self._base = self.simulator.complete(make_settings(self._settled), 1)
        self._engine = self._base.engine
        self._must_split = any(name.startswith(PREFILL_PREFIX) for name in (*self.given.values, *self.vary))

    def _allowed(self, name: str) -> list[int] | None:
        """Of a part of the layout. None leaves it open."""
        values = self.vary.get(name, [self.given.values[name]] if name in self.given.flags else None)
        plain = name.removeprefix(PREFILL_PREFIX)
        return None if values is None else [getattr(make_settings({plain: value}), plain) for value in values]

    def _is_sensible(self, shape: Shape, prefix: str) -> bool:
        """Data parallelism without experts is only replicas by another name, and a pipeline is for joining servers."""
        in_a_server = self.simulator.costs.chip.server_devices
        unasked = {
            "tp": shape["tp"] <= 2 * in_a_server,
            "dp": shape["dp"] == 1 or shape["ep"] > 1,
            "ep": True,
            "pp": shape["pp"] == 1 or (self._engine == "vllm" and shape["tp"] * shape["dp"] == in_a_server),
        }
        return all(
            shape[name] in asked if (asked := self._allowed(prefix + name)) else unasked[name] for name in _SIZES
        )

    def _misfit(self, shape: Shape) -> str | None:
        problem = None
        for quant in self.vary.get("quant", [self._settled.get("quant")]):
            own = {name: value for name, value in self._settled.items() if not name.startswith(PREFILL_PREFIX)}
            settings = make_settings(own | shape | {"quant": quant, "max_num_batched_tokens": 1})
            try:
                self.simulator.pools(self.simulator.complete(settings, 1))
            except InputError as error:
                problem = str(error)
            else:
                return None
        return problem

    def shapes(self, cards: int, prefix: str = "") -> list[Shape]:
        """The smallest first. Raises InputError if there is none."""
        asked = {
            math.prod(sizes)
            for sizes in itertools.product(*(self._allowed(prefix + name) or [1] for name in ("tp", "dp", "pp")))
        }
        pcp = self._base.pools[0 if prefix else -1].pcp
        most = cards // (pcp or 1)
        sizes = (size for size in range(1, most + 1) if most % size == 0 or size.bit_count() == 1 or size in asked)
        every = (
            shape | {"ep": ep} | ({"pcp": pcp} if pcp else {})
            for size in sizes
            for shape in layouts(self.simulator.model, size)
            for ep in self._allowed(prefix + "ep") or [shape["ep"] * (pcp or 1) if shape["ep"] > 1 else 1]
        )
        sensible = {tuple(shape.values()): shape for shape in every if self._is_sensible(shape, prefix)}
        problems = [(shape, self._misfit(shape)) for shape in sensible.values()]
        if found := [shape for shape, problem in problems if problem is None]:
            return found
        if problems:
            raise InputError(f"no layout of {counted(cards, 'card')} will do: {problems[-1][1]}")
        raise InputError(f"no layout of {counted(cards, 'card')} both has the sizes given and divides the model")

    def card_counts(self, most: int) -> list[int]:
        """Those that some instances fill exactly."""
        sizes = {_cards_of(shape) for shape in self.shapes(most)}
        return sorted({count for size in sizes for count in range(size, most + 1, size)} | {most})

    def _limits(self) -> list[tuple[Dimension, int]]:
        """Each with the index to start from."""
        found = []
        for name, (values, usual) in _LIMITS[self._engine].items():
            if name not in self.given.flags and name not in self.vary:
                is_given = self._settled.get(name) is not None
                start = getattr(make_settings(self._settled), name) if is_given else usual
                ordered = sorted({*values, start})
                found.append((Dimension(name, ordered), ordered.index(start)))
        for name, choices in self.vary.items():
            if name.removeprefix(PREFILL_PREFIX) not in _LAYOUT:
                made = [make_settings({"engine": self._engine, name: each}, f"--vary {name}") for each in choices]
                read = [getattr(each.pools[0], name.removeprefix(PREFILL_PREFIX)) for each in made]
                is_ordered = all(type(each) in (int, float) for each in read)
                found.append((Dimension(name, sorted(read) if is_ordered else read, is_ordered), len(read) // 2))
        return found

    def space(self, cards: int) -> Space:
        shapes = self.shapes(cards)
        prefill_shapes: list[Shape | None] = [] if self._must_split else [None]
        # MindIE splits only under Kubernetes, so it must be asked to.
        is_whole = not (self._base.pooling or self._base.role)
        can_split = self._engine == "vllm" and is_whole and "replicas" not in self.given.flags
        if self._must_split or (self.may_split and can_split):
            prefill_shapes += self.shapes(cards, PREFILL_PREFIX if self._must_split else "")
        limits = self._limits()
        eighths = _EIGHTHS if any(prefill_shapes) else _EIGHTHS[:1]
        layout = [
            Dimension("layout", shapes, is_ordered=False),
            Dimension("prefill layout", prefill_shapes, is_ordered=False),
            Dimension("prefill eighths", eighths),
            *(Dimension(name, self._allowed(name) or [None]) for name in ("replicas", PREFILL_PREFIX + "replicas")),
        ]

        def unlikeness(position: Position) -> tuple[bool, bool, bool]:
            shape, prefill = shapes[position[0]], prefill_shapes[position[1]]
            sizes = shape | {PREFILL_PREFIX + name: size for name, size in (prefill or {}).items()}
            is_as_pasted = all(str(self.given.values.get(name) or size) == str(size) for name, size in sizes.items())
            return prefill is not None, not is_as_pasted, prefill != shape

        heads = itertools.product(*(range(len(each.values)) for each in layout))
        starts = [(*head, *(start for _, start in limits)) for head in sorted(heads, key=unlikeness)]
        return Space(
            [*layout, *(dimension for dimension, _ in limits)], lambda choice: self._build(choice, cards), starts
        )

    def _build(self, choice: dict[str, Any], cards: int) -> Candidate:
        shape, prefill, eighths = (choice.pop(name) for name in ("layout", "prefill layout", "prefill eighths"))
        replicas, prefill_replicas = choice.pop("replicas"), choice.pop(PREFILL_PREFIX + "replicas")
        layout, taken = dict(shape), 0
        if prefill is not None:
            taken = _cards_of(prefill) * (prefill_replicas or max(1, round(cards * eighths / 8 / _cards_of(prefill))))
        layout["replicas"] = replicas or max(1, (cards - taken) // _cards_of(shape))
        if prefill is not None:
            rest = max(1, (cards - layout["replicas"] * _cards_of(shape)) // _cards_of(prefill))
            layout |= {
                PREFILL_PREFIX + name: size for name, size in (prefill | {"replicas": prefill_replicas or rest}).items()
            }
        choice |= self._agreeing(choice)
        settings = make_settings(self._settled | layout | choice)
        if settings.cards > cards:
            raise InputError(f"{settings.layout_label()} takes {settings.cards} cards, and there are {cards}")
        return startable(self.simulator, Candidate(settings, choice, self.given))

    def _agreeing(self, choice: Mapping[str, Any]) -> dict[str, int]:
        """The limits that are ours to choose, moved to where the engine takes them with the others."""
        wanted = self._base.replace(**choice)
        sequences, tokens = wanted.max_num_seqs or 1, wanted.max_num_batched_tokens or 1
        ours = choice.keys() - self.vary.keys()
        if self._engine == "mindie":
            moved = {"max_prefill_batch_size": min(wanted.max_prefill_batch_size or 1, sequences)}
        elif "max_num_batched_tokens" in ours:
            whole = 0 if wanted.chunked_prefill else wanted.max_model_len or 0
            moved = {"max_num_batched_tokens": max(tokens, sequences, whole)}
        else:
            moved = {"max_num_seqs": min(sequences, tokens)}
        return {name: value for name, value in moved.items() if name in ours}
