"""Settings as the engine takes them: a command for vLLM, a config.json for MindIE."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from foothill._io import secrets
from foothill._io.open_words import as_written, left_open, parts_of, quoted
from foothill._io.units import counted
from foothill._serving.readers import mindie_config
from foothill._serving.settings import Given, Settings
from foothill._serving.simulator import Simulator
from foothill._tuning import vllm_recipe
from foothill._tuning.space import Candidate

# Settings that MindIE takes from its environment.
MINDIE_VARIABLES = {"NPU_MEMORY_FRACTION": "memory_fraction", "MINDIE_ASYNC_SCHEDULING_ENABLE": "async_scheduling"}
_VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to start one pool."""

    role: str  # empty, unless prefill and decode are split
    copies: int  # how often it must be started
    cards: int  # of a copy
    words: list[str]
    environment: dict[str, str]
    config: dict[str, Any] | None = None
    sourced: Sequence[str] = ()
    remarks: Sequence[str] = ()

    def _words_to_show(self) -> list[str]:
        secret = secrets.positions(self.words)

        def shown(at: int, word: str) -> str:
            name, equals, value = word.partition("=")
            if at in secret:
                return _without_secret(secret[at], word)
            return name + equals + _without_secret(name, value) if word.startswith("-") else _without_secret("", word)

        return [shown(at, word) for at, word in enumerate(self.words)]

    def text(self) -> str:
        """To paste into a shell. A secret has a variable in its place."""
        variables = [f"{name}={quoted(_without_secret(name, value))}" for name, value in self.environment.items()]
        command = " ".join([*variables, *map(quoted, self._words_to_show())])
        remarks = list(self.remarks)
        if self.role or self.copies > 1:
            instances = counted(self.copies, f"{self.role} instance".strip())
            remarks += [
                f"{instances} of {counted(self.cards, 'card')}, behind a proxy; each needs its own cards and ports"
            ]
        sources = [f"source {quoted(file)}" for file in self.sourced]
        return "\n".join([*(f"# {remark}" for remark in remarks), *sources, command])


def _without_secret(name: str, value: str) -> str:
    """The shell refuses to start the command while the variable is not set."""
    variable = left_open("${" + (re.sub(r"\W", "_", name.lstrip("-")).upper() or "SECRET") + ":?}")
    if secrets.is_secret(name) and value and [as_written(value)] != parts_of(value):
        return variable
    masked = secrets.in_word(value)
    return value if masked == value else masked.replace(secrets.MASK, left_open("${SECRET:?}"))


def _exports(given: Given, role: str, copies: int, cards: int) -> tuple[dict[str, str], list[str]]:
    """The script's that hold for this layout, and remarks on the others."""
    exports = dict((given.prefill or given).exports if role == "prefill" else given.exports)
    visible = exports.get(_VISIBLE, "")
    if visible and not parts_of(visible) and (copies > 1 or visible.count(",") + 1 < cards):
        del exports[_VISIBLE]
        return exports, [f"the script's {_VISIBLE} is left out: it does not fit this layout"]
    return exports, []


def recipes(model: str, candidate: Candidate, simulator: Simulator, longest_request: int) -> list[Recipe]:
    settings = simulator.complete(candidate.settings, longest_request)
    roles = ["prefill", "decode"] if settings.prefill else [""]
    if settings.engine == "mindie":
        pools = zip(roles, settings.pools, candidate.settings.pools, strict=True)
        return [_for_mindie(model, candidate, role, pool, as_set) for role, pool, as_set in pools]
    found = []
    for role, pool in zip(roles, settings.pools, strict=True):
        transfer = vllm_recipe.transfer_config(settings, pool) if role else None
        if not role and not simulator.model.architecture.experts:  # then data-parallel ranks are replicas
            pool = pool.replace(dp=pool.dp * pool.replicas, replicas=1)
        words = vllm_recipe.write_command(model, pool, candidate.given.other_arguments, transfer)
        size, given = (pool.replicas, pool.instance_cards), candidate.given
        exports, remarks = _exports(given, role, *size)
        found.append(Recipe(role, *size, words, {**exports, **candidate.environment}, None, given.sourced, remarks))
    return found


def _for_mindie(model: str, candidate: Candidate, role: str, pool: Settings, as_set: Settings) -> Recipe:
    config = mindie_config.write_config(model, pool, candidate.given.config)
    if role:
        mindie_config.put(config, "ServerConfig.inferMode", "dmi")
    values = {variable: getattr(as_set, name) for variable, name in MINDIE_VARIABLES.items()}
    environment = {variable: f"{value:g}" for variable, value in values.items() if value is not None}
    cards = pool.replicas * pool.instance_cards
    return Recipe(role, 1, cards, ["mindieservice_daemon"], {**candidate.environment, **environment}, config)
