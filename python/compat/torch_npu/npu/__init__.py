"""torch.npu"""

from typing import Any as _Any

from torch_npu.npu import _sanitizer, _stream_check, amp, graphs, memory, random, streams, utils  # noqa: F401
from torch_npu.npu._absent import ABSENT as _ABSENT
from torch_npu.npu._hints import *  # noqa: F403
from torch_npu.npu._host_calls import *  # noqa: F403
from torch_npu.npu.amp.autocast_mode import (  # noqa: F401
    get_amp_supported_dtype,
    get_autocast_dtype,
    is_autocast_enabled,
    set_autocast_dtype,
    set_autocast_enabled,
)
from torch_npu.npu.backends import *  # noqa: F403
from torch_npu.npu.graphs import *  # noqa: F403
from torch_npu.npu.memory import *  # noqa: F403
from torch_npu.npu.mstx import mstx  # noqa: F401
from torch_npu.npu.npu_config import *  # noqa: F403
from torch_npu.npu.random import *  # noqa: F403
from torch_npu.npu.streams import *  # noqa: F403
from torch_npu.npu.tensor_types import TYPES as _TYPES
from torch_npu.npu.utils import *  # noqa: F403

globals().update(_ABSENT | _TYPES)

_utils = utils  # where torch.load looks for _get_device_index


def __getattr__(name: str) -> _Any:
    if name == "_initialized":  # without it, torch.utils.checkpoint recomputes with other random numbers
        return utils.is_initialized()
    raise AttributeError(f"module 'torch_npu.npu' has no attribute {name!r}")
