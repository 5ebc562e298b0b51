"""The options that make one task of several alike subgraphs, in the core's terms."""

import re
from collections.abc import Mapping
from typing import Any

from foothill import _tile_core

OPTIONS = ("vec_nbuffer_setting", "cube_l1_reuse_setting", "cube_nbuffer_setting")  # as in Merges
NUMBERED = re.compile(r"DEFAULT|func(\d{1,9})_(\d{1,9})")
SIDES = {"auto": -1, "left": 0, "right": 1}

Entries = tuple[tuple[int | str, int, int], ...]  # each a key, a count, and the operand to reuse


def entries(setting: Mapping[int | str, Any]) -> Entries:
    pairs = ((key, value if isinstance(value, (tuple, list)) else (value, "auto")) for key, value in setting.items())
    return tuple((key, count, SIDES[side]) for key, (count, side) in pairs)


def for_core(option: str, given: Entries) -> list[_tile_core.Merge]:
    merges = []
    for key, count, operand in given:
        label, group, function = "", -1, -1
        if isinstance(key, int):
            group = key
        elif not (numbered := NUMBERED.fullmatch(key)):
            label = key
        elif numbered[1]:
            function, group = map(int, numbered.groups())
        merges.append(_tile_core.Merge(f"{option}[{key!r}]", count, label, group, function, operand))
    return merges
