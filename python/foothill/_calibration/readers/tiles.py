"""Tile kernels. PyPTO gives them all one type, and names each after its function."""

from foothill._calibration.readers.cells import Kernel, Reading, call, inputs_of, outputs_of

FAMILY = "tile kernel"
_PREFIXES = ("PYPTO_", "tile_")  # the second is foothill's own


def type_of(kernel_type: str, name: str) -> str:
    return name if kernel_type == "PyPTO" and is_tile_kernel(name) else kernel_type


def is_tile_kernel(kernel_type: str) -> bool:
    return kernel_type.startswith(_PREFIXES)


def read(kernel: Kernel) -> Reading:
    inputs = [("self", each) for each in inputs_of(kernel) if each.shape]
    outputs = [each for each in outputs_of(kernel) if each.shape]
    return Reading([call(f"npu::tile_{kernel.type.partition('_')[2]}", inputs, outputs)])
