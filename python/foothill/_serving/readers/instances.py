"""Tells which commands are nodes or ranks of one instance, and which start a further one."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from foothill._serving.readers import vllm_objects
from foothill._serving.readers.vllm_command import Server
from foothill._serving.settings import make_settings
from foothill._serving.vllm_options import SIZES, options_in

LAUNCHER = re.compile(r"launch\w*_dp\w*\.py")
_RANKS = ("data-parallel-start-rank", "data-parallel-rank", "node-rank")
_NAMES_A_SIDE = {
    "prefill": re.compile(r"(?i)prefill|(?<![a-z])p\d*[_.]"),
    "decode": re.compile(r"(?i)decode|(?<![a-z])d\d*[_.]"),
}
_CARDS_OF_A_NODE = 8, 16


@dataclasses.dataclass
class Launch:
    """A line that runs vllm-ascend's launcher, which starts a template once for each rank of a node."""

    sizes: dict[str, int]
    leads: bool
    text: str

    def fits(self, sizes: Mapping[str, int]) -> bool:
        return all(name in sizes and sizes[name] == self.sizes.get(name) for name in ("dp", "tp"))


def launch_in(words: Sequence[str]) -> Launch | None:
    if not any(map(LAUNCHER.search, words[:4])):
        return None
    values = {"tp-size": "1", "pp-size": "1", "pcp-size": "1"} | {each.name: each.value for each in options_in(words)}
    sizes = {name: int(size) for name in SIZES if re.fullmatch(r"\d{1,9}", size := str(values.get(f"{name}-size")))}
    return Launch(sizes, values.get("dp-rank-start", "0") == "0", " ".join(words)) if "dp-size" in values else None


def launches_by_role(launches: Sequence[Launch], transfers: Sequence[Mapping[str, Any]]) -> dict[str, list[Launch]]:
    """Only a line's sizes, its words and its place tell which template it runs. `transfers` are the templates'."""
    roles = [vllm_objects.role_in(transfer) for transfer in transfers]
    sides = {role: vllm_objects.sizes_in(transfers, role) for role in roles}
    leaders = sum(launch.leads for launch in launches)
    found: dict[str, list[Launch]] = {role: [] for role in roles}
    role = ""
    for at, launch in enumerate(launches if roles else ()):
        fitting = [role for role in found if launch.fits(sides[role])]
        named = [role for role in found if role and _NAMES_A_SIDE[role].search(launch.text)]
        if len(fitting) == 1 or len(named) == 1:
            role = (fitting if len(fitting) == 1 else named)[0]
        elif len(launches) == len(roles):
            role = roles[at]
        elif launch.leads or role not in found:
            is_early = launch.sizes != launches[-1].sizes or 2 * sum(each.leads for each in launches[:at]) < leaders
            role = roles[0] if is_early and launch.sizes == launches[0].sizes else roles[-1]
        found[role].append(launch)
    general = [launch for launch in launches if "dp" not in launch.sizes]  # to be filled in for each side
    return {
        role: [each for each in lines if each.fits(sides[role])] or lines or general for role, lines in found.items()
    }


def is_follower(server: Server) -> bool:
    """A further node or rank of an instance that another command leads."""
    return "headless" in server.options or any(re.fullmatch(r"[1-9]\d*", server.value(name)) for name in _RANKS)


def are_unlike(first: Server, other: Server) -> bool:
    """They cannot be replicas. The nodes of a split often keep one model under several paths."""
    layouts = {make_settings(server.given.values).layout_label() for server in (first, other)}
    return len(layouts) > 1 or (first.given.model != other.given.model and not first.role)


def starts_another(server: Server, earlier: Sequence[Server]) -> bool:
    """Of a text that may tell of several deployments, one after the other."""
    if not earlier or is_follower(server):
        return False
    if not server.role or not earlier[0].role:
        return (
            are_unlike(earlier[0], server)
            or server.role != earlier[0].role
            or server.value("port") == earlier[0].value("port")
        )
    peer = next((each for each in earlier if each.role == server.role), None)
    return peer is not None and (earlier[-1].role != server.role or are_unlike(peer, server))


def count(leaders: Sequence[Server], launches: Sequence[Launch]) -> int:
    """Of the instances of one pool."""
    first = leaders[0]
    if launches:
        return max(1, sum(launch.leads and launch.sizes == launches[0].sizes for launch in launches))
    if known := sum(all(each.value(name).isdecimal() for name in _RANKS if name in each.options) for each in leaders):
        return known
    # Each is a node's template. Those of one instance mostly have the same connector.
    cards = make_settings(first.given.values).instance_cards
    fewest, most = (len(leaders) // math.ceil(cards / size) for size in _CARDS_OF_A_NODE)
    found = max(1, fewest, min(len({str(server.given.transfer) for server in leaders}), most))
    if len(leaders) > 1:
        name = f"{first.role} commands".strip()
        setting = "--prefill-replicas" if first.role == "prefill" else "--replicas"
        first.given.notes.append(
            f"The ranks of the {len(leaders)} {name} are not known, and they are taken for "
            f"{found} instance{'s' * (found > 1)}; paste the launcher's lines too, or give {setting}."
        )
    return found
