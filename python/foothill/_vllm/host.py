"""Keeps an engine on the virtual NPU from changing this machine, or telling anyone of it."""

import os
import sys
from pathlib import Path

from foothill._hooks.after_import import after_import
from foothill._install import build


def _folder() -> Path:
    return build.cache_folder() / "vllm"


def _set_defaults() -> None:
    defaults = {
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",  # or it finds its address by aiming a socket at a public one, and listens there
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_CACHE_ROOT": str(_folder() / "cache"),
        "VLLM_CONFIG_ROOT": str(_folder() / "config"),
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def _move_logs() -> None:
    logger = vars(sys.modules["vllm_ascend.logger"])
    if start := logger.get("_setup_file_logging"):
        at_home = (None, logger["_LOG_DIR"])
        logger["_setup_file_logging"] = lambda log_dir=None: start(
            str(_folder() / "log") if log_dir in at_home else log_dir
        )


def _move_settings() -> None:
    vars(sys.modules["vllm_ascend.profiling_config"])["get_config_dir"] = lambda: _folder() / "config"


def _leave_cpus_alone() -> None:
    """On Arm it would pin the workers, stop irqbalance and move interrupts, for devices that are not there."""
    vars(sys.modules["vllm_ascend.worker.worker"])["bind_cpus"] = lambda *_, **__: None


def install() -> None:
    after_import("vllm_ascend", _set_defaults)
    after_import("vllm_ascend.logger", _move_logs)
    after_import("vllm_ascend.profiling_config", _move_settings)
    after_import("vllm_ascend.worker.worker", _leave_cpus_alone)
