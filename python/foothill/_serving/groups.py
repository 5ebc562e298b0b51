"""Instances behind one router that differ in their chip or their settings."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from foothill import _serving_core
from foothill._calibration import store
from foothill._io.errors import InputError
from foothill._llm.deployment import caveats
from foothill._serving.settings import MOST_CARDS, PREFILL_PREFIX, Settings, make_settings, parse_assignments
from foothill._serving.simulator import Simulated, Simulator
from foothill._serving.workload import Requests

_NOT_INHERITED = ("tp", "dp", "ep", "pp", "dcp", "pcp", "replicas", "role")


@dataclasses.dataclass(frozen=True)
class Group:
    """Like instances. In a split, their settings have a role."""

    simulator: Simulator
    settings: Settings


def parse_group(text: str) -> dict[str, str]:
    words = re.split(r"[,\s]+(?=[\w.-]+=)", text.strip())
    devices = [word for word in words if word.startswith("device=")]
    settings = parse_assignments((word for word in words if word not in devices), "--group")
    return settings | dict(word.split("=", 1) for word in devices)


def groups_of(
    simulator: Simulator, values: Mapping[str, Any], others: Iterable[Mapping[str, Any]], calibration: str | None
) -> list[Group]:
    """The server of `values`, and others that are set up as it is, but for their layout and what they say."""
    shared = {
        name: value
        for name, value in values.items()
        if name not in _NOT_INHERITED and not name.startswith(PREFILL_PREFIX)
    }
    groups = []
    for number, other in enumerate(map(dict, others), 1):
        device = other.pop("device", None)
        costs = simulator.costs if device is None else store.cost_model(device, calibration)
        settings = make_settings(shared | other, f"--group {number}")
        if settings.prefill:
            raise InputError(f"--group {number}: it is one pool, so write role=prefill in another --group")
        groups.append(Group(dataclasses.replace(simulator, costs=costs), settings))
    own = make_settings(values)
    if own.prefill:
        groups.insert(0, Group(simulator, own.prefill.replace(role="prefill")))
    groups.append(Group(simulator, own.replace(prefill=None)))
    if any(group.settings.role == "prefill" for group in groups):
        groups = [Group(each.simulator, each.settings.replace(role=each.settings.role or "decode")) for each in groups]
    return groups


def in_order(groups: Iterable[Group]) -> list[Group]:
    """As a run has its pools."""
    return sorted(groups, key=lambda group: group.settings.role != "prefill")


def doubts(groups: Iterable[Group]) -> Iterator[str]:
    for each in groups:
        yield from caveats(each.simulator.model, each.settings.quant, each.simulator.costs.chip)


def run_together(groups: Sequence[Group], requests: Requests) -> Simulated:
    groups = in_order(groups)
    roles, last = [group.settings.role for group in groups], groups[-1].simulator
    if set(roles) not in ({None}, {"prefill", "decode"}):
        raise InputError(
            "either every group both prefills and decodes, or some only prefill and the others only decode"
        )
    if (cards := sum(group.settings.cards for group in groups)) > MOST_CARDS:
        raise InputError(f"the groups have {cards:,} cards, and at most {MOST_CARDS:,} can be simulated")
    requests = requests.lengthened(last.images(groups[0].settings, requests.load)[0])
    members, caches, pools, refusals = [], [], [], []
    for at, group in enumerate(groups):
        settings, (cache,), (pool,), refused = group.simulator.start(group.settings, requests.longest)
        pool.decodes_alone, pool.joins = False, at > 0 and roles[at - 1] == roles[at]
        if settings.role != "decode":
            pool.overheads.encoder_seconds = group.simulator.images(settings, requests.load)[1]
        members.append(settings)
        caches.append(cache)
        pools.append(pool)
        refusals += [text for text in refused if text not in refusals]
    prefill = members.pop(0).replace(role=None) if roles[0] else None
    whole = members[-1].replace(role=None, prefill=prefill, groups=tuple(members[:-1]) or None)
    requests = requests if whole.streams else requests.unanswered()
    outcome = _serving_core.simulate(requests.for_core(), pools, progress=last.on_progress)
    return Simulated(whole, requests, last.model.architecture.max_positions, caches, pools, outcome, refusals)
