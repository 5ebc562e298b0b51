from torch_npu._unsupported import unsupported

_INSTEAD = "use `foothill run --trace FILE`"

init = unsupported("profiler.dynamic_profile.init", _INSTEAD)
start = unsupported("profiler.dynamic_profile.start", _INSTEAD)
step = unsupported("profiler.dynamic_profile.step", _INSTEAD)
