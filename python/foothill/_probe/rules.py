"""The rules on which foothill and a probed device differ."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from foothill._calibration import probes, store
from foothill._install import decision, environment
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._io.text import table
from foothill._io.units import counted
from foothill._probe.writing import SCRIPT


def own_outcomes(device: str | None, calibration: str | None) -> dict[tuple[str, str], str]:
    """Of the same trials, on the virtual NPU."""
    plainly = {decision.VARIABLE: decision.FORCE, environment.KEEP_GOING: "0", environment.NO_VALUES: "0"}
    with tempfile.TemporaryDirectory(prefix="foothill-") as scratch:
        script, result = (os.path.join(scratch, name) for name in ("probe.py", "result.json"))
        with open(script, "wb") as file:  # beside its neighbours, it could import one for a module of Python's
            file.write(SCRIPT.read_bytes())
        variables = os.environ | store.environment(device, calibration) | plainly
        command = [sys.executable, script, "--rules-only", "--out", result]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise InputError(
                f"a probe's rules are compared on the virtual NPU, which fails ({cause}); see `foothill doctor`"
            )
        return {(each.rule, each.trial): each.outcome for each in probes.read(result).rules}


def compared(path: str, probe: probes.Probe, own: Mapping[tuple[str, str], str]) -> Json:
    shared = [each for each in probe.rules if (each.rule, each.trial) in own]
    return {
        "file": path,
        "device": probe.device,
        "is_measurement": probe.is_measurement,
        "trials": len(shared),
        "unknown_trials": len(probe.rules) - len(shared),
        "differences": [
            {"rule": each.rule, "trial": each.trial, "device": each.outcome, "foothill": own[each.rule, each.trial]}
            for each in shared
            if each.outcome != own[each.rule, each.trial]
        ],
        "left_out": probe.left_out,
    }


def summary(found: Mapping[str, Any]) -> Iterator[str]:
    differences, trials = found["differences"], counted(found["trials"], "trial")
    yield (
        f"Rules: foothill and {found['file']} "
        + (f"differ in {len(differences)} of" if differences else "agree in all")
        + f" {trials}"
    )
    if differences:
        keys = ["rule", "trial", "device", "foothill"]
        yield from table([keys, *([each[key] for key in keys] for each in differences)], len(keys))
    if found["unknown_trials"]:
        yield f"Not compared: {counted(found['unknown_trials'], 'trial')} of another release's probe"
