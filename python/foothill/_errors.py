class InputError(ValueError):
    """Something that the user gave is wrong. The message is one line, and names it."""


class BuildError(ImportError):
    """The npu device could not be built against the installed torch."""
