"""The vendor optimizer's config.toml, as a search."""

import copy
import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic

from foothill._io import reading
from foothill._io.errors import InputError
from foothill._serving.readers import mindie_config, vllm_command
from foothill._serving.settings import Given, make_settings
from foothill._serving.simulator import Simulator
from foothill._tuning import vendor_fields
from foothill._tuning.fitness import Fitness
from foothill._tuning.goal import MOST_CONCURRENCY, Bound, Dial
from foothill._tuning.recipe import MINDIE_VARIABLES
from foothill._tuning.space import Candidate, Dimension, Space
from foothill._tuning.vendor_fields import Field, Table
from foothill._tuning.words import VARIABLE, expand, split_words

_LOAD_FIELDS = {"CONCURRENCY": "concurrency", "REQUESTRATE": "rate"}
_VLLM_FIELDS = {"MAX_NUM_BATCHED_TOKENS": "--max-num-batched-tokens", "MAX_NUM_SEQS": "--max-num-seqs"}
# These steer the vendor's own search, or its files and clusters.
_IGNORED = {
    *("sample_size", "slo_coefficient", "step_size", "max_fine_tune", "pso_options", "ftol", "ftol_iter"),
    *("theory_guided_enable", "scaling_coefficient", "mem_coefficient", "benchmark_early_exit"),
    *("data_storage", "output", "service", "kubectl", "latency_model"),
}
_PLACES = re.compile(r"(path|dir|name)$")  # of the vendor's own files and processes
_MOST_TRIALS = 1000

Penalty = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]


class _Command(Table):
    host: str = ""
    port: str = ""
    model: str = ""
    served_model_name: str = ""
    num_prompts: str = ""
    others: str = ""


class _Tool(Table):
    command: _Command = _Command()
    target_field: list[Field] = pydantic.Field(default=[], max_length=200)
    config_path: str = ""


class _Errors(Table):
    fatal_patterns: dict[str, list[str]] = pydantic.Field(default={})


class _HealthCheck(Table):
    service_errors: _Errors = _Errors()


class _File(Table):
    n_particles: Annotated[int, pydantic.Field(ge=1, le=999)] = 5
    iters: Annotated[int, pydantic.Field(ge=1, le=999)] = 10
    ttft_slo: Bound = 0.5
    tpot_slo: Bound = 0.05
    success_rate_slo: Bound = 1
    ttft_penalty: Penalty = 3
    tpot_penalty: Penalty = 3
    success_rate_penalty: Penalty = 5
    generate_speed_target: Bound = 5000
    use_request_rate_calibration: bool = True
    wait_start_time: Bound | None = None
    particles_time_out: Bound | None = None
    mindie: _Tool = _Tool()
    vllm: _Tool = _Tool()
    vllm_benchmark: _Tool = _Tool()
    ais_bench: _Tool = _Tool()
    health_check: _HealthCheck = _HealthCheck()


