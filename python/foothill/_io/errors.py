from foothill._io import secrets

# Exit statuses.
BAD_INPUT = 2
GATE_FAILED = 3


class InputError(ValueError):
    """Something that the user gave is wrong. The message is one line, and names it."""

    def __init__(self, message: str) -> None:
        super().__init__(secrets.in_text(message))


class BuildError(ImportError):
    """The npu device could not be built against the installed torch."""
