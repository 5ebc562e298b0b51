"""The load that the vendor's optimizer would send: its benchmark's options, and the two fields that pace it."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any

from foothill._io.errors import InputError
from foothill._serving.vllm_options import options_in
from foothill._serving.workload import make_load
from foothill._serving_core import MOST_TOKENS
from foothill._tuning.goal import MOST_CONCURRENCY, Dial
from foothill._tuning.vendor_fields import Field
from foothill._tuning.vendor_file import File
from foothill._tuning.words import expand, split_words

BENCHMARKS = "ais_bench", "vllm_benchmark"
LOAD_FIELDS = {"CONCURRENCY": "concurrency", "REQUESTRATE": "rate"}

_LOWEST_RATE = 1e-3
_PACE = {"max-concurrency": "concurrency", "request-rate": "rate"}
# Of `vllm bench serve`, by data set: the prefix that comes on top of a prompt, the prompt and the answer.
_DEFAULT_LENGTHS = {"random": (0, 1024, 128), "sonnet": (200, 350, 150), "prefix_repetition": (256, 256, 128)}
_SHAREGPT = 0, 217, 202  # the means of published runs
_HARMLESS = re.compile(
    r"host|port|base-url|endpoint.*|backend|header|insecure|label|metadata|model|served-model-name|tokenizer.*|"
    r"skip-tokenizer-init|trust-remote-code|ignore-eos|disable-tqdm|save-.*|append-result|result-.*|plot-.*|"
    r"percentile-metrics|metric-percentiles|request-id-prefix|ready-check-timeout-sec|debug|work-dir|mode|summarizer"
)


def limits_of(field: Field) -> tuple[float, float]:
    choices = field.choices()
    ends = [choices[0], choices[-1]] if isinstance(choices, range) else choices
    if not all(isinstance(each, int | float) for each in ends):
        raise InputError(f"the values of {field.name} must be numbers")
    return min(ends), max(ends)


@dataclasses.dataclass
class Benchmark:
    """`values` are those of all fields, for the $NAMEs in its options. With no name, it is the one that is set up."""

    file: File
    name: str | None
    values: Mapping[str, Any]
    notes: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if self.name not in (None, *BENCHMARKS):
            raise InputError(f"there is no benchmark {self.name!r}; choose {' or '.join(BENCHMARKS)}")
        own = {name: self._options_of(name) for name in BENCHMARKS}
        first, second = reversed(BENCHMARKS) if self.name != "ais_bench" else BENCHMARKS
        # AISBench has its lengths in Python files of its own, so the other's table is the best guess at them.
        lent = {
            name: text
            for name, text in own[second].items()
            if name not in own[first] and (first == "ais_bench" or name == "num-prompts" or not own[first])
        }
        if lent and self.name:
            self.notes.append(f"[{first}] does not give --{', --'.join(lent)}, so [{second}] is followed there.")
        self._options = lent | own[first]

    def _options_of(self, name: str) -> dict[str, str]:
        command, where = getattr(self.file, name).command, f"{name}.command.others"
        keys = {"num-prompts": command.num_prompts, "dataset-name": command.dataset_name, "datasets": command.datasets}
        words = [f"--{flag}={text}" for flag, text in keys.items() if text] + split_words(command.others, where)
        found: dict[str, str] = {}
        for option in options_in(words):
            field = (option.value or "").strip("${}").upper()
            if field in LOAD_FIELDS and LOAD_FIELDS[field] == _PACE.get(option.name):
                continue  # as the vendor passes it anyway
            filled = expand(option.words, self.values, where)
            if filled != option.words and self.name in (None, name):
                given, taken = (" ".join(each).strip() for each in (option.words, filled))
                self.notes.append(f"The benchmark's {given} is held at {taken or 'nothing'} in every trial.")
            found |= {each.name: each.value or "" for each in options_in(filled) if each.name}
        return found

    def _number(self, *names: str) -> float | None:
        """Of the first of these options that is given."""
        for name, text in [(name, self._options.pop(name)) for name in names if name in self._options]:
            try:
                if float(text) >= 0:
                    return int(text) if text.isdecimal() else float(text)
            except ValueError:
                pass
            raise InputError(f"the benchmark's --{name} needs a number from 0 up, and has {text[:40] or 'nothing'}")
        return None

    def _lengths(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        dataset = self._options.pop("datasets", self._options.pop("dataset-name", "")) or "random"
        is_chat = "sharegpt" in dataset.lower()
        kind = dataset if dataset in _DEFAULT_LENGTHS else "random"
        prefix, inputs, outputs = _SHAREGPT if is_chat else _DEFAULT_LENGTHS[kind]
        kind, own = kind.replace("_", "-"), dataset.replace("_", "-")
        shared = self._number(f"{kind}-prefix-len")
        prefix = prefix if shared is None else int(min(shared, MOST_TOKENS))
        given = {
            "input_len": self._number("input-len", f"{kind}-input-len", f"{kind}-suffix-len"),
            "output_len": self._number("output-len", *dict.fromkeys([f"{own}-output-len", f"{kind}-output-len"])),
        }
        if kind == "sonnet" and given["input_len"]:  # which counts the prefix
            given["input_len"] -= prefix
        found = {"input_len": prefix + (given["input_len"] or inputs), "output_len": given["output_len"] or outputs}
        if dataset not in _DEFAULT_LENGTHS:
            self.notes.append(f"The data set {dataset} is not read; a trace of its lengths can go in --workload.")
        if guessed := [name for name in found if given[name] is None and name not in flags]:
            taken = " ".join(f"--{name.replace('_', '-')} {found[name]}" for name in guessed)
            self.notes.append(f"The benchmark does not give its lengths, so {taken} is assumed; give your own.")
        ratio = self._number("random-range-ratio") or 0
        # Lengths are uniform within so much of their mean. Only older releases take 1, and for fixed lengths.
        spread = 1 if is_chat and len(guessed) > 1 else (ratio < 1) * ratio / math.sqrt(3)
        return found | {"prefix_len": min(prefix, flags.get("input_len", prefix)), "length_spread": spread}

    def _pace(self) -> dict[str, Any]:
        pace = {load: number for flag, load in _PACE.items() if (number := self._number(flag)) is not None}
        if ramp := self._options.pop("ramp-up-strategy", None):
            start, end = self._number("ramp-up-start-rps"), self._number("ramp-up-end-rps")
            pace |= {"rate": start or _LOWEST_RATE, "ramp_to": end or 0}
        return {name: number or None for name, number in pace.items()} | ({"ramp": ramp} if ramp else {})

    def load(self, fields: Mapping[str, Field], flags: Mapping[str, Any]) -> tuple[dict[str, Any], Dial | None]:
        """Where flags leave it open. One of rate and concurrency is searched, with the other at its most."""
        values: dict[str, Any] = {"burstiness": self._number("burstiness"), "seed": self._number("seed")}
        if "workload" not in flags:
            values |= {"requests": self._number("num-prompts"), **self._lengths(flags)}
        dial = None
        if not flags.keys() & {"concurrency", "rate"}:
            pace = self._pace()
            self.notes += [f"The benchmark's own {name} replaces {fields[name].name}." for name in pace.keys() & fields]
            # The last that has a range is searched.
            for name in sorted(fields.keys() - pace, reverse=not self.file.use_request_rate_calibration):
                lowest, highest = limits_of(fields[name])
                if name == "concurrency":
                    lowest, highest = max(int(lowest), 1), min(int(highest), MOST_CONCURRENCY)
                values[name], lowest = highest or None, max(lowest, _LOWEST_RATE)
                dial = Dial("rate" if name == "rate" else "concurrency", lowest, highest) if lowest < highest else dial
            values |= pace
        if "workload" not in flags:
            try:
                make_load(values)
            except InputError as error:
                raise InputError(f"the benchmark's load, in foothill's flags: {error}") from None
        if left := [name for name in self._options if not _HARMLESS.fullmatch(name)]:
            self.notes.append(f"The simulation leaves out the benchmark's --{', --'.join(left)}.")
        return {name: value for name, value in values.items() if value is not None} | dict(flags), dial
