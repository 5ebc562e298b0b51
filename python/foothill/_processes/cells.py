"""Source that is in no file, such as a notebook's cells. A process leaves it beside its record, for the report."""

import contextlib
import json
import linecache
import os
import sys
from pathlib import Path

_titles: dict[str, str] = {}  # of other processes' cells


def title(file: str) -> str | None:
    """Such as "Cell In[3]"."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    named = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(file)
    return " ".join(named) if named else _titles.get(file)


def save(folder: str) -> None:
    # Only what was put there by hand has no time of modification. Every `python -c` has the name <string>.
    kept = {file: entry for file, entry in linecache.cache.copy().items() if len(entry) == 4 and entry[1] is None}
    cells = {file: [title(file), entry[2]] for file, entry in kept.items() if file != "<string>"}
    if cells:
        with contextlib.suppress(OSError):  # the findings still have their lines' numbers
            Path(folder, f"{os.getpid()}.cells").write_text(json.dumps(cells))


def load(folder: Path) -> None:
    for path in folder.glob("*.cells"):
        with contextlib.suppress(OSError, ValueError):  # its process was killed as it wrote
            for file, (name, lines) in json.loads(path.read_text()).items():
                linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
                _titles.update({file: name} if name else {})
