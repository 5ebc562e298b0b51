"""Which cards of which server each instance takes."""

import dataclasses
import math
from collections.abc import Sequence

from foothill import _core
from foothill._serving.settings import Settings


@dataclasses.dataclass(frozen=True)
class Place:
    server: int
    cards: range


def server_cards(chip: _core.Chip) -> int:
    """A server of 950s has eight, though fewer may be linked."""
    return max(chip.server_devices, 8) if chip.series == "A5" else chip.server_devices


def parts(pool: Settings, in_a_server: int) -> list[int]:
    """The cards that one instance takes on each of its servers: whole data-parallel ranks, or equal parts of one."""
    rank = pool.instance_cards // pool.dp
    if rank > in_a_server:
        part = max(size for size in range(1, in_a_server + 1) if rank % size == 0)
    else:
        part = in_a_server // rank * rank
    return [min(part, pool.instance_cards - at * part) for at in range(math.ceil(pool.instance_cards / part))]


def places(pools: Sequence[Settings], in_a_server: int) -> list[list[list[Place]]]:
    """By pool and instance. The largest go first, so that no server is left with a gap that nothing fits."""
    taken: list[int] = []

    def place(cards: int) -> Place:
        server = next((at for at, used in enumerate(taken) if used + cards <= in_a_server), len(taken))
        taken.extend([0] * (server == len(taken)))
        taken[server] += cards
        return Place(server, range(taken[server] - cards, taken[server]))

    order = sorted(range(len(pools)), key=lambda at: -min(pools[at].instance_cards, in_a_server))
    found = {
        at: [[place(cards) for cards in parts(pools[at], in_a_server)] for _ in range(pools[at].replicas)]
        for at in order
    }
    return [found[at] for at in range(len(pools))]
