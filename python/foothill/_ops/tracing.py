"""A fused operator's own function tells its work, as it does in a run without values."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map

from foothill import _core
from foothill._device import backend, machine
from foothill._ops.sizes import shape_of, size_of

_Key = torch._C.DispatchKey


def _stand_in(value: Any) -> Any:
    if isinstance(value, Tensor):
        return backend.stand_in(shape_of(value), [size_of(stride) for stride in value.stride()], value.dtype)
    return size_of(value) if isinstance(value, torch.SymInt) else value


def work_of(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> _core.Work | None:
    """None unless the device would run the call as one launch of a function for CPU tensors."""
    has = op.has_kernel_for_dispatch_key
    is_one_launch = (has(_Key.CPU) or has(_Key.CompositeExplicitAutograd)) and not has(_Key.PrivateUse1)
    if not is_one_launch or machine.row_for(op._schema.name).is_foreign:
        return None

    def call() -> None:
        stand_ins, named = tree_map(_stand_in, (tuple(arguments), dict(keywords)))
        op.redispatch(torch._C.DispatchKeySet(_Key.PrivateUse1), *stand_ins, **named)

    try:
        with _disable_current_modes():
            return _core.launch_work(backend.traced_launch(call))
    except Exception as error:
        warnings.warn(f"foothill: {op} does not run without values, and is priced by its bytes: {error}", stacklevel=1)
        return None
