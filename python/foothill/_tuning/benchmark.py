"""Puts a real trial's server under load with the user's own benchmark."""

import time
from collections.abc import Callable
from pathlib import Path

from foothill._io.reading import Json
from foothill._serving.readers import bench_results
from foothill._serving.readers.recognition import is_benchmark
from foothill._tuning.process import POLL_SECONDS, TrialFailed, ending, running
from foothill._tuning.templates import Template


def run_benchmark(command: Template, values: Json, key: str | None, log: Path, watch: Callable[[], None]) -> Json:
    results = Path(values["result_dir"])
    results.mkdir()
    words, variables = command.fill(values)
    with running(words, ({"OPENAI_API_KEY": key} if key else {}) | variables, log) as benchmark:
        while (status := benchmark.status()) is None:
            watch()
            time.sleep(POLL_SECONDS)
    watch()
    if status:
        raise TrialFailed(f"the benchmark {ending(status)}")
    paths = filter(is_benchmark, map(str, sorted(results.rglob("*.json"))))
    if not (saved := [each for path in paths for each in bench_results.results_in(path)]):
        raise TrialFailed("the benchmark left no result in {result_dir}")
    result, figures = bench_results.parse(saved[-1].document, "the benchmark's result")
    if not result.completed:
        raise TrialFailed("no request of the benchmark completed")
    return {
        **figures,
        **result.model_dump(include={"completed", "total_input_tokens"}),
        "total_output_tokens": result.total_output_tokens or 0,
        "failed": result.failures,
    }
