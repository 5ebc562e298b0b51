"""The vendor optimizer's config.toml, as a search."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from foothill._io import tables
from foothill._io.errors import InputError
from foothill._serving.readers import mindie_config, vllm_command
from foothill._serving.settings import Given, make_settings
from foothill._serving.simulator import Simulator
from foothill._tuning import result_table, vendor_fields
from foothill._tuning.fitness import Fitness
from foothill._tuning.goal import Dial
from foothill._tuning.recipe import MINDIE_VARIABLES
from foothill._tuning.space import Candidate, Dimension, Space
from foothill._tuning.vendor_fields import Field
from foothill._tuning.vendor_file import Tool, read_files
from foothill._tuning.vendor_load import LOAD_FIELDS, Benchmark, limits_of
from foothill._tuning.words import VARIABLE, expand, split_words

_VLLM_FIELDS = {"MAX_NUM_BATCHED_TOKENS": "--max-num-batched-tokens", "MAX_NUM_SEQS": "--max-num-seqs"}
_MINDIE_FOLDER = "/usr/local/Ascend/mindie/latest/mindie-service"
_MOST_TRIALS = 1000
_CARD_COUNTS = 1, 2, 4, 8, 16


class VendorConfig:
    def __init__(
        self, paths: str | Sequence[str], engine: str | None, benchmark: str | None = None, resume: str | None = None
    ) -> None:
        """Without an engine it is the one that has target fields, and MindIE if both have."""
        paths = [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else paths
        self.file = file = read_files(paths)
        self.path, self._benchmark, self._resume = " under ".join(paths), benchmark, resume
        self._folder = Path(paths[-1]).parent
        has_only_vllm = not file.mindie.target_field and (file.vllm.target_field or file.vllm.command.model)
        self.engine = make_settings({"engine": engine or ("vllm" if has_only_vllm else "mindie")}).engine
        self._tool: Tool = getattr(file, self.engine)
        self.notes = [f"{self.path} {text}." for text in file.unused(self.engine)]
        if engine is None and file.mindie.target_field and file.vllm.target_field:
            self.notes.append(f"{self.path} has fields of both engines, and MindIE's are searched; see --engine.")
        client = file.ais_bench if benchmark == "ais_bench" else file.vllm_benchmark
        every = [*client.target_field, *self._tool.target_field]
        self.fields = [field for field in every if field.name.upper() not in LOAD_FIELDS]
        pace = [field for field in every if field not in self.fields]
        self._pace = {LOAD_FIELDS[field.name.upper()]: field for field in pace if not field.sources}
        self.notes += [
            f"A load cannot follow other fields, so {each.name} is left out." for each in pace if each.sources
        ]
        self.fitness = Fitness(**{each.name: getattr(file, each.name) for each in dataclasses.fields(Fitness)})
        with self._named():
            # A server is started once for all loads, so where it depends on them it is set up for the highest.
            highest = [Field(name=each.name, constant=limits_of(each)[1]) for each in self._pace.values()]
            self._all = [*self.fields, *highest]
            vendor_fields.in_order(self._all)
            self._start = {field.name: field.choices()[field.start()] for field in self._all}
            self._start_values = self._resolve({})

    @contextlib.contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def _resolve(self, choice: Mapping[str, Any]) -> dict[str, Any]:
        """The vendor exports each value under its name in capitals."""
        values = vendor_fields.resolve(self._all, self._start | dict(choice))
        return {name.upper(): value for name, value in values.items()} | values

    def bounds(self) -> dict[str, float]:
        slos = {
            "ttft_ms": (self.file.ttft_slo, self.file.ttft_penalty),
            "tpot_ms": (self.file.tpot_slo, self.file.tpot_penalty),
        }
        return {name: 1e3 * seconds for name, (seconds, penalty) in slos.items() if penalty}

    def trials(self) -> int:
        return min(self.file.n_particles * self.file.iters, _MOST_TRIALS)

    def fatal_patterns(self) -> list[str]:
        patterns = self.file.health_check.service_errors.fatal_patterns
        return [each for some in patterns.values() for each in some if each]

    def load(self, flags: Mapping[str, Any]) -> tuple[dict[str, Any], Dial | None]:
        with self._named():
            held = self._resolve({field.name: field.held() for field in self.fields})
            return Benchmark(self.file, self._benchmark, held, self.notes).load(self._pace, flags)

    def _command(self, values: Mapping[str, Any]) -> Given:
        command = self._tool.command
        named = {"--host": command.host, "--port": command.port, "--served-model-name": command.served_model_name}
        named |= {flag: f"${name}" for name, flag in _VLLM_FIELDS.items() if name in values}
        words = [word for flag, value in named.items() if value for word in (flag, value)]
        words = expand(words + split_words(command.others, self.path), values, self.path)
        return vllm_command.read_server([*filter(None, [command.model]), *words], self.path).given

    def _mindie(self) -> Given:
        usual = Path(os.environ.get("MIES_INSTALL_PATH", _MINDIE_FOLDER), "conf/config.json")
        if os.path.isfile(path := self._folder / (self._tool.config_path or usual)):
            return mindie_config.read_config(str(path))
        note = f"{path} is not here, so MindIE's defaults are taken; see --mindie-config."
        return Given({"engine": "mindie"}, notes=[note])

    def base(self, given: Given, model: str | None) -> Given:
        """What the file says of the server, under what the user's options say."""
        if given.values.keys() - given.flags:  # they include a command or a configuration of their own
            return given
        own = self._command(self._start_values) if self.engine == "vllm" else self._mindie()
        if not (own.model or model):
            own.model = self.file.vllm_benchmark.command.model or self.file.vllm.command.model
            if not own.model:
                key = "[vllm.command] model" if self.engine == "vllm" else "[mindie] config_path"
                problem = f"{key} is missing or a placeholder, so no model is named"
                raise InputError(f"{self.path}: {problem}; fill it in, or give MODEL: a folder or a hub's id")
            self.notes.append(f"The server names no model, so it is taken to be {own.model}.")
        used = self._variables()
        for field in self._pace.values():
            if field.name.upper() in used or any(field.name in each.sources for each in self.fields):
                self.notes.append(f"The server depends on {field.name}, and is set up for its highest value.")
        return dataclasses.replace(own, values=own.values | given.values, flags=given.flags)

    def _fewest_cards(self, values: Mapping[str, Any], simulator: Simulator) -> int:
        for count in _CARD_COUNTS:
            with contextlib.suppress(InputError):
                simulator.caches(simulator.complete(make_settings({**values, "tp": count}), 1))
                return count
        return 1

    def space(self, model: str, base: Given, simulator: Simulator, cards: int | None) -> Space:
        """Fields that change nothing in the simulation stay at their values."""
        settled = dict(base.values)
        if not any(settled.get(name) for name in ("tp", "dp", "pp", "replicas")):
            settled["tp"] = cards or self._fewest_cards(settled, simulator)
            if settled["tp"] > 1 and not cards and not any(f.config_position.endswith(".tp") for f in self.fields):
                self.notes.append(f"No layout is given, so tp is {settled['tp']}, the least that fits; see --cards.")
        template = None
        if self.engine == "mindie":
            template = mindie_config.write_config(model, simulator.complete(make_settings(settled), 1), base.config)

        def read(values: Mapping[str, Any]) -> Given:
            if template is None:
                return self._command(values)
            config = copy.deepcopy(template)
            for field in self.fields:
                if field.config_position != "env" and field.name in values:
                    mindie_config.put(config, field.config_position, values[field.name])
            found = mindie_config.interpret(config, self.path)
            found.values |= {
                name: values[variable] for variable, name in MINDIE_VARIABLES.items() if variable in values
            }
            return found

        before = read(self._start_values if template is None else {}).values

        def build(choice: dict[str, Any]) -> Candidate:
            values = self._resolve(choice)
            given = dataclasses.replace(read(values), exports=base.exports, sourced=base.sourced)
            changed = {
                name: given.values.get(name)
                for name in before.keys() | given.values.keys()
                if given.values.get(name) != before.get(name)
            }
            settings = make_settings(settled | changed, self.path)
            if cards and settings.cards > cards:
                raise InputError(f"{settings.layout_label()} takes {settings.cards} cards, and there are {cards}")
            exported = {field.name: str(values[field.name]) for field in self.fields if field.config_position == "env"}
            return Candidate(
                settings,
                {field.name: values[field.name] for field in self.fields},
                given,
                {name: text for name, text in exported.items() if text and not self._is_an_argument(name)},
            )

        def is_inert(field: Field) -> bool:
            choices = field.choices()
            tried = choices if field.dtype == "enum" else (choices[0], choices[-1])
            try:
                return len(choices) > 1 and len({build({field.name: each}).key for each in tried}) == 1
            except InputError:
                return False

        inert = [field.name for field in self.fields if is_inert(field)]
        self.notes += [f"The simulation does not depend on {name}, so it was not searched." for name in inert]
        if not self.fields:
            self.notes.append(f"{self.path} has no field of the server, so only the load is searched; see --cards.")
        dimensions = []
        for field in self.fields:
            choices = [field.held()] if field.name in inert else field.choices()
            dimensions.append(Dimension(field.name, choices, is_ordered=not isinstance(choices[0], str)))
        earlier = result_table.earlier_trials(self._resume) if self._resume else []
        earlier = [row for row in earlier if all(tables.key(field.name) in row for field in self.fields)]
        if self._resume:
            self.notes.append(f"The search starts from the best of {len(earlier)} earlier trials in {self._resume}.")
        starts = [
            tuple(0 if field.name in inert else field.index_in(row) for field in self.fields)
            for row in [{}, *earlier[:_MOST_TRIALS]]
        ]
        return Space(dimensions, build, starts)

    def _variables(self) -> set[str]:
        return {(braced or bare).upper() for braced, _, bare in VARIABLE.findall(self._tool.command.others)}

    def _is_an_argument(self, name: str) -> bool:
        return self.engine == "vllm" and name.upper() in self._variables() | _VLLM_FIELDS.keys()
