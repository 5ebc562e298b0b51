"""The vendor's environment variables, as the settings of a machine."""

import os

from foothill import _chips, _core
from foothill._calibration import store
from foothill._io.errors import InputError
from foothill._processes.implied import RANKS
from foothill._processes.recording import Recording

NO_VALUES = "FOOTHILL_NO_VALUES"
KEEP_GOING = "FOOTHILL_KEEP_GOING"
ARITHMETIC = "FOOTHILL_ARITHMETIC"


def skips_values() -> bool:
    return os.environ.get(NO_VALUES) == "1"


def follows_device() -> bool:
    if (given := os.environ.get(ARITHMETIC) or "device") not in ("device", "cpu"):
        raise InputError(f"{ARITHMETIC} must be device or cpu, but is {given!r}")
    return given == "device"


def installed_devices(chip: _core.Chip) -> int:
    """A device file may give a server fewer than 8, to price a job as if it crossed servers."""
    return min(max(chip.server_devices, 8), 16)


def machine_settings(device: str | None = None, calibration: str | None = None) -> _core.Settings:
    settings = _core.Settings()
    settings.costs = store.cost_model(device, calibration, warn=Recording.requested() is None)  # else `run` has
    _chips.check_runs_programs(settings.chip)
    settings.devices = installed_devices(settings.chip)
    settings.streams_per_device = 8 if os.environ.get("STREAMS_PER_DEVICE") == "8" else 32
    settings.launch_blocking = os.environ.get("ASCEND_LAUNCH_BLOCKING") == "1"
    settings.skips_values = skips_values()
    settings.keeps_going = os.environ.get(KEEP_GOING) == "1"
    settings.is_sizing = RANKS in os.environ
    settings.follows_device = follows_device()
    return settings
