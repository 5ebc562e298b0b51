"""`foothill probe`."""

from pathlib import Path

from foothill._io.errors import InputError
from foothill._io.outputs import Destinations
from foothill._io.reading import Json

FORMAT = 1
SCRIPT = Path(__file__).with_name("script.py")
DEFAULT = "foothill_probe.py"


def probe(out: str = DEFAULT) -> Json:
    """Writes a script that tries foothill's rules on a real NPU and times it, for `calibrate` and `compare`."""
    if problems := Destinations.checked({"--out": out}).write({"--out": lambda: SCRIPT.read_text(encoding="utf-8")}):
        raise InputError("; ".join(problems))
    return {"format": FORMAT, "out": out}
