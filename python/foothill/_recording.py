"""What `foothill run` asks of every process under it, through the environment."""

import dataclasses
import json
import os

_VARIABLE = "_FOOTHILL_RECORDING"

TRACE_LIMIT = 250_000  # launches of one process


@dataclasses.dataclass(frozen=True)
class Recording:
    folder: str  # each process that uses the device leaves its record here
    check: bool
    trace: bool

    def environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(dataclasses.asdict(self))}

    @staticmethod
    def cancel() -> None:
        os.environ.pop(_VARIABLE, None)

    @staticmethod
    def requested() -> "Recording | None":
        text = os.environ.get(_VARIABLE)
        return Recording(**json.loads(text)) if text else None
