"""The profiler's files, in the vendor's layout."""

import bisect
import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foothill import _core
from foothill._io import chrome_trace, writing
from torch_npu.npu.mstx import Range

FORMAT = 1
SOURCE = "predicted by foothill"

Kernel = dict[str, Any]

_RANGES = 1000  # their process in a trace, whose other processes are devices
_DTYPES = {"float32": "FLOAT", "float64": "DOUBLE", "bfloat16": "DT_BF16"}


def _range_events(kernels: Sequence[Kernel], ranges: Sequence[Range]) -> list[Any]:
    """Each over the kernels that were launched within it. One without any is a mark after the kernel before it."""
    numbers, events = [kernel["number"] for kernel in kernels], []
    for each in ranges if kernels else ():
        first, last = (bisect.bisect_left(numbers, number) for number in (each.launches.start, each.launches.stop))
        if inside := kernels[first:last]:
            times = min(kernel["start"] for kernel in inside) / 1e6, max(kernel["end"] for kernel in inside) / 1e6
            events.append(chrome_trace.span(_RANGES, 1, each.message, "mstx", *times, {"domain": each.domain}))
        else:
            time = kernels[first - 1]["end"] if first else kernels[0]["start"]
            events.append(chrome_trace.instant(_RANGES, 1, each.message, time / 1e6))
    return [chrome_trace.process_name(_RANGES, "mstx"), *events] if events else []


def write_trace(path: Path, kernels: Sequence[Kernel], ranges: Sequence[Range], chip: _core.Chip) -> None:
    devices = sorted({kernel["stream"]["device"] for kernel in kernels})
    events = [chrome_trace.process_name(device, f"npu:{device} {chip.name}, {SOURCE}") for device in devices]
    threads: dict[tuple[int, int], int] = {}
    for kernel in kernels:
        device, stream = kernel["stream"]["device"], kernel["stream"]["index"]
        if (device, stream) not in threads:
            threads[device, stream] = len(threads) + 1  # Perfetto takes 0 for the thread with the process's number
            events.append(chrome_trace.thread_name(device, len(threads), f"Stream {stream}"))
        times, details = (kernel["start"] / 1e6, kernel["end"] / 1e6), {"step": kernel["step"]}
        events.append(chrome_trace.span(device, threads[device, stream], kernel["op"], "kernel", *times, details))
    events += _range_events(kernels, ranges)
    about = {"ph": "M", "name": "foothill", "pid": 0, "args": {"format": FORMAT, "times": "predicted"}}
    writing.write_text(str(path), "[\n" + ",\n".join(map(json.dumps, [about, *events])) + "\n]\n")


def write_metadata(path: Path, metadata: dict[str, Any]) -> None:
    writing.write_text(str(path), json.dumps(metadata) + "\n")


def _tensor_columns(side: str, tensors: list[dict[str, Any]]) -> dict[str, str]:
    return {
        f"{side} Shapes": '"' + ";".join(",".join(map(str, tensor["shape"])) for tensor in tensors) + '"',
        f"{side} Data Types": ";".join(_DTYPES.get(tensor["dtype"], tensor["dtype"].upper()) for tensor in tensors),
        f"{side} Formats": ";".join(tensor["format"] for tensor in tensors),
    }


def _row(task: int, kernel: Kernel, waited: int, chip: _core.Chip) -> dict[str, object]:
    collective = kernel["op"].startswith("hccl::")
    return {
        "Step Id": kernel["step"],
        "Device_id": kernel["stream"]["device"],
        "Task ID": task,
        "Stream ID": kernel["stream"]["index"],
        "Name": kernel["op"],
        "Type": kernel["op"].partition("::")[2].partition(".")[0],
        "Accelerator Core": "HCCL" if collective else "AI_CORE" if kernel["on_cube"] else "AI_VECTOR_CORE",
        "Start Time(us)": f"{kernel['start'] / 1e6:.3f}",
        "Duration(us)": f"{(kernel['end'] - kernel['start']) / 1e6:.3f}",
        "Wait Time(us)": f"{waited / 1e6:.3f}",
        "Block Dim": chip.cube_cores if kernel["on_cube"] else chip.vector_cores,
        **_tensor_columns("Input", [tensor for tensor in kernel["tensors"] if not tensor["written"]]),
        **_tensor_columns("Output", [tensor for tensor in kernel["tensors"] if tensor["written"]]),
        "Source": f"{SOURCE} (format {FORMAT})",
    }


def write_kernel_details(path: Path, kernels: Sequence[Kernel], chip: _core.Chip) -> None:
    blank = {
        "op": "",
        "step": 0,
        "stream": {"device": 0, "index": 0},
        "start": 0,
        "end": 0,
        "on_cube": False,
        "tensors": [],
    }
    text = io.StringIO()
    writer = csv.DictWriter(text, list(_row(0, blank, 0, chip)))
    writer.writeheader()
    free_at: dict[int, int] = {}
    for task, kernel in enumerate(kernels):
        stream = kernel["stream"]["handle"]
        writer.writerow(_row(task, kernel, kernel["start"] - free_at.get(stream, kernel["start"]), chip))
        free_at[stream] = kernel["end"]
    writing.write_text(str(path), text.getvalue())
