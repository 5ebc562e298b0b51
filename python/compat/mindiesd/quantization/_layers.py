"""The layers that replace nn.Linear. Each arranges its stored tensors for torch_npu's quantised operators."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

import torch_npu
from foothill._device import pitfalls
from foothill._ops.kernels import INT4_PER_WORD
from foothill._ops.mindiesd import ops, quantised
from foothill._ops.npu.quantization import pack_int4, unpack_scale
from mindiesd._checks import check_choice
from mindiesd._quantised import fa_block_quant_preprocess
from mindiesd.quantization._stored import Stored
from mindiesd.quantization.config import QuantConfig, TimestepPolicyConfig
from mindiesd.quantization.utils import TimestepManager
from mindiesd.utils import ModelExecError, ParametersInvalid

npu: Any = torch.ops.npu

FP4, EXPONENT = torch_npu.float4_e2m1fn_x2, torch_npu.float8_e8m0fnu


def _policy_of(config: QuantConfig | None) -> TimestepPolicyConfig:
    return (config or QuantConfig()).timestep_config or TimestepPolicyConfig()


def to_mxfp4(x: Tensor, config: QuantConfig) -> Any:
    chosen = {"scale_alg": config.mxfp4_scale_alg, "dst_type_max": config.mxfp4_dst_type_max}
    return npu.npu_dynamic_mx_quant(x, dst_type=FP4, **({} if config.mxfp4_scale_alg is None else chosen))


class _QuantLinear(nn.Module):
    weight: Tensor
    weight_scale: Tensor
    bias: Tensor | None
    mul_scale: Tensor | None

    def __init__(self, in_features: int, out_features: int, stored: Stored, dtype: torch.dtype) -> None:
        super().__init__()
        self.in_features, self.out_features, self.dtype = in_features, out_features, dtype
        smoothing = stored.smoothing(in_features)
        self.register_buffer("mul_scale", None if smoothing is None else smoothing.to(dtype))

    def _load_integers(self, stored: Stored, bits: int) -> None:
        weight = stored.integers((self.out_features, self.in_features), bits)
        is_packed = bits == 4 and self.in_features % INT4_PER_WORD == 0
        self.register_buffer("weight", pack_int4(weight) if is_packed else weight)

    def _load_bias(self, stored: Stored, wanted: bool, dtype: torch.dtype) -> None:
        bias = stored.vector("bias", self.out_features).to(dtype) if wanted or stored.has("bias") else None
        self.register_buffer("bias", bias)

    def _drop(self, *names: str) -> None:
        """The vendor's layer loads these, and then leaves them out."""
        for name in names:
            if getattr(self, name) is not None:
                pitfalls.note("dropped-parameter", "mindiesd.quantize", f"{type(self).__name__} drops its {name}")
                setattr(self, name, None)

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
        stored = Stored(weights, prefix)
        super().__init__(in_features, out_features, stored, dtype)
        self._load_integers(stored, bits)
        groups = max(1, stored.whole("weight_scale").numel() // out_features)
        if in_features % groups:
            raise stored.wrong("weight_scale", f"[{out_features}, a divisor of {in_features}]")
        scales = stored.vector("weight_scale", out_features * groups).view(out_features, groups)
        self.register_buffer("weight_scale", scales.T.contiguous().to(dtype))
        self._group_size = in_features // groups if groups > 1 else 0
        self._load_bias(stored, bias, torch.float32 if dtype == torch.bfloat16 else dtype)
        self._drop("mul_scale")

    def _multiply(self, x: Tensor) -> Any:
        return npu.npu_weight_quant_batchmatmul(
            x, self.weight.T, self.weight_scale, bias=self.bias, antiquant_group_size=self._group_size
        )


class W8A8QuantLinear(_QuantLinear):
    """Activations by stored scales, or with `is_dynamic` by each token's own."""

    input_scale: Tensor
    input_offset: Tensor
    quant_bias: Tensor
    deq_scale: Tensor
    _bits = 8

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool,
        weights: Mapping[str, Tensor],
        prefix: str,
        dtype: torch.dtype = torch.bfloat16,
        is_dynamic: bool = False,
    ) -> None:
        stored = Stored(weights, prefix)
        super().__init__(in_features, out_features, stored, dtype)
        self._load_integers(stored, self._bits)
        self.is_dynamic = is_dynamic
        if is_dynamic:
            self.register_buffer("weight_scale", stored.vector("weight_scale", out_features).to(dtype).float())
            self._load_bias(stored, bias, dtype)
        else:
            self._load_static(stored, None)

    def _load_static(self, stored: Stored, steps: int | None) -> None:
        if (scale := stored.whole("deq_scale")).dtype != torch.int64 and not scale.is_floating_point():
            raise stored.wrong("deq_scale", "floating, or float32 packed into int64")
        self.register_buffer("input_scale", stored.vector("input_scale", self.in_features, steps).float())
        self.register_buffer("input_offset", stored.vector("input_offset", self.in_features, steps).float())
        self.register_buffer("quant_bias", stored.vector("quant_bias", self.out_features, steps).int())
        self.register_buffer("deq_scale", unpack_scale(stored.vector("deq_scale", self.out_features, steps))[0])

    def _columns(self) -> Tensor:
        return self.weight.T

    def _static(self, x: Tensor, step: int | slice) -> Any:
        integers = npu.npu_quantize(x, self.input_scale[step], self.input_offset[step], torch.qint8, -1)
        return npu.npu_quant_matmul(
            integers, self.weight.T, self.deq_scale[step], bias=self.quant_bias[step], output_dtype=self.dtype
        )

    def _multiply(self, x: Tensor) -> Any:
        if not self.is_dynamic:
            return self._static(x, slice(None))
        integers, scales = npu.npu_dynamic_quant(x, dst_type=torch.quint4x2 if self._bits == 4 else torch.int8)
        return npu.npu_quant_matmul(
            integers, self._columns(), self.weight_scale, pertoken_scale=scales, bias=self.bias, output_dtype=self.dtype
        )


