"""What `foothill run` and `pytest --foothill` ask of every process under them, through the environment."""

import contextlib
import dataclasses
import json
import os
import sys

RECORDING = "_FOOTHILL_RECORDING"  # the variable
TRACE_LIMIT = 250_000  # launches of one process


@dataclasses.dataclass(frozen=True)
class Recording:
    folder: str  # each process that uses the device leaves its record here
    check: bool
    trace: bool

    def environment(self) -> dict[str, str]:
        return {RECORDING: json.dumps(dataclasses.asdict(self))}

    @staticmethod
    def requested() -> "Recording | None":
        text = os.environ.get(RECORDING)
        return Recording(**json.loads(text)) if text else None

    @property
    def token(self) -> str:
        """A file that is there until some process fails to write. To remove it takes no room."""
        return os.path.join(self.folder, "token")

    def report_failure(self, error: BaseException) -> None:
        """The device did not load in this process."""
        about = {"command": sys.orig_argv, "reason": str(error) or type(error).__name__}
        try:
            with open(os.path.join(self.folder, f"{os.getpid()}.failure"), "w") as file:
                json.dump(about, file)
        except OSError:
            self.report_loss()

    def report_loss(self) -> None:
        """This process could not write something."""
        with contextlib.suppress(OSError):
            os.unlink(self.token)
