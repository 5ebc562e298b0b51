"""What loading the vendor's operator library does besides defining the operators."""

import os

from foothill._device import machine, pitfalls

_VARIABLE = "ASCEND_CUSTOM_OPP_PATH"


def announce() -> None:
    vendors = os.path.join(os.path.dirname(__file__), "ops", "vendors")
    folders = [os.path.join(vendors, name) for name in ("customize", "aie_ascendc")]
    os.environ[_VARIABLE] = os.pathsep.join(filter(None, [*folders, os.environ.get(_VARIABLE)]))
    if machine.launches() > 0:
        pitfalls.note("late-import", "import mindiesd", "operators have run on the device already")
