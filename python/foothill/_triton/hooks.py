"""Puts the npu device behind the installed Triton. Importing this does it."""

from typing import Any

import torch
import triton
import triton.backends
import triton.testing
from triton.runtime import Autotuner

from foothill._triton import autotune, driver, graphs, launcher, vendor_names

_tune_and_run = Autotuner.run


def _run(self: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return graphs.trace(self, grid, args, kwargs)
    for hook in self.pre_run_hooks:
        hook(*args, **kwargs)
    return launcher.launcher_of(self).run(grid, args, kwargs, warmup)


def _run_tuned(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(self.configs) == 1 and not self.configs[0].kwargs:
        self.configs = autotune.invent_configs(self, args, kwargs) or self.configs
    if torch.compiler.is_dynamo_compiling():
        given = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
        return graphs.trace(self, kwargs["grid"], args, given)
    return _tune_and_run(self, *args, **kwargs)


triton.runtime.driver.set_active(driver.Driver())
triton.backends.backends["ascend"] = triton.backends.Backend(vendor_names.Backend, driver.Driver)
triton.JITFunction.run = _run
Autotuner.run = _run_tuned
Autotuner._bench = autotune.bench
Autotuner.check_disk_cache = autotune.skip_disk_cache
triton.testing.do_bench = driver.do_bench
vendor_names.install()
