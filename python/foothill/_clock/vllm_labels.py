"""Under --clock predicted, vLLM's logs and its benchmark say that their times are predicted."""

import functools
import os
import sys
from typing import Any

from foothill._hooks.after_import import after_import

KEY, PREDICTED = "clock", "predicted"  # in a benchmark's saved result
PRINTED = "These times and rates are predicted by foothill, not measured."


def _label_logs() -> None:
    prefix = os.environ.get("VLLM_LOGGING_PREFIX", "")
    if PREDICTED not in prefix:
        os.environ["VLLM_LOGGING_PREFIX"] = f"[{PREDICTED} clock] {prefix}"


def _label_benchmark() -> None:
    serve = vars(sys.modules["vllm.benchmarks.serve"])
    measure = serve["benchmark"]

    @functools.wraps(measure)
    async def benchmark(*args: Any, **kwargs: Any) -> Any:
        result = await measure(*args, **kwargs)
        print(PRINTED)
        return result | {KEY: PREDICTED}

    serve["benchmark"] = benchmark


def install() -> None:
    after_import("vllm.envs", _label_logs)
    after_import("vllm.benchmarks.serve", _label_benchmark)
