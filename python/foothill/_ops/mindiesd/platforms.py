"""The generations of chips, as MindIE-SD tells them apart."""

from foothill._device import machine

_SOC_VERSIONS = {"Duo": range(200, 206), "A2": range(220, 226), "A3": range(250, 257), "A5": range(260, 261)}


def platform_of(soc_version: int | None) -> str:
    return next((name for name, versions in _SOC_VERSIONS.items() if soc_version in versions), "UNDEFINED")


CURRENT = platform_of(machine.settings.chip.soc_version)
