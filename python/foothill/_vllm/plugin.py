"""What vllm-ascend needs besides torch_npu and Triton."""

import importlib
import sys
from typing import Any

from foothill._device import machine
from foothill._hooks import placeholders
from foothill._hooks.after_import import after_import
from foothill._vllm import host, messages

# It imports these for every model, and calls them for those with linear attention.
_LINEAR_ATTENTION = (
    "causal_conv1d_fn",
    "causal_conv1d_update",
    "chunk_kda_fwd",
    "recurrent_gated_delta_rule",
    "recurrent_kda",
)


def _host_time() -> Any:
    return importlib.import_module("foothill._vllm.host_time")  # slow to import


def _load_no_weights() -> None:
    """Their values would be skipped, so none need be at hand."""
    loaders = vars(sys.modules["vllm.model_executor.model_loader"])["_LOAD_FORMAT_TO_MODEL_LOADER"]
    loaders["auto"] = loaders["dummy"]


def _hide_nccl() -> None:
    """The plugin's torch is built for the CPU, and without NCCL vLLM falls back to gloo."""
    vars(sys.modules["torch.distributed.distributed_c10d"])["_NCCL_AVAILABLE"] = False


def install() -> None:
    after_import("vllm_ascend", _hide_nccl)
    if machine.settings.skips_values:
        after_import("vllm.model_executor.model_loader", _load_no_weights)
    after_import("vllm_ascend.worker.worker", lambda: _host_time().time_steps())
    after_import("vllm.v1.engine.async_llm", lambda: _host_time().time_front_end())
    host.install()
    after_import("vllm.distributed.device_communicators.shm_broadcast", messages.install)
    placeholders.offer("acl.rt", "memcpy")  # for sleep mode
    after_import("vllm_ascend", lambda: placeholders.offer("fla_npu.ops.ascendc", *_LINEAR_ATTENTION))