class VendorConfig:
    def __init__(self, path: str, engine: str | None) -> None:
        """Without an engine it is the one that has target fields, and MindIE if both have."""
        self.path = path
        self.file = file = reading.validate(_File, reading.read_toml(Path(path)), path)
        if not file.model_fields_set & _File.model_fields.keys():
            raise InputError(f"{path}: has none of the optimizer's keys, such as ttft_slo or vllm.target_field")
        has_only_vllm = not file.mindie.target_field and (file.vllm.target_field or file.vllm.command.model)
        self.engine = make_settings({"engine": engine or ("vllm" if has_only_vllm else "mindie")}).engine
        self._tool: _Tool = getattr(file, self.engine)
        self.fields = [field for field in self._tool.target_field if field.name.upper() not in _LOAD_FIELDS]
        self.fitness = Fitness(**{each.name: getattr(file, each.name) for each in dataclasses.fields(Fitness)})
        try:
            vendor_fields.in_order(self.fields)
            self._start = {field.name: field.choices()[field.start()] for field in self.fields}
            self._start_values = vendor_fields.resolve(self.fields, self._start)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def bounds(self) -> dict[str, float]:
        slos = {
            "ttft_ms": (self.file.ttft_slo, self.file.ttft_penalty),
            "tpot_ms": (self.file.tpot_slo, self.file.tpot_penalty),
        }
        return {name: 1e3 * seconds for name, (seconds, penalty) in slos.items() if penalty}

    def notes(self) -> list[str]:
        unknown = sorted((self.file.model_extra or {}).keys() - _IGNORED)
        tables: dict[str, Table] = {self.engine: self._tool, f"{self.engine}.command": self._tool.command}
        tables |= {f"the field {field.name}": field for field in self._tool.target_field}
        for where, table in tables.items():
            unknown += [f"{key} in {where}" for key in table.model_extra or {} if not _PLACES.search(key)]
        unused = sorted((self.file.model_extra or {}).keys() & _IGNORED)
        lists = {"that foothill does not know": unknown, "that steer only the vendor's own search": unused}
        return [f"{self.path} has keys {what}: {', '.join(keys)}." for what, keys in lists.items() if keys]

    def trials(self) -> int:
        return min(self.file.n_particles * self.file.iters, _MOST_TRIALS)

    def fatal_patterns(self) -> list[str]:
        return [
            each
            for patterns in self.file.health_check.service_errors.fatal_patterns.values()
            for each in patterns
            if each
        ]

    def load(self, flags: Mapping[str, Any]) -> tuple[dict[str, Any], Dial | None]:
        """The load, where flags leave it open. One of rate and concurrency is searched, with the other at its most."""
        command = self.file.vllm_benchmark.command
        values: dict[str, Any] = {}
        if "workload" not in flags:
            values = {
                f"{side}_len": count
                for side, count in re.findall(r"--random[-_](input|output)[-_]len[ =]+(\d+)", command.others)
            }
            counts = [command.num_prompts, *re.findall(r"--num[-_]prompts[ =]+(\d+)", command.others)]
            values["requests"] = next(filter(str.isdecimal, [*counts, self.file.ais_bench.command.num_prompts]), None)
        dial = None
        fields = {
            _LOAD_FIELDS[field.name.upper()]: field for field in self._tool.target_field if field not in self.fields
        }
        if not flags.keys() & {"concurrency", "rate"}:
            # The last that has a range is searched.
            for name, field in sorted(fields.items(), reverse=not self.file.use_request_rate_calibration):
                choices = field.choices()
                ends = [choices[0], choices[-1]] if isinstance(choices, range) else choices
                if not all(isinstance(each, int | float) for each in ends):
                    raise InputError(f"{self.path}: the values of {field.name} must be numbers")
                lowest, highest = min(ends), max(ends)
                if name == "rate":
                    values[name] = highest or None
                    dial = Dial("rate", max(lowest, 1e-3), highest) if max(lowest, 1e-3) < highest else dial
                else:
                    values[name] = min(int(highest), MOST_CONCURRENCY) or None
                    dial = Dial("concurrency", max(int(lowest), 1), values[name]) if max(lowest, 1) < highest else dial
        return values | dict(flags), dial

    def _command(self, values: Mapping[str, Any]) -> Given:
        command = self._tool.command
        named = {"--host": command.host, "--port": command.port, "--served-model-name": command.served_model_name}
        named |= {flag: f"${name}" for name, flag in _VLLM_FIELDS.items() if name in values}
        words = [word for flag, value in named.items() if value for word in (flag, value)]
        words = expand(words + split_words(command.others, self.path), values, self.path)
        return vllm_command.read_server([command.model, *words], self.path).given

    def base(self, given: Given) -> Given:
        """What the file says of the server, under what the user's options say."""
        if given.values.keys() - given.flags:  # they include a command or a configuration of their own
            return given
        path = Path(self.path).parent / self._tool.config_path
        if self.engine == "vllm":
            own = self._command(self._start_values)
        else:
            notes = [f"{path} is not here, so MindIE's defaults are taken; see --mindie-config."]
            missing = Given({"engine": "mindie"}, notes=notes if self._tool.config_path else [])
            own = mindie_config.read_config(str(path)) if os.path.isfile(path) else missing
        return dataclasses.replace(own, values=own.values | given.values, flags=given.flags)

    def space(self, model: str, base: Given, simulator: Simulator, cards: int | None) -> tuple[Space, list[str]]:
        """Also names the fields that change nothing in the simulation, which stay at their values."""
        settled = dict(base.values)
        if cards and not any(settled.get(name) for name in ("tp", "dp", "replicas")):
            settled["tp"] = cards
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
            values = vendor_fields.resolve(self.fields, choice)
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
                values,
                given,
                {name: text for name, text in exported.items() if text and not self._is_an_argument(name)},
            )

        def is_inert(field: Field) -> bool:
            choices = field.choices()
            tried = choices if field.dtype == "enum" else (choices[0], choices[-1])
            try:
                return len(choices) > 1 and len({build(self._start | {field.name: each}).key for each in tried}) == 1
            except InputError:
                return False

        inert = [field.name for field in self.fields if is_inert(field)]
        dimensions, start = [], []
        for field in self.fields:
            choices, at = field.choices(), field.start()
            if field.name in inert:
                choices, at = [choices[0 if field.value is None else at]], 0
            dimensions.append(Dimension(field.name, choices, is_ordered=not isinstance(choices[0], str)))
            start.append(at)
        return Space(dimensions, build, [tuple(start)]), inert

    def _is_an_argument(self, name: str) -> bool:
        used = {braced or bare for braced, _, bare in VARIABLE.findall(self._tool.command.others)}
        return self.engine == "vllm" and name in used | _VLLM_FIELDS.keys()
