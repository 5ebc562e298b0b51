"""Settings as the engine takes them: a command for vLLM, a config.json for MindIE."""

import dataclasses
import shlex
from typing import Any

from foothill._serving import mindie_config, vllm_command
from foothill._serving.settings import Settings
from foothill._serving.simulator import Simulator
from foothill._tuning.space import Candidate
from foothill._units import counted

# Settings that MindIE takes from its environment.
MINDIE_VARIABLES = {"NPU_MEMORY_FRACTION": "memory_fraction", "MINDIE_ASYNC_SCHEDULING_ENABLE": "async_scheduling"}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to start one pool."""

    role: str  # empty, unless prefill and decode are split
    copies: int  # how often it must be started
    cards: int  # of a copy
    words: list[str]
    environment: dict[str, str]
    config: dict[str, Any] | None = None

    def text(self) -> str:
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        command = " ".join([*variables, shlex.join(self.words)])
        if not self.role and self.copies == 1:
            return command
        instances = counted(self.copies, f"{self.role} instance".strip())
        remark = f"{instances} of {counted(self.cards, 'card')}, behind a proxy; each needs its own cards and ports"
        return f"# {remark}\n{command}"


def recipes(model: str, candidate: Candidate, simulator: Simulator, longest_request: int) -> list[Recipe]:
    settings = simulator.complete(candidate.settings, longest_request)
    roles = ["prefill", "decode"] if settings.prefill else [""]
    if settings.engine == "mindie":
        pools = zip(roles, settings.pools, candidate.settings.pools, strict=True)
        return [_for_mindie(model, candidate, role, pool, as_set) for role, pool, as_set in pools]
    found = []
    for role, pool in zip(roles, settings.pools, strict=True):
        transfer = vllm_command.transfer_config(settings, pool) if role else None
        if not role and not simulator.model.architecture.experts:  # then data-parallel ranks are replicas
            pool = pool.replace(dp=pool.dp * pool.replicas, replicas=1)
        words = vllm_command.write_command(model, pool, candidate.given.other_arguments, transfer)
        found.append(Recipe(role, pool.replicas, pool.instance_cards, words, dict(candidate.environment)))
    return found


def _for_mindie(model: str, candidate: Candidate, role: str, pool: Settings, as_set: Settings) -> Recipe:
    config = mindie_config.write_config(model, pool, candidate.given.config)
    if role:
        mindie_config.put(config, "ServerConfig.inferMode", "dmi")
    values = {variable: getattr(as_set, name) for variable, name in MINDIE_VARIABLES.items()}
    environment = {variable: f"{value:g}" for variable, value in values.items() if value is not None}
    cards = pool.replicas * pool.instance_cards
    return Recipe(role, 1, cards, ["mindieservice_daemon"], {**candidate.environment, **environment}, config)
