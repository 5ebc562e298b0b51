"""torch.ops.mindiesd.*, defined as torch_npu's are: one function gives the values, or only the shapes."""

import os

from foothill._device import machine, pitfalls
from foothill._install import layout
from foothill._ops.emitted import mindiesd
from foothill._ops.mindiesd import laser, norms, pointwise, quantised, sparse, triton_sparse  # noqa: F401

ops = mindiesd.ops
mindiesd.finish()

_VARIABLE = "ASCEND_CUSTOM_OPP_PATH"


def _announce() -> None:
    """What loading the vendor's operator library does besides defining the operators."""
    folders = [os.path.join(layout.COMPAT, "mindiesd/ops/vendors", name) for name in ("customize", "aie_ascendc")]
    os.environ[_VARIABLE] = os.pathsep.join(filter(None, [*folders, os.environ.get(_VARIABLE)]))
    if machine.launches() > 0:
        pitfalls.note("late-import", "import mindiesd", "operators have run on the device already")


_announce()
