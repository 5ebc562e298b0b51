"""Puts a real trial's server under load with the user's own benchmark."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from foothill._clock import vllm_labels
from foothill._install import decision
from foothill._io.reading import Json
from foothill._serving.readers import bench_results
from foothill._serving.readers.recognition import is_benchmark
from foothill._tuning.process import POLL_SECONDS, TrialFailed, ending, running
from foothill._tuning.templates import Template


def run_to_end(words: Sequence[str], variables: dict[str, str], log: Path, watch: Callable[[], None]) -> None:
    with running(words, variables, log) as benchmark:
        while (status := benchmark.status()) is None:
            watch()
            time.sleep(POLL_SECONDS)
    watch()
    if status:
        raise TrialFailed(f"the benchmark {ending(status)}")


def run_benchmark(
    command: Template, values: Json, key: str | None, log: Path, watch: Callable[[], None], around: dict[str, str]
) -> Json:
    results = Path(values["result_dir"])
    results.mkdir()
    words, variables = command.fill(values)
    run_to_end(words, ({"OPENAI_API_KEY": key} if key else {}) | variables | around, log, watch)
    paths = filter(is_benchmark, map(str, sorted(results.rglob("*.json"))))
    if not (saved := [each for path in paths for each in bench_results.results_in(path)]):
        raise TrialFailed("the benchmark left no result in {result_dir}")
    if decision.CLOCK in around:  # its figures will be shown as predicted
        saved[-1].document.pop(vllm_labels.KEY, None)
    result, figures = bench_results.parse(saved[-1].document, "the benchmark's result")
    if not result.completed:
        raise TrialFailed("no request of the benchmark completed")
    return {
        **figures,
        **result.model_dump(include={"completed", "total_input_tokens"}),
        "total_output_tokens": result.total_output_tokens or 0,
        "failed": result.failures,
    }
