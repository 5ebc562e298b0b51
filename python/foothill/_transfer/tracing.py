"""The redirected functions under torch.compile."""

import importlib
from typing import Any

import torch

from foothill._hooks.after_import import after_import
from foothill._processes import facts


def _adapt_dynamo() -> None:
    dynamo = importlib.import_module("torch._dynamo")
    dynamo.trace_rules.clear_lru_cache()  # it finds PyTorch's functions by their names, once
    for query in (torch.is_autocast_enabled, torch.get_autocast_dtype, torch.get_autocast_gpu_dtype):
        dynamo.allow_in_graph(query)
        dynamo.variables.torch.constant_fold_functions[query] = None
    for name in ("is_available", "device_count", "current_device", "get_device_capability", "get_device_properties"):
        dynamo.variables.torch.constant_fold_functions[getattr(torch.cuda, name)] = None
    dynamo.variables.torch.supported_ctx_manager_classes[torch.cuda.amp.autocast] = None

    tensor = dynamo.variables.TensorVariable
    original = tensor.method_attr_is_cuda

    def is_cuda(self: Any, tracer: Any) -> Any:
        """Dynamo answers this itself, with the vendor's package too."""
        if self.device is not None and self.device.type == "npu":
            facts.leave(facts.NOT_CUDA_IF_COMPILED, tracer.f_code.co_filename, tracer.lineno)
        return original(self, tracer)

    tensor.method_attr_is_cuda = is_cuda


def install() -> None:
    # Otherwise torch.compile, seeing "CUDA", would ask it about Triton.
    vars(importlib.import_module("torch.utils._triton"))["has_triton_package"] = lambda: False
    after_import("torch._dynamo", _adapt_dynamo)
