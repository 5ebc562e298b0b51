"""ATB's newer operators."""

from torch_npu.op_plugin.atb._atb_ops import IN_ATB

globals().update(IN_ATB)
