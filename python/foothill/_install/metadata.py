"""Package metadata for torch_npu, by which libraries such as diffusers decide to use an NPU."""

import importlib.metadata
import os
from pathlib import Path

from foothill._install import layout


def torch_release() -> str:
    """The vendor's package carries the number of the torch that it is for."""
    return importlib.metadata.version("torch").partition("+")[0]


class TorchNpu(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        return f"Metadata-Version: 2.1\nName: torch_npu\nVersion: {torch_release()}\nSummary: Emulated by foothill\n"

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(layout.COMPAT, path)
