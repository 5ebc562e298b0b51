"""`foothill setup`: builds the device ahead of its first use."""

from foothill._install import build
from foothill._io.reading import Json

FORMAT = 1


def setup() -> Json:
    """Builds the npu device for the installed torch, unless that has been done, and says where it is."""
    version, was_built = build.torch_version(), build.is_built()
    module = build.backend(retry=True)
    return {
        "format": FORMAT,
        "kind": "setup",
        "torch": version,
        "was_built": was_built,
        "cache": str(module.parents[1]),
    }
