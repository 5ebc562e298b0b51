"""How the device's operators take DTensors. Import it only after `torch.distributed.tensor`, which is slow to load."""

from foothill._ops.sharding import attention, layers, products  # noqa: F401
