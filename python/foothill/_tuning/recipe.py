"""Settings as the engine takes them: a command for vLLM, a config.json for MindIE."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from foothill._io.open_words import parts_of
from foothill._io.units import counted
from foothill._llm.deployment import scheme
from foothill._serving import rules
from foothill._serving.readers import mindie_config
from foothill._serving.settings import Settings
from foothill._serving.simulator import Simulator
from foothill._serving.start import strictly
from foothill._serving.vllm_options import TRANSFER, options_in
from foothill._tuning.mindie_recipe import make_whole
from foothill._tuning.placement import parts, server_cards
from foothill._tuning.space import Candidate
from foothill._tuning.vllm_extras import extras
from foothill._tuning.vllm_recipe import transfer_config, with_options, write_command

# Settings that MindIE takes from its environment.
MINDIE_VARIABLES = {"NPU_MEMORY_FRACTION": "memory_fraction", "MINDIE_ASYNC_SCHEDULING_ENABLE": "async_scheduling"}
VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"
# They say where the ranks of the user's own layout ran.
_OF_A_SERVER = (
    *(f"data-parallel-{name}" for name in ("size-local", "start-rank", "rank", "address", "rpc-port", "backend")),
    *("data-parallel-hybrid-lb", "data-parallel-external-lb", "data-parallel-multi-port-external-lb"),
    *("headless", "device-ids", "nnodes", "node-rank", "master-addr", "master-port"),
)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to start one pool, but for what differs from server to server."""

    role: str  # empty, unless prefill and decode are split
    pool: Settings
    copies: int  # how often it must be started
    words: list[str]
    environment: dict[str, str]
    config: dict[str, Any] | None = None
    sourced: Sequence[str] = ()
    remarks: Sequence[str] = ()


def recipes(model: str, candidate: Candidate, simulator: Simulator, longest_request: int) -> list[Recipe]:
    settings = simulator.complete(candidate.settings, longest_request)
    write = _for_mindie if settings.engine == "mindie" else _for_vllm
    return [
        write(model, candidate, simulator, settings, role, pool)
        for role, pool in zip(settings.roles, settings.pools, strict=True)
    ]


def _on_the_checkpoint(simulator: Simulator, pool: Settings) -> list[str]:
    model, chip = simulator.model, simulator.costs.chip
    found = rules.refusals(pool.replace(prefill=None), model, chip, simulator.given, rules=rules.OF_THE_CHECKPOINT)
    remarks = [f"This checkpoint will not load: {refusal}." for refusal in found]
    if pool.quant and pool.quant != model.quant and {pool.quant, model.quant} != {"bf16", "fp16"}:
        maker = ", as ModelSlim makes it" * pool.quant.startswith("w")
        remarks.append(f"{model.name} is {model.quant}: serve a {pool.quant} checkpoint of it{maker}.")
    return remarks


def _for_vllm(
    model: str, candidate: Candidate, simulator: Simulator, settings: Settings, role: str, pool: Settings
) -> Recipe:
    checkpoint, chip, given = simulator.model, simulator.costs.chip, candidate.given.side(role == "prefill")
    pool = pool.replace(quant=pool.quant and scheme(checkpoint, pool.quant))
    if not role and not checkpoint.architecture.experts and pool.instance_cards <= server_cards(chip):
        joined = pool.replace(dp=pool.dp * pool.replicas, replicas=1)  # the same replicas, and no proxy is needed
        if len(simulator.refusals(strictly(joined))) == len(simulator.refusals(strictly(pool))):
            pool = joined
    own = extras(given, pool, role, checkpoint, chip)
    changes: dict[str, Any] = dict.fromkeys(_OF_A_SERVER)
    if role:
        changes[TRANSFER] = transfer_config(settings, pool, checkpoint.family, given.transfer)
    if settings.role:
        own.remarks.append("This is one side of a split: add the other's sizes to kv_connector_extra_config.")
    if replaced := dict.fromkeys(f"--{each.name}" for each in options_in(own.words) if each.name in changes):
        own.remarks.append(f"Set anew for this layout, or left out: {', '.join(replaced)}.")
    copies = pool.replicas * len(parts(pool, server_cards(chip)))
    visible = own.exports.get(VISIBLE, "")
    if visible and (copies > 1 or (not parts_of(visible) and visible.count(",") + 1 < pool.instance_cards)):
        del own.exports[VISIBLE]
        own.remarks.append(f"The script's {VISIBLE} is left out: it does not fit this layout.")
    words = write_command(model, pool, with_options(own.words, changes))
    remarks = [*_on_the_checkpoint(simulator, pool), *own.remarks]
    return Recipe(role, pool, copies, words, {**own.exports, **candidate.environment}, None, given.sourced, remarks)


def _for_mindie(
    model: str, candidate: Candidate, simulator: Simulator, settings: Settings, role: str, pool: Settings
) -> Recipe:
    checkpoint = simulator.model
    config = mindie_config.write_config(model, pool, candidate.given.config, server_cards(simulator.costs.chip))
    make_whole(config, checkpoint)
    if role:
        mindie_config.put(config, "ServerConfig.inferMode", "dmi")
    as_set = candidate.settings.pools[0 if role == "prefill" else -1]
    values = {variable: getattr(as_set, name) for variable, name in MINDIE_VARIABLES.items()}
    environment = {variable: f"{value:g}" for variable, value in values.items() if value is not None}

    remarks = _on_the_checkpoint(simulator, pool.replace(quant=pool.quant and scheme(checkpoint, pool.quant)))
    cards = mindie_config.get(config, "BackendConfig.npuDeviceIds")
    daemons, servers = math.ceil(pool.replicas / len(cards)), math.ceil(pool.instance_cards / len(cards[0]))
    if role:
        remarks.append(f"{counted(pool.replicas, f'{role} instance')}, which MindIE's controller starts in Kubernetes.")
    elif daemons > 1:
        last = f"; the last has only {pool.replicas % len(cards)}" * bool(pool.replicas % len(cards))
        remarks.append(
            f"The file is for {len(cards)} of the {pool.replicas} instances. Start it {daemons} times, each on cards "
            f"and ports of its own, behind a load balancer{last}."
        )
    if servers > 1:
        remarks.append(
            f"An instance takes {servers} servers. Start it on each, with RANK_TABLE_FILE and MIES_CONTAINER_IP set."
        )
    environment = {**candidate.environment, **environment}
    return Recipe(role, pool, daemons * servers, ["mindieservice_daemon"], environment, config, (), remarks)
