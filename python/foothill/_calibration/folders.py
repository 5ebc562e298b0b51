"""What each file in a profiler's folder is, by its name: one to read, one that repeats another, or one of no use."""

import fnmatch
import itertools
from collections.abc import Sequence
from pathlib import Path

MAX_FILES = 10_000

# Where a profile has the same timings twice, the first of these that it has is read.
_SOURCES = {
    "kernels": ("kernel_details*.csv", "op_summary*.csv", "ascend_pytorch_profiler*.db", "msprof_*.db"),
    "calls": ("api_statistic*.csv",),
    "collectives": ("communication.json",),
}
_INSTEAD = "give kernel_details.csv, or the profile's whole folder"
RAW = (
    "the profiler's raw data; if it has not been exported, run torch_npu.profiler.profiler.analyse(FOLDER) "
    "or `msprof --export=on --output=FOLDER`"
)
_OF_NO_USE = {
    "op_statistic*.csv task_time*.csv": f"kernel times without shapes; {_INSTEAD}",
    "operator_details*.csv": f"PyTorch's operators, without their kernels or data types; {_INSTEAD}",
    "step_trace*.csv": "totals of whole steps; set them beside what `foothill run` predicts for the program",
    "trace_view*.json msprof_*.json step_trace*.json": f"a timeline, for a trace viewer; {_INSTEAD}",
    "communication_matrix*.json communication_statistic*.csv analysis.db communication_analyzer.db": "sums of traffic; "
    "give communication.json or ascend_pytorch_profiler*.db, of all ranks",
    "memory_record*.csv operator_memory*.csv npu_mem*.csv npu_module_mem*.csv": "memory, not time; set it beside the "
    "peak that `foothill run` reports",
    "hccs*.csv nic*.csv roce*.csv pcie*.csv soc_pmu*.csv l2_cache*.csv data_preprocess*.csv": "counters, from which "
    f"no kernel's time follows; {_INSTEAD}",
    "profiler_info*.json profiler_metadata.json analyse.done": "settings, of which only the groups of ranks are read",
}


def _matches(path: Path, pattern: str) -> bool:
    return fnmatch.fnmatchcase(path.name.lower(), pattern)


def is_named_as_source(path: Path) -> bool:
    return any(_matches(path, pattern) for patterns in _SOURCES.values() for pattern in patterns)


def is_kernel_table(path: Path) -> bool:
    return any(_matches(path, pattern) for pattern in _SOURCES["kernels"] if pattern.endswith(".csv"))


def _is_raw(path: Path) -> bool:
    return any(up.name.startswith("PROF_") or up.name == "FRAMEWORK" for up in path.parents)


def is_raw_folder(path: Path) -> bool:
    """These hold thousands of files."""
    return path.name in ("data", "sqlite") and _is_raw(path)


def why_not(path: Path) -> str | None:
    """With what to do, for a file that the profiler writes and that has nothing to calibrate."""
    named = (why for names, why in _OF_NO_USE.items() if any(_matches(path, each) for each in names.split()))
    return next(named, RAW if _is_raw(path) and not is_named_as_source(path) else None)


def _profile_of(path: Path, outputs: set[Path]) -> tuple[Path, bool]:
    """The folder of its profile, and whether it is CANN's copy of what PyTorch's profiler gives."""
    if path.parent.name == "ASCEND_PROFILER_OUTPUT":
        return path.parent.parent, False
    own = next((up for up in path.parents if up.name.startswith("PROF_")), path.parent)
    return (own.parent, True) if own.name.startswith("PROF_") and own.parent in outputs else (own, False)


def repeated(files: Sequence[Path]) -> set[Path]:
    """Those whose timings another file of the same profile has too."""
    outputs = {file.parent.parent for file in files if file.parent.name == "ASCEND_PROFILER_OUTPUT"}
    ranked: dict[tuple[Path, str], dict[Path, tuple[int, bool]]] = {}
    for file, (content, patterns) in itertools.product(filter(is_named_as_source, files), _SOURCES.items()):
        profile, is_copy = _profile_of(file, outputs)
        for place in (place for place, pattern in enumerate(patterns) if _matches(file, pattern)):
            ranked.setdefault((profile, content), {})[file] = place, is_copy
    found = {file for each in ranked.values() for file, rank in each.items() if rank > min(each.values())}
    # A database has all three.
    whole = {
        profile
        for (profile, _), each in ranked.items()
        if any(file.suffix.lower() == ".db" and file not in found for file in each)
    }
    return found | {
        file
        for (profile, content), each in ranked.items()
        if profile in whole and content != "kernels"
        for file in each
    }
