"""A trial of the real vLLM on virtual NPUs, without values and on the predicted clock."""

import contextlib
import dataclasses
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from foothill._calibration import store
from foothill._clock.keeper import kept_clock
from foothill._install import decision, vllm_environment
from foothill._install.environment import NO_VALUES
from foothill._serving.workload import Requests
from foothill._tuning import client
from foothill._tuning.benchmark import run_to_end
from foothill._tuning.process import TrialFailed
from foothill._tuning.rig import Rig


@dataclasses.dataclass(frozen=True)
class VirtualRig(Rig):
    programs: Path
    costs: dict[str, str]  # the variables that give the chip and its calibration

    is_virtual = True

    @classmethod
    def around(cls, rig: Rig, folder: str, device: str | None, calibration: str | None) -> "VirtualRig":
        return cls(
            **vars(rig), programs=vllm_environment.programs_of(folder), costs=store.environment(device, calibration)
        )

    @contextlib.contextmanager
    def _surroundings(self) -> Iterator[dict[str, str]]:
        path = os.pathsep.join([str(self.programs), os.environ.get("PATH", os.defpath)])
        with kept_clock() as clock:
            yield {**self.costs, decision.VARIABLE: decision.FORCE, NO_VALUES: "1", decision.CLOCK: clock, "PATH": path}

    def _drive(
        self, sender: client.Client, requests: Requests, watch: Callable[[], None], around: dict[str, str], log: Path
    ) -> client.Driven:
        """In a process of its own, as only a new one can take the clock."""
        file = log.with_name("client")
        file.write_bytes(pickle.dumps((sender, requests)))
        run_to_end([sys.executable, "-P", "-m", __name__, str(file)], around, log, watch)
        driven: client.Driven | TrialFailed = pickle.loads(file.read_bytes())
        if isinstance(driven, TrialFailed):
            raise driven
        return driven


def _main(file: Path) -> None:
    sender, requests = pickle.loads(file.read_bytes())
    try:
        driven = sender.drive(requests, lambda: None)
    except TrialFailed as failure:
        driven = failure
    file.write_bytes(pickle.dumps(driven))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
