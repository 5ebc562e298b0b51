"""The functions of libraries within which torch.cuda.is_available() stays false, so that they choose the NPU."""

import functools
import sys
from typing import Any

import torch

from foothill._hooks.after_import import after_import
from foothill._transfer.arguments import Function

WITHOUT_CUDA = {
    "accelerate.commands.config.default": "write_basic_config",
    "accelerate.commands.env": "env_command",
    "accelerate.launchers": "notebook_launcher",
    "accelerate.state": "PartialState._prepare_backend",
    "accelerate.test_utils.scripts.external_deps.test_peak_memory_usage": "TorchTracemalloc.__enter__ "
    "TorchTracemalloc.__exit__",
    "accelerate.test_utils.scripts.test_cli": "main",
    "accelerate.test_utils.scripts.test_script": "training_check",
    "accelerate.utils.bnb": "get_quantized_model_device_map load_and_quantize_model",
    "accelerate.utils.environment": "override_numa_affinity",
    "accelerate.utils.imports": "is_cuda_available",
    "accelerate.utils.megatron_lm": "initialize",
    "accelerate.utils.modeling": "get_max_memory",
    "peft.utils.other": "infer_device",
    "transformers.trainer": "Trainer._load_rng_state Trainer._save_rng_state",
    "transformers.trainer_utils": "TrainerMemoryTracker.start",
    "transformers.training_args": "TrainingArguments.__post_init__",
    "transformers.utils.import_utils": "is_bitsandbytes_available is_causal_conv1d_available "
    "is_flash_attn_2_available is_mamba_ssm_available is_torch_bf16_gpu_available is_torch_cuda_available "
    "is_torch_tf32_available",
    "trl.import_utils": "is_bitsandbytes_available",
    "trl.trainer.utils": "get_kbit_device_map",
}


def _without_cuda(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        redirected, torch.cuda.is_available = torch.cuda.is_available, lambda: False
        try:
            return function(*args, **kwargs)
        finally:
            torch.cuda.is_available = redirected

    return call


def _patch(module: str) -> None:
    for path in WITHOUT_CUDA[module].split():
        kind, _, name = path.rpartition(".")
        owner = getattr(sys.modules[module], kind, None) if kind else sys.modules[module]
        if hasattr(owner, name):  # releases differ
            setattr(owner, name, _without_cuda(getattr(owner, name)))


def install() -> None:
    for module in WITHOUT_CUDA:
        after_import(module, functools.partial(_patch, module))
