"""Finds the model and the chip of a measured run, from how its file names them and what the user adds."""

import dataclasses
import os
import re
from pathlib import Path

from foothill import _chips
from foothill._io.errors import InputError
from foothill._serving.settings import Given
from foothill._serving.simulator import Simulator

_GIB = 1 << 30
# Words in a checkpoint's name that tell how it was trained or stored, and not how large it is.
_SAME_SHAPE = (
    r"instruct|chat|base|it|thinking|hf|terminus|[012]\d{3}|w\d+a\d+(c8)?|c8|(b?f|fp|int|mxfp|nvfp)\d+|awq|gptq|"
    r"quarot|quantized|dynamic|pdmix|mtp|ascend|npu"
)


def _named_chip(hardware: str, memory_gib: float | None) -> str | None:
    found = re.search(r"910[ _-]?(B2C(?![a-z])|B4[_-]1(?![\dx])|B[1-4]|9\d{3})", hardware, re.IGNORECASE)
    if found and found[1].upper() == "B4" and memory_gib and memory_gib > 32:
        return "910B4-1"
    return f"910{found[1]}" if found and _chips.built_in(f"910{found[1]}") else None


def _series(hardware: str) -> str | None:
    """Names such as "Atlas 800T A2" leave the variant of the chip open."""
    found = re.search(r"(?<![a-z])(?:(A2(?!\d)|(?:ascend)?910 ?B)|A3(?!\d)|(?:ascend)?910 ?C)", hardware, re.IGNORECASE)
    return None if found is None else "A2" if found[1] else "A3"


def _memory_gib(hardware: str) -> float | None:
    found = re.search(r"(?<!\d)(32|64) ?G", hardware, re.IGNORECASE)
    return float(found[1]) if found else None


def _is_checkpoint_of(folder: str, name: str) -> bool:
    """As vendor/Qwen3-32B-W8A8 is of Qwen3-32B, and DeepSeek-R1-Distill-Qwen-32B is not of DeepSeek-R1."""
    wanted, *parts = (re.sub(r"[-_ ]+", "-", each.lower()) for each in (folder, *re.split(r"[/\\]|--", name)))
    return any(re.fullmatch(rf"(meta-)?{re.escape(wanted)}(-({_SAME_SHAPE}))*", part) for part in parts)


@dataclasses.dataclass
class Context:
    """What the user says of the runs, for whatever their files leave open."""

    device: str | None = None
    model: str | None = None
    models: str | None = None
    given: Given = dataclasses.field(default_factory=Given)
    calibration: str | None = None
    concurrency: int | None = None
    rate: float | None = None
    prefix_len: int | None = None
    warm_prefix: bool | None = None
    _simulators: dict[object, Simulator] = dataclasses.field(default_factory=dict, init=False)

    def simulator(self, file: str, model: str, hardware: str = "", memory_gib: float | None = None) -> Simulator:
        memory_gib = memory_gib or _memory_gib(hardware)
        if memory_gib is not None and not 1 <= memory_gib <= 1 << 12:
            raise InputError(f"a card does not have {memory_gib:g} GB")
        key = self._locate(file, model), self._device(hardware, memory_gib), memory_gib
        if key not in self._simulators:
            simulator = Simulator.load(key[0], key[1], self.calibration, warn=False, given=self.given)
            self._simulators[key] = simulator
            chip = simulator.costs.chip
            # An A3 card is two devices, and is often given with the memory of both.
            if memory_gib and not (chip.series == "A3" and memory_gib * _GIB > chip.memory_bytes):
                simulator.memory_bytes = memory_gib * _GIB
        return self._simulators[key]

    def _locate(self, file: str, name: str) -> str:
        if model := self.model or (not self.models and self.given.model):
            return model
        if not name:
            raise InputError("the run names no model; give --model")
        if not self.models and (os.path.isfile(name) or os.path.isfile(os.path.join(name, "config.json"))):
            return name
        here = Path(file).resolve().parent
        folders = [Path(self.models)] if self.models else [here / "models", here.parent / "models"]
        entries = sorted(entry for folder in filter(Path.is_dir, folders) for entry in folder.iterdir())
        if alike := [
            entry for entry in entries if _is_checkpoint_of(entry.name, name) and (entry / "config.json").exists()
        ]:
            return str(max(alike, key=lambda entry: len(entry.name)))
        if os.path.exists(name) or (name.count("/") == 1 and not name.startswith("/") and not self.models):
            return name
        raise InputError(f"found no model {name[:200]!r}; give --models DIR with a folder of that name, or --model")

    def _device(self, hardware: str, memory_gib: float | None) -> str | None:
        if not hardware or (self.device and _chips.is_file(self.device)):
            return self.device
        if server := next((word for word in re.findall(r"\w+", hardware.upper()) if word in _chips.SERVERS), None):
            return str(server)
        if named := _named_chip(hardware, memory_gib):
            is_in_a_server = self.device and _chips.resolve(self.device).name == _chips.resolve(named).name
            return self.device if is_in_a_server else named
        series = _series(hardware)
        if self.device and series == _chips.resolve(self.device).series:
            return self.device
        if series is None:
            raise InputError(f"unknown hardware {hardware[:80]!r}; describe it in a TOML file, and give it as --device")
        return "910B4" if series == "A2" and memory_gib and memory_gib <= 32 else series
