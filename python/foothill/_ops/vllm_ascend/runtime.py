"""What the plugin asks of the runtime, and its write to a cache."""

import functools

import torch
from torch import Tensor

from foothill import _core
from foothill._device import machine
from foothill._ops.npu.movement import npu_scatter_nd_update_
from foothill._ops.registry import has_values, require
from foothill._ops.vllm_ascend.namespace import operator


@operator("get_physical_device_id(int user_device_id) -> int", composite=True)
def get_physical_device_id(user_device_id: int) -> int:
    """The number in the server of a visible device."""
    visible = _core.visible_devices(machine.settings.devices)
    require(0 <= user_device_id < len(visible), "there is no device {}", user_device_id)
    return visible[user_device_id]


@operator("device_print(str msg) -> ()", composite=True)
def device_print(msg: str) -> None:
    """Prints in the stream's order, and so at each replay."""
    npu = torch.get_device_module("npu")
    npu._launch_host_func(npu.current_stream(), functools.partial(print, flush=True), msg)


@operator("device_print_tensor(Tensor tensor) -> ()")
def device_print_tensor(tensor: Tensor) -> None:
    """Likewise, with the values that it has then."""
    if has_values(tensor):
        print(tensor, flush=True)


@operator("npu_scatter_nd_update_sk(Tensor(a!) var, Tensor indices, Tensor update) -> ()")
def npu_scatter_nd_update_sk(var: Tensor, indices: Tensor, update: Tensor) -> None:
    """`npu_scatter_nd_update_`."""
    npu_scatter_nd_update_(var, indices, update)
