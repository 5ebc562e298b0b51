from torch_npu._unsupported import unsupported

_register_atb_extensions = unsupported("op_plugin.atb._atb_ops._register_atb_extensions", "ATB is a vendor binary")

EXPORTED: dict[str, object] = {}
