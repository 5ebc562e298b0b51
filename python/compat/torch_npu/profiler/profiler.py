from torch_npu._unsupported import unsupported

analyse = unsupported("profiler.profiler.analyse", "it parses the raw output of a real device")
