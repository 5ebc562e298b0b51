"""The layers that replace nn.Linear. Each arranges its stored tensors for torch_npu's quantised operators."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from foothill._ops.npu.quantization import INT4_PER_WORD, pack_int4, unpack_int4, unpack_scale
from mindiesd.quantization.config import TimestepPolicyConfig
from mindiesd.quantization.utils import TimestepManager
from mindiesd.utils import ModelExecError, ParametersInvalid

npu: Any = torch.ops.npu


class _Stored:
    """One layer's tensors in the weights file."""

    def __init__(self, weights: Mapping[str, Tensor], prefix: str) -> None:
        self._weights, self._prefix = weights, prefix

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


class _QuantLinear(nn.Module):
    weight: Tensor
    weight_scale: Tensor
    bias: Tensor | None
    mul_scale: Tensor | None

    def __init__(self, in_features: int, out_features: int, stored: _Stored, bits: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.in_features, self.out_features, self.dtype = in_features, out_features, dtype
        weight = stored.integers((out_features, in_features), bits)
        self.register_buffer("weight", pack_int4(weight) if bits == 4 and in_features % INT4_PER_WORD == 0 else weight)
        smoothing = stored.vector("div.mul_scale", in_features).to(dtype) if stored.has("div.mul_scale") else None
        self.register_buffer("mul_scale", smoothing)

    def _load_bias(self, stored: _Stored, wanted: bool) -> None:
        bias = stored.vector("bias", self.out_features).to(self.dtype) if wanted or stored.has("bias") else None
        self.register_buffer("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.to(self.dtype).reshape(math.prod(x.shape[:-1]), x.shape[-1])
        product: Tensor = self._multiply(rows if self.mul_scale is None else rows * self.mul_scale)
        return product.view(*x.shape[:-1], self.out_features)

    def _multiply(self, x: Tensor) -> Any:
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"


class WeightQuantLinear(_QuantLinear):
    """W8A16 and W4A16, with a scale for each output or for each group of its inputs."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool,
        weights: Mapping[str, Tensor],
        prefix: str,
        dtype: torch.dtype = torch.bfloat16,
        bits: int = 8,
    ) -> None:
        stored = _Stored(weights, prefix)
        super().__init__(in_features, out_features, stored, bits, dtype)
        groups = max(1, stored.whole("weight_scale").numel() // out_features)
        if in_features % groups:
            raise stored.wrong("weight_scale", f"[{out_features}, a divisor of {in_features}]")
        scales = stored.vector("weight_scale", out_features * groups).view(out_features, groups)
        self.register_buffer("weight_scale", scales.T.contiguous().to(dtype))
        self._group_size = in_features // groups if groups > 1 else 0
        self._load_bias(stored, bias)

    def _multiply(self, x: Tensor) -> Any:
        return npu.npu_weight_quant_batchmatmul(
            x, self.weight.T, self.weight_scale, bias=self.bias, antiquant_group_size=self._group_size
        )


class W8A8QuantLinear(_QuantLinear):
    """Activations by stored scales, or with `is_dynamic` by each token's own. Only those can be of 4 bits."""

    input_scale: Tensor
    input_offset: Tensor
    quant_bias: Tensor
    deq_scale: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool,
        weights: Mapping[str, Tensor],
        prefix: str,
        dtype: torch.dtype = torch.bfloat16,
        is_dynamic: bool = False,
        bits: int = 8,
    ) -> None:
        stored = _Stored(weights, prefix)
        if bits == 4 and in_features % INT4_PER_WORD:
            raise ParametersInvalid(f"W4A4 needs inputs in multiples of 8, but {prefix} has {in_features}.")
        super().__init__(in_features, out_features, stored, bits, dtype)
        self.is_dynamic = is_dynamic
        self._activations = torch.quint4x2 if bits == 4 else torch.int8
        if is_dynamic:
            self.register_buffer("weight_scale", stored.vector("weight_scale", out_features).float())
            self._load_bias(stored, bias)
        else:
            self._load_static(stored, None)

    def _load_static(self, stored: _Stored, steps: int | None) -> None:
        if (scale := stored.whole("deq_scale")).dtype != torch.int64 and not scale.is_floating_point():
            raise stored.wrong("deq_scale", "floating, or float32 packed into int64")
        self.register_buffer("input_scale", stored.vector("input_scale", self.in_features, steps).float())
        self.register_buffer("input_offset", stored.vector("input_offset", self.in_features, steps).float())
        self.register_buffer("quant_bias", stored.vector("quant_bias", self.out_features, steps).int())
        self.register_buffer("deq_scale", unpack_scale(stored.vector("deq_scale", self.out_features, steps))[0])

    def _static(self, x: Tensor, step: int | slice) -> Any:
        integers = npu.npu_quantize(x, self.input_scale[step], self.input_offset[step], torch.qint8, -1)
        return npu.npu_quant_matmul(
            integers, self.weight.T, self.deq_scale[step], bias=self.quant_bias[step], output_dtype=self.dtype
        )

    def _multiply(self, x: Tensor) -> Any:
        if not self.is_dynamic:
            return self._static(x, slice(None))
        integers, scales = npu.npu_dynamic_quant(x, dst_type=self._activations)
        return npu.npu_quant_matmul(
            integers, self.weight.T, self.weight_scale, pertoken_scale=scales, bias=self.bias, output_dtype=self.dtype
        )


class W8A8TimeStepQuantLinear(W8A8QuantLinear):
    """Static or dynamic, by the step. The file has static scales for each step, or one set for all."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool,
        weights: Mapping[str, Tensor],
        prefix: str,
        dtype: torch.dtype = torch.bfloat16,
        timestep_config: TimestepPolicyConfig | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, weights, prefix, dtype, is_dynamic=True)
        stored = _Stored(weights, prefix)
        self._load_static(stored, max(1, stored.whole("deq_scale").numel() // out_features))
        self.timestep_config = timestep_config or TimestepPolicyConfig()

    def _multiply(self, x: Tensor) -> Any:
        step, steps = TimestepManager.get_timestep_idx(), len(self.deq_scale)
        if step is None or self.timestep_config.get_strategy(step) == "dynamic":
            return super()._multiply(x)
        if 1 < steps <= step:
            raise ModelExecError(f"Step {step} is static, but the weights have scales only for steps 0 to {steps - 1}.")
        return self._static(x, min(step, steps - 1))
