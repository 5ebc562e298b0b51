"""What the plugin asks of the runtime."""

from foothill import _core
from foothill._device import machine
from foothill._ops.registry import require
from foothill._ops.vllm_ascend.namespace import operator


@operator("get_physical_device_id(int user_device_id) -> int", composite=True)
def get_physical_device_id(user_device_id: int) -> int:
    """The number in the server of a visible device."""
    visible = _core.visible_devices(machine.settings.devices)
    require(0 <= user_device_id < len(visible), "there is no device {}", user_device_id)
    return visible[user_device_id]


@operator("device_print(str msg) -> ()", composite=True)
def device_print(msg: str) -> None:
    print(msg)


@operator("device_print_tensor(Tensor tensor) -> ()", composite=True)
def device_print_tensor(tensor: object) -> None:
    print(tensor)
