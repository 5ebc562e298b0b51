"""`python -m serving_cast.main`: instances under an evenly paced load."""

import argparse
import dataclasses
import os
import sys
from collections.abc import Iterator, Sequence

from foothill._calibration import store
from foothill._io import terminal, writing
from foothill._io.documents import json_text
from foothill._io.errors import InputError
from foothill._io.outputs import Destinations
from foothill._serving import diagnosis, metrics
from foothill._serving.groups import Group, run_together
from foothill._serving.settings import Given, make_settings
from foothill._serving.simulation import verdict_on
from foothill._serving.simulator import Simulator
from foothill._serving.workload import Requests, make_load, make_requests
from serving_cast import _report
from serving_cast._config import Config
from tensor_cast._commands import options, running, serving

FORMAT = 1
_JSON_FLAG = "--output_json"


def _groups(config: Config, simulator: Simulator, requests: Requests) -> Iterator[Group]:
    for number, each in enumerate(config.groups, 1):
        try:
            values = config.settings(each, simulator.model.architecture.experts > 0)
            own = dataclasses.replace(simulator, costs=store.cost_model(each.device_type, None), given=Given(values))
            settings = make_settings(own.as_measured(values), "")
            own.start(settings, requests.longest)  # so that an error names its group
        except InputError as error:
            raise InputError(f"{config.instance_path}: instance_groups.{number}: {error}") from None
        yield Group(own, settings)


def _simulate(arguments: argparse.Namespace) -> None:
    config = Config(arguments.instance_config_path, arguments.common_config_path)
    try:
        simulator = Simulator.load(config.model.name, None, None, warn=False)
        requests = make_requests(make_load(config.load()))
    except InputError as error:
        raise InputError(f"{config.common_path}: {error}") from None
    running.tell(config.notes(simulator.model.architecture.experts > 0))
    groups = list(_groups(config, simulator, requests))
    if folder := os.path.dirname(arguments.output_json or ""):
        writing.make_folder(folder)
    file = Destinations.checked({_JSON_FLAG: arguments.output_json}, [config.instance_path, config.common_path])
    run = run_together(groups, requests)
    timings = metrics.timings_of(run)
    if not len(timings.e2el):
        raise InputError(f"{config.common_path}: no request is served. {' '.join(diagnosis.rejections(run))}")
    verdict = verdict_on(groups, run, timings, ())
    by_metric, overall = _report.per_metric(timings), _report.overall(timings)
    document = {"format": FORMAT, "kind": "serving_cast", "per_metric_summary": by_metric, "overall_summary": overall}
    problems = file.write({_JSON_FLAG: lambda: json_text(document | {"times": "predicted"} | verdict)})
    terminal.show(_report.text(by_metric, overall), sys.stderr if file.takes_standard_output else sys.stdout)
    running.tell(serving.doubts(timings, verdict))
    if problems:
        raise InputError("; ".join(problems))


def main(words: Sequence[str] | None = None, prog: str = "python -m serving_cast.main") -> None:
    parser = argparse.ArgumentParser(prog, description="Predicts the latency and throughput of serving instances.")
    add = parser.add_argument
    add("--instance_config_path", "--instance-config-path", required=True, metavar="FILE", help="the instances")
    add("--common_config_path", "--common-config-path", required=True, metavar="FILE", help="the model and the load")
    add(_JSON_FLAG, "--output-json", metavar="FILE", help="write both tables as JSON")
    development = ("--enable_profiling", "--profiling_output_path")
    running.refuse(parser, dict.fromkeys(development, options.DEVELOPMENT))
    running.run(parser, _simulate, words)


if __name__ == "__main__":
    main()
