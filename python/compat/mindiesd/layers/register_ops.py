from typing import Any

import torch

from foothill._ops.mindiesd import ops

MINDIE_NS = "mindiesd"


def _load_mindie_ops_library() -> None:
    """Programs that call torch.ops.mindiesd call this first. Here the import has defined the operators."""


def check_mindie_operator_exists(op_name: str) -> bool:
    return hasattr(ops, op_name)


def register_mindie_fake_op(op_name: str) -> Any:
    if not check_mindie_operator_exists(op_name):
        raise RuntimeError(f"The operator {MINDIE_NS}::{op_name} was not found; define it first.")
    return torch.library.register_fake(f"{MINDIE_NS}::{op_name}")
