"""What a process knows of the program and its launches do not show. It leaves that beside its record."""

import collections
import json
import os
from pathlib import Path

from foothill._processes.recording import Recording

TRANSFERRED = "transferred"  # where transfer_to_npu was imported
NOT_COMPILED = "not compiled"  # where a graph begins that the device would compile
NOT_CUDA_IF_COMPILED = "not cuda"  # where torch.compile took is_cuda for false
STEERED = "steered"  # a comparison that --cache-hits decided
NOT_LOADED = "not loaded"  # where a model was built from its config alone
NOT_SAVED = "not saved"  # where a checkpoint was left out
IMPORTED = "imported"  # a file of the user's

Facts = dict[str, list[tuple[str, int]]]

_left: set[tuple[str, str, str, int]] = set()


def leave(kind: str, file: str, line: int = 0) -> None:
    """For `foothill run`, if this process is under one that has not ended."""
    if (request := Recording.requested()) and (key := (request.folder, kind, file, line)) not in _left:
        _left.add(key)
        try:
            with open(Path(request.folder, f"{os.getpid()}.facts"), "a") as out:
                out.write(json.dumps([kind, file, line]) + "\n")
        except OSError:
            request.report_loss()


def read(folder: Path) -> Facts:
    # A process that was killed may leave its last line unfinished.
    rows = {tuple(json.loads(row)) for path in folder.glob("*.facts") for row in path.read_text().split("\n")[:-1]}
    found: Facts = collections.defaultdict(list)
    for kind, file, line in sorted(rows):
        found[kind].append((file, line))
    return found
