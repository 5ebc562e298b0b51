"""npu-smi, as far as programs use it to find out whether there is an NPU, and which."""

import sys

from foothill import _chips
from foothill._install import environment
from foothill._io.errors import InputError

_BANNER = "npu-smi (virtual devices of foothill)"


def _answer(arguments: list[str]) -> list[str]:
    chip = _chips.resolve()
    name = chip.name.removeprefix("Ascend")
    cards = range(environment.installed_devices(chip))
    megabytes = chip.memory_bytes >> 20
    match arguments:
        case ["-v"]:
            return [_BANNER]
        case ["info"]:
            rows = [f"| {card:<5} {name:<12}| OK     | {f'0 / {megabytes}':<14}|" for card in cards]
            return [_BANNER, "| NPU   Name        | Health | HBM-Usage(MB) |", *rows]
        case ["info", "-l"]:
            rows = [f"\n\tNPU ID        : {card}\n\tChip Count    : 1" for card in cards]
            return [f"\tTotal Count   : {len(cards)}", *rows]
        case ["info", "-m"]:
            rows = [f"\t{card:<10}{0:<10}{card:<16}Ascend {name}" for card in cards]
            return ["\tNPU ID    Chip ID   Chip Logic ID   Chip Name", *rows]
        case ["info", "-t", "board", "-i", card, *_] if card in map(str, cards):
            return [f"\tNPU ID        : {card}", "\tChip Type     : Ascend", f"\tChip Name     : {name}"]
    raise InputError(f"foothill does not emulate {' '.join(arguments)!r}; it has info [-l | -m | -t board -i N]")


if __name__ == "__main__":
    try:
        print("\n".join(_answer(sys.argv[1:])))
    except InputError as error:
        print(f"npu-smi: {error}", file=sys.stderr)
        sys.exit(2)
