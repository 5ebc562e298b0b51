"""True findings that every run of vLLM gives, and that do no harm. They are listed as suppressed, with the reason.

Each is known by the calls that led to it, so that the same lines are still reported where it would matter.
"""

from foothill._report import races, saved
from foothill._report.record import Record

EXCUSE = "excuse"  # its key in a finding
_OUTPUTS = "/vllm/v1/worker/gpu/async_utils.py"
_WARM_UP = "vLLM's warm-up frees each step's results while they are copied to the host, and never reads those copies"
_OTHER_RANKS = "all of vLLM's workers but one free each step's results while they are copied, and never read the copies"
_FIRST_UPLOAD = (
    "vLLM refills a pinned buffer whose first upload, of zeros, it has not waited for; "
    "it uploads the buffer again before any kernel reads it"
)
_SAMPLER = "the released Triton-Ascend has no room for this kernel, but vllm-ascend requires a later build"


def _runs_through(record: Record, site: int, *calls: tuple[str, str]) -> bool:
    """Each call is the end of a file's path, and a function."""
    stack = record.stack(site)
    return all(any(frame.file.endswith(file) and frame.function == name for frame in stack) for file, name in calls)


def excuse(record: Record, raw: saved.Finding) -> str | None:
    if raw.kind in ("memory-reuse", races.MISSING_RECORD_STREAM):
        copy = raw.access("first" if raw.effect == "race" else "use")
        if copy.writes or not _runs_through(record, copy.site, (_OUTPUTS, "__init__")):
            return None
        if _runs_through(record, copy.site, ("/vllm/v1/worker/gpu/warmup.py", "warmup_kernels")):
            return _WARM_UP
        is_read = any(frame.file.endswith(_OUTPUTS) and frame.function == "get_output" for frame in record.data.frames)
        return _OTHER_RANKS if record.data.training.ranks > 1 and not is_read else None
    if raw.kind == "write-after-read":
        upload = raw.access("first")
        made = "/vllm/v1/worker/gpu/buffer_utils.py", "__init__"
        return _FIRST_UPLOAD if upload.pinned and _runs_through(record, upload.site, made) else None
    if raw.kind == "triton-memory" and raw.detail.startswith("_categorical_prepare_mass_kernel:"):
        return _SAMPLER
    return None
