from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from foothill._ops.npu.quantization import unpack_int4
from mindiesd.utils import ParametersInvalid


class Stored:
    """One layer's tensors in the weights file."""

    def __init__(self, weights: Mapping[str, Tensor], prefix: str) -> None:
        self._weights, self._layer = weights, prefix
        # Smoothing wraps a layer, which is then called "linear".
        self._prefix = f"{prefix}.linear" if f"{prefix}.linear.weight" in weights else prefix

    def smoothing(self, size: int) -> Tensor | None:
        outer = Stored(self._weights, f"{self._layer}.div")
        return outer.vector("mul_scale", size) if outer.has("mul_scale") else None

    def has(self, name: str) -> bool:
        return f"{self._prefix}.{name}" in self._weights

    def whole(self, name: str) -> Tensor:
        if not self.has(name):
            raise ParametersInvalid(f"The weights file lacks {self._prefix}.{name}; export the model again.")
        return self._weights[f"{self._prefix}.{name}"]

    def wrong(self, name: str, wanted: str) -> ParametersInvalid:
        found = self.whole(name)
        return ParametersInvalid(f"{self._prefix}.{name} must be {wanted}, but is {found.dtype} {list(found.shape)}.")

    def vector(self, name: str, size: int, steps: int | None = None) -> Tensor:
        """[size], from that many values or one. With `steps`, [steps, size]."""
        tensor, rows = self.whole(name), steps or 1
        if tensor.numel() not in (rows, rows * size):
            raise self.wrong(name, f"of 1 or {size} values" + (f" for each of {steps} steps" if steps else ""))
        table = tensor.reshape(rows, -1).expand(rows, size).contiguous()
        return table if steps else table[0]

    def integers(self, shape: Sequence[int], bits: int) -> Tensor:
        weight = unpack_int4(self.whole("weight")) if bits == 4 and self.whole("weight").dim() else self.whole("weight")
        if weight.dtype != torch.int8 or weight.shape != tuple(shape):
            raise self.wrong("weight", f"int8 {list(shape)}" + ", or that packed into int32" * (bits == 4))
        if bits == 4 and (weight.min() < -8 or weight.max() > 7):
            raise self.wrong("weight", "of values from -8 to 7")
        return weight

    def exponents(self, rows: int, columns: int) -> Tensor:
        """The scales of an MX weight, one for each 32 columns, in pairs."""
        scale, blocks = self.whole("weight_scale"), -(-columns // 32)
        if scale.element_size() != 1 or scale.numel() not in (rows * blocks, rows * (blocks + blocks % 2)):
            raise self.wrong("weight_scale", f"uint8 [{rows}, {blocks}]")
        table = scale.view(torch.uint8).reshape(rows, -1)
        return torch.nn.functional.pad(table, (0, table.shape[1] % 2)).view(rows, -1, 2)