class W4A4QuantLinear(W8A8QuantLinear):
    _bits = 4

    def __init__(self, in_features: int, *args: Any, **kwargs: Any) -> None:
        if in_features % INT4_PER_WORD:
            raise ParametersInvalid(f"W4A4 needs inputs in multiples of 8, but a layer has {in_features}.")
        kwargs["is_dynamic"] = True
        super().__init__(in_features, *args, **kwargs)
        self._drop("bias", "mul_scale")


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
        quant_config: QuantConfig | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, weights, prefix, dtype, is_dynamic=True)
        stored = Stored(weights, prefix)
        self._load_static(stored, max(1, stored.whole("deq_scale").numel() // out_features))
        self.timestep_config = _policy_of(quant_config)

    def _multiply(self, x: Tensor) -> Any:
        step, steps = TimestepManager.get_timestep_idx(), len(self.deq_scale)
        if step is None or self.timestep_config.get_strategy(step, "w8a8_static_linear") == "dynamic":
            return super()._multiply(x)
        if 1 < steps <= step:
            raise ModelExecError(f"Step {step} is static, but the weights have scales only for steps 0 to {steps - 1}.")
        return self._static(x, min(step, steps - 1))


class W8A8MXFP8QuantLinear(_QuantLinear):
    """Weights and activations have a power of two as the scale of each 32 inputs."""

    _is_fp4 = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool,
        weights: Mapping[str, Tensor],
        prefix: str,
        dtype: torch.dtype = torch.bfloat16,
        quant_config: QuantConfig | None = None,
    ) -> None:
        stored = Stored(weights, prefix)
        super().__init__(in_features, out_features, stored, dtype)
        self.quant_config, self.timestep_config = quant_config or QuantConfig(), _policy_of(quant_config)
        weight = stored.whole("weight")
        is_packed = self._is_fp4 and weight.dtype == torch.uint8
        if weight.shape != (out_features, in_features // (1 + is_packed)) or weight.is_floating_point() == is_packed:
            raise stored.wrong("weight", f"float8_e4m3fn [{out_features}, {in_features}]")
        if not is_packed:
            weight = npu.npu_dtype_cast(weight.float(), FP4) if self._is_fp4 else weight.to(torch.float8_e4m3fn)
        self.register_buffer("weight", weight)
        self.register_buffer("weight_scale", stored.exponents(out_features, in_features))
        self._load_bias(stored, bias, torch.float32)

    def _product(self, x: Tensor, exponents: Tensor, bias: Tensor | None, **form: Any) -> Any:
        scales = {"pertoken_scale": exponents, "scale_dtype": EXPONENT, "pertoken_scale_dtype": EXPONENT}
        return npu.npu_quant_matmul(
            x, self.weight.T, self.weight_scale.transpose(0, 1), bias=bias, output_dtype=self.dtype, **scales, **form
        )

    def _multiply(self, x: Tensor) -> Any:
        values, exponents = npu.npu_dynamic_mx_quant(x, dst_type=torch.float8_e4m3fn)
        return self._product(values, exponents, self.bias, group_sizes=[1, 1, 32])


class W4A4MXFP4QuantLinear(W8A8MXFP8QuantLinear):
    """Activations are fp4 too, or fp8 at the steps whose strategy is W4A8."""

    _is_fp4 = True

    def _multiply(self, x: Tensor) -> Any:
        if self.timestep_config.get_strategy(TimestepManager.get_timestep_idx(), "w4a4_linear") == "W4A8":
            values, exponents = npu.npu_dynamic_mx_quant(x, dst_type=torch.float8_e4m3fn)
            bias = None if self.bias is None else self.bias.bfloat16()[None]
            return self._product(values, exponents, bias, x2_dtype=FP4, group_sizes=[0, 0, 32])
        values, exponents = to_mxfp4(x, self.quant_config)
        return self._product(values, exponents, self.bias, x1_dtype=FP4, x2_dtype=FP4, group_sizes=[1, 1, 32])


class W4A4MXFP4DualQuantLinear(W4A4MXFP4QuantLinear):
    """With a second scale, in fp32, for each 512 inputs."""

    weight_dual_scale: Tensor

    def __init__(
        self, in_features: int, out_features: int, bias: bool, weights: Mapping[str, Tensor], prefix: str, **kwargs: Any
    ) -> None:
        super().__init__(in_features, out_features, bias, weights, prefix, **kwargs)
        scales = Stored(weights, prefix).vector("weight_dual_scale", -(-in_features // 512), out_features)
        self.register_buffer("weight_dual_scale", scales.T.contiguous().float())

    def _multiply(self, x: Tensor) -> Any:
        values, outer, inner = npu.npu_dynamic_dual_level_mx_quant(x)
        scales = outer, self.weight_dual_scale, inner, self.weight_scale
        return npu.npu_dual_level_quant_matmul(values, self.weight, *scales, bias=self.bias, output_dtype=self.dtype)


class FP8RotateQuantFA(nn.Module):
    """Attention in fp8, with a scale for each block. A rotation of queries and keys first spreads their outliers."""

    q_rot: Tensor
    k_rot: Tensor

    def __init__(self, prefix: str, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name in ("q_rot", "k_rot"):
            self.register_buffer(name, Stored(weights, prefix).whole(name))

    def _quantised(self, name: str, x: Tensor) -> tuple[Tensor, Tensor, int]:
        """The values, their scales, and the operator's mode for those."""
        return *fa_block_quant_preprocess(x, quantised.FP8_BLOCKS[name]), quantised.BY_BLOCK

    def forward(self, query: Tensor, key: Tensor, value: Tensor, layout: str = "BNSD") -> Tensor:
        check_choice(("BNSD", "BSND"), layout=layout)
        axis = layout.index("N")
        call: dict[str, Any] = {"input_layout": "BNSD", "softmax_scale": query.shape[3] ** -0.5}
        call |= {"num_query_heads": query.shape[axis], "num_key_value_heads": key.shape[axis]}
        for name, x in (("query", query @ self.q_rot), ("key", key @ self.k_rot), ("value", value)):
            keys = name, f"dequant_scale_{name}", f"{name}_quant_mode"
            call.update(zip(keys, self._quantised(name, x.transpose(1, axis)), strict=True))
        output: Tensor = ops.fused_infer_attention_score_v2(**call, out_dtype=query.dtype)[0]
        return output.transpose(1, axis)


class MXFP8RotateQuantFA(FP8RotateQuantFA):
    """With a power of two as the scale of each 32 numbers."""

    def _quantised(self, name: str, x: Tensor) -> tuple[Tensor, Tensor, int]:
        axis, mode = (2, quantised.MX_ALONG_SEQUENCE) if name == "value" else (3, quantised.MX_ALONG_HEAD)
        values, scales = npu.npu_dynamic_mx_quant(x, dst_type=torch.float8_e4m3fn, axis=axis)
        return values, scales, mode
