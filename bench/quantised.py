"""The section of simd.py on int8 and int4 products: `torch_npu`'s operators against PyTorch's ways on the CPU.

A cell has the speed for a weight stored [depth, columns], that for a transposed one, and the fastest of those ways.
They get their weights packed or widened beforehand, and count only if they give the same result.
"""

import functools
import time
import warnings

import torch
from timing import best, row, table

import torch_npu

# A decoding step reads each weight once, so that none is in a cache; this one is too large to be.
SHAPES = [(rows, 4096, 14336) for rows in (1, 4, 8, 16)] + [(256, 4096, 4096)]
GROUP = 128


def both_ways(weight, bits):
    """On the device: contiguous along the columns, and along the depth."""

    def stored(values):
        if bits == 8:
            return values.contiguous().npu()
        nibbles = values.contiguous().view(torch.uint8) & 15
        return (nibbles[:, 0::2] | nibbles[:, 1::2] << 4).view(torch.int32).npu()

    return stored(weight.T), stored(weight).T


def integer_ways(weight, zero_point):
    """Each gives (x + 128 - zero_point) @ weight.T. Without VNNI, fbgemm's and oneDNN's sums of int8 saturate."""
    wide = weight.float()
    ways = {"fp32": lambda x: (x.float() + (128 - zero_point)) @ wide.T}
    if zero_point == 128:
        ways["_int_mm"] = lambda x: torch._int_mm(x, weight.T)
    engines = torch.backends.quantized.supported_engines
    if "fbgemm" in engines:
        packed = torch.ops.quantized.linear_prepack(torch._make_per_tensor_quantized_tensor(weight, 1.0, 0), None)
        linear = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        ways["fbgemm"] = lambda x: linear(x.float() + (128 - zero_point), 1.0, zero_point, packed)
    if "onednn" in engines:
        ones = torch.ones(len(weight))
        rest = (torch.ops.onednn.qlinear_prepack(weight, None), ones, 0 * ones.long(), None, 1.0, 0, torch.float32)
        ways["oneDNN"] = lambda x: torch.ops.onednn.qlinear_pointwise(
            x.view(torch.uint8) ^ 128, 1.0, zero_point, *rest, "none", [], ""
        )
    return ways


def by_column(weight, bits):
    """int8 activations, with a scale for each token and each column. With int4, the device multiplies x - 8."""
    scale = torch.rand(len(weight)) / 100
    on_device = scale.npu() if bits == 8 else scale.view(torch.int32).long()[None].npu()

    def ours(stored, x, per_token):
        return torch_npu.npu_quant_matmul(x, stored, on_device, pertoken_scale=per_token, output_dtype=torch.bfloat16)

    def theirs(way, x, per_token):
        return (way(x) * scale).mul_(per_token[:, None]).bfloat16()

    ways = integer_ways(weight, 128 if bits == 8 else 136)
    return ours, {name: functools.partial(theirs, way) for name, way in ways.items()}


def weight_only(weight, bits):
    """For int8, a scale for each column; for int4, a scale and an offset for each group."""
    columns, depth = weight.shape
    scale = (torch.rand(1 if bits == 8 else depth // GROUP, columns) / 100).bfloat16()
    offset = torch.randint(-1, 2, scale.shape).bfloat16() * (bits == 4)
    wide = (weight.view(columns, len(scale), -1) + offset.T[..., None].float()).mul_(scale.T[..., None]).flatten(1)
    ways, given = {"fp32": lambda x: (x.float() @ wide.T).bfloat16()}, {"antiquant_scale": scale.npu()}
    if bits == 8:
        ways["_weight_int8pack_mm"] = lambda x: torch._weight_int8pack_mm(x, weight, scale[0])
    else:
        packed = torch._convert_weight_to_int4pack_for_cpu(weight.int() + 8, 1)
        factors = torch.stack([scale, offset * scale], -1)
        ways["_weight_int4pack_mm_for_cpu"] = lambda x: torch._weight_int4pack_mm_for_cpu(x, packed, GROUP, factors)
        given |= {"antiquant_offset": offset.npu(), "antiquant_group_size": GROUP}
    return lambda stored, x: torch_npu.npu_weight_quant_batchmatmul(x, stored, **given), ways


CASES = {
    "int8 by int8": (by_column, 8),
    "int8 by int4": (by_column, 4),
    "bf16 by int8": (weight_only, 8),
    f"bf16 by int4, groups of {GROUP}": (weight_only, 4),
}


def compare(ours, layouts, ways, arguments):
    on_device = [each.npu() for each in arguments]
    works = [functools.partial(ours, stored, *on_device) for stored in layouts]
    expected = works[0]().cpu().float()

    def agrees(result):
        return (result.float() - expected).norm() < 0.01 * expected.norm()

    assert agrees(works[1]().cpu())
    rivals, times = {name: functools.partial(way, *arguments) for name, way in ways.items()}, {}
    for name, rival in rivals.items():
        start, result = time.perf_counter(), rival()
        times[name] = time.perf_counter() - start if agrees(result) else float("inf")
    # Some take seconds, and get no second try.
    rivals = {name: rivals[name] for name in rivals if times[name] <= max(0.2, 4 * min(times.values()))}
    plain, transposed, *others = best(*works, *rivals.values(), seconds=0.7)
    theirs, name = min(zip(others, rivals, strict=True))
    return f"{theirs / plain:.2f}x, {theirs / transposed:.2f}x `{name}`"


def quantised():
    warnings.filterwarnings("ignore", ".*quantized tensor creation")
    cells = {shape: [] for shape in SHAPES}
    for case, bits in CASES.values():
        for depth, columns in dict.fromkeys(shape[1:] for shape in SHAPES):
            weight = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (columns, depth), dtype=torch.int8)
            (ours, ways), layouts = case(weight, bits), both_ways(weight, bits)
            for rows in (shape[0] for shape in SHAPES if shape[1:] == (depth, columns)):
                integers = [torch.randint(-128, 128, (rows, depth), dtype=torch.int8), torch.rand(rows)]
                arguments = integers if case is by_column else [torch.randn(rows, depth).bfloat16()]
                cells[rows, depth, columns].append(compare(ours, layouts, ways, arguments))
    table("rows x depth x columns", *CASES)
    for shape, each in cells.items():
        row(" x ".join(map(str, shape)), *each)
