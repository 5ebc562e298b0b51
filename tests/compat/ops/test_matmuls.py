import itertools

import pytest
import torch
from hypothesis import strategies as st

import torch_npu
from reference import FLOATS, assert_accurate, check_with_gradients, device, given

SIZES = st.sampled_from([0, 1, 5, 33, 300])
HALVES = st.sampled_from([torch.float16, torch.bfloat16])
FLAG = st.booleans()


def int8(*shape, limit=128):
    return torch.randint(-limit, limit, shape, dtype=torch.int8)


def pack(values):
    return ((values.long() & 15).unflatten(-1, (-1, 8)) << torch.arange(0, 32, 4)).sum(-1).to(torch.int32)


@given(m=SIZES, k=SIZES, n=SIZES, dtype=HALVES, transposed=FLAG, strided=FLAG)
def test_half_precision_products(m, k, n, dtype, transposed, strided):
    x, weight, bias = (torch.randn(shape).to(dtype) for shape in ((2, m, k), (2, k, n), n))
    left, right = device(x, strided), device(weight.mT.contiguous()).mT if transposed else device(weight, strided)
    assert_accurate(left @ right, x.double() @ weight.double())
    assert_accurate(torch.addmm(bias.npu(), left[0], right[0]), bias.double() + x[0].double() @ weight[0].double())
    permuted = torch_npu.npu_transpose_batchmatmul(
        left.transpose(0, 1), right, bias=bias.npu(), perm_x1=[1, 0, 2], perm_y=[1, 0, 2]
    )
    assert_accurate(permuted, (x.double() @ weight.double() + bias.double()).transpose(0, 1))


@given(counts=st.lists(st.sampled_from([0, 1, 7, 40]), min_size=1, max_size=4), dtype=HALVES, transposed=FLAG)
def test_pytorchs_grouped_product_and_its_gradients(counts, dtype, transposed):
    ends = torch.tensor(counts).cumsum(0).int().npu()
    x, weight = torch.randn(sum(counts), 24).to(dtype), torch.randn(len(counts), 24, 24).to(dtype)

    def arranged(matrices):
        return matrices.mT if transposed else matrices

    check_with_gradients(
        lambda x, weight: torch._grouped_mm(x, arranged(weight), ends),
        lambda x, weight: torch.cat([a @ b for a, b in zip(x.split(counts), arranged(weight), strict=True)]),
        [x, weight],
    )


@given(m=SIZES, k=SIZES, n=SIZES, dtype=HALVES, transposed=FLAG, batched=FLAG, whole_bias=FLAG)
def test_quant_matmul(m, k, n, dtype, transposed, batched, whole_bias):
    x, weight = int8(2, m, k), int8(2, k, n) if batched else int8(k, n)
    scale, per_token = torch.rand(n) / 1e4, torch.rand(m)
    bias = torch.randint(-999, 999, (n,)).int() if whole_bias else torch.randn(n)
    sides = x.npu(), weight.mT.contiguous().npu().mT if transposed else weight.npu()
    sums = x.double() @ weight.double()
    actual = torch_npu.npu_quant_matmul(
        *sides, scale.npu(), pertoken_scale=per_token.npu(), bias=bias.npu(), output_dtype=dtype
    )
    assert actual.dtype == dtype
    assert_accurate(actual, (sums + bias * whole_bias) * scale * per_token[:, None] + bias * (not whole_bias))
    assert torch_npu.npu_quant_matmul(*sides, scale.npu(), output_dtype=torch.int32).tolist() == sums.tolist()


def test_packed_scales_and_int4():
    x, weight, scale, offset = int8(3, 16, limit=8), int8(16, 8, limit=8), torch.full((8,), 2.0), torch.arange(-4.0, 4)
    expected = ((x.long() @ weight.long()) * scale + offset).clamp(-128, 127).tolist()
    packed = torch_npu.npu_trans_quant_param(scale.npu(), offset.npu())
    assert packed.dtype == torch.int64 and packed.int().view(torch.float32).tolist() == scale.tolist()
    for sides in ((x, weight), (pack(x), pack(weight)), (pack(x), pack(weight.T).T)):
        assert torch_npu.npu_quant_matmul(*map(device, sides), packed).tolist() == expected


@given(m=SIZES, dtype=HALVES, group=st.sampled_from([0, 32]), int4=FLAG)
def test_weight_quant(m, dtype, group, int4):
    x, weight, bias = torch.randn(m, 80).to(dtype), int8(80, 24, limit=8), torch.randn(24).to(dtype)
    scale, offset = torch.randn(2, 3 if group else 1, 24).to(dtype)
    rows = torch.arange(80) // (group or 80)
    stored = pack(weight) if int4 else weight
    actual = torch_npu.npu_weight_quant_batchmatmul(*map(device, (x, stored, scale, offset, None, None, bias)), group)
    assert_accurate(actual, x.double() @ ((weight.double() + offset[rows]) * scale[rows]) + bias)


@given(
    counts=st.lists(st.integers(0, 9), min_size=2, max_size=4),
    dtype=FLOATS,
    list_type=st.integers(0, 2),
    split=st.integers(0, 3),
    mode=st.sampled_from(["float", "int8", "weight"]),
)
def test_grouped_matmul(counts, dtype, list_type, split, mode):
    groups, rows = len(counts), sum(counts)
    x = int8(rows, 12) if mode == "int8" else torch.randn(rows, 12).to(dtype)
    weight = torch.randn(groups, 12, 7).to(dtype) if mode == "float" else int8(groups, 12, 7)
    scale, per_token, bias = torch.rand(groups, 7) / 100, torch.rand(rows), torch.randn(groups, 7)
    options = {
        "float": {},
        "int8": {"scale": scale, "per_token_scale": per_token},
        "weight": {"antiquant_scale": scale},
    }[mode]
    group_list = torch.tensor([list(itertools.accumulate(counts)), counts, list(enumerate(counts))][list_type])
    outputs = torch_npu.npu_grouped_matmul(
        [x.npu()],
        [weight.npu()],
        bias=[bias.npu()],
        group_list=group_list.npu(),
        group_type=0,
        group_list_type=list_type,
        split_item=split,
        output_dtype=torch.bfloat16 if mode == "int8" else None,
        **{name: [each.npu()] for name, each in options.items()},
    )
    owner = torch.repeat_interleave(torch.tensor(counts))
    exact = (x.double()[:, None] @ weight.double()[owner])[:, 0]
    exact = (
        exact * (1 if mode == "float" else scale[owner]) * (per_token[:, None] if mode == "int8" else 1) + bias[owner]
    )
    assert [len(output) for output in outputs] == ([rows] if split >= 2 else counts)
    assert_accurate(torch.cat(outputs), exact, exact.float() + 2e-7 * exact.abs().sum())


def test_grouped_matmul_of_lists_and_along_the_depth():
    x, weights = torch.randn(5, 6), [torch.randn(6, 3), torch.randn(6, 3)]
    expected = [x[:2] @ weights[0], x[2:] @ weights[1]]
    for inputs, options in (([x[:2], x[2:]], {"group_type": -1}), ([x], {"group_list": [2, 5], "group_type": 0})):
        actual = torch_npu.npu_grouped_matmul(list(map(device, inputs)), list(map(device, weights)), **options)
        torch.testing.assert_close([each.cpu() for each in actual], expected)
    (actual,) = torch_npu.npu_grouped_matmul(
        [x.npu()], [weights[0].npu()], group_list=torch.tensor([4, 6]).npu(), group_type=2, split_item=3
    )
    torch.testing.assert_close(actual.cpu(), torch.stack([x[:, :4] @ weights[0][:4], x[:, 4:] @ weights[0][4:]]))


def test_grouped_matmul_pays_for_the_experts_that_it_uses(watch):
    x, weight, counts = torch.ones(10, 8).npu(), torch.ones(4, 8, 16).npu(), torch.tensor([0, 6, 0, 0]).npu()
    watch.restart()
    torch_npu.npu_grouped_matmul([x], [weight], group_list=counts, group_type=0, group_list_type=1, split_item=2)
    assert list(watch.ops("cube_flops").values()) == [2 * 6 * 8 * 16]
    assert list(watch.ops("bytes").values()) == [x.nbytes + weight[0].nbytes + counts.nbytes + 10 * 16 * 4]


@pytest.mark.parametrize("ends", [[3, 2], [2, 9], [2], [-1, 4]])
def test_bad_group_list_raises(ends):
    with pytest.raises(RuntimeError, match="group_list"):
        torch_npu.npu_grouped_matmul(
            [torch.ones(4, 2).npu()], [torch.ones(2, 2, 2).npu()], group_list=torch.tensor(ends).npu(), group_type=0
        )


def w4a8_layer(experts, groups):
    """The packed weight and scale, and what they stand for."""
    weight, scale = int8(experts, 64, 16, limit=8), torch.rand(experts, groups, 16) + 0.5
    return pack(weight), scale.view(torch.int32).long(), weight.double() * scale.repeat_interleave(64 // groups, 1)


@given(m=SIZES, dtype=HALVES, groups=st.sampled_from([1, 2, 4]), column=FLAG, cancelled=FLAG)
def test_int8_by_int4(m, dtype, groups, column, cancelled):
    x, per_token = int8(2 * m, 64), torch.rand(2 * m) / 100
    weight, scale, real = w4a8_layer(2, groups)
    shift = 8 * real.sum(1).float() if cancelled else None
    exact = ((x.double() - (0 if cancelled else 8)).view(2, m, 64) @ real).flatten(0, 1) * per_token[:, None]
    (grouped,) = torch_npu.npu_grouped_matmul(
        [x.npu()],
        [weight.npu()],
        scale=[scale.npu()],
        bias=[shift.npu()] if cancelled else None,
        per_token_scale=[(per_token[:, None] if column else per_token).npu()],
        group_list=torch.tensor([m, 2 * m]).npu(),
        group_type=0,
        split_item=2,
        output_dtype=dtype,
    )
    single = torch_npu.npu_quant_matmul(
        *map(device, (x[:m], weight[0], scale[0])),
        offset=shift[0].npu() if cancelled else None,
        pertoken_scale=per_token[:m, None].npu(),
        output_dtype=dtype,
        group_sizes=[0, 0, 64 // groups] if column else None,
    )
    assert_accurate(grouped, exact)
    assert_accurate(single, exact[:m])


def test_int8_by_int4_with_an_offset():
    x, (weight, scale, real), offset = int8(4, 64), w4a8_layer(2, 1), torch.randn(2, 1, 16)
    lists = {"scale": scale, "bias": 8 * real.sum(1).float(), "offset": offset, "per_token_scale": torch.ones(4)}
    options = {"group_list": torch.tensor([2, 4]).npu(), "group_type": 0, "split_item": 2}
    options |= {name: [each.npu()] for name, each in lists.items()}
    (found,) = torch_npu.npu_grouped_matmul([x.npu()], [weight.npu()], **options, output_dtype=torch.bfloat16)
    assert_accurate(found, (x.double().view(2, 2, 64) @ (real + offset)).flatten(0, 1))


def test_int8_by_int4_overwrites_its_input(watch):
    x, (weight, scale, _) = int8(4, 64).npu(), w4a8_layer(1, 1)
    weight, scale, side = weight[0].npu(), scale[0].npu(), torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        x.sum()
    torch_npu.npu_quant_matmul(x, weight, scale, output_dtype=torch.float16)
    torch.npu.synchronize()
    assert [race["kind"] for race in watch.findings().races] == ["write-after-read"]


def test_transpose_batchmatmul_quantises_and_splits():
    x, weight, scale = int8(4, 3, 8, limit=4).half(), int8(4, 8, 5, limit=4).half(), 2.0 ** torch.arange(-10, 10)
    exact = (x.double() @ weight.double()).transpose(0, 1)
    assert torch_npu.npu_transpose_batchmatmul(x.npu(), weight.npu()).tolist() == exact.tolist()
    split = torch_npu.npu_transpose_batchmatmul(x.npu(), weight.npu(), batch_split_factor=2)
    assert split.tolist() == [part.flatten(1).tolist() for part in exact.chunk(2, 1)]
    packed = torch_npu.npu_trans_quant_param(scale.npu())
    quantised = torch_npu.npu_transpose_batchmatmul(x.npu(), weight.npu(), scale=packed)
    assert quantised.tolist() == (exact.reshape(3, 1, 20) * scale).round().clamp(-128, 127).tolist()


def test_weight_quant_with_a_packed_scale():
    x, weight, scale, offset = torch.randn(3, 64).half(), int8(64, 8), torch.randn(8).half(), int8(8).int()
    packed = torch_npu.npu_trans_quant_param(scale.float().npu())
    actual = torch_npu.npu_weight_quant_batchmatmul(x.npu(), weight.npu(), packed, offset.npu())
    assert_accurate(actual, x.double() @ ((weight.double() + offset) * scale))


@given(groups=st.sampled_from([1, 2]), transposed=FLAG, dtype=HALVES)
def test_int4_by_int4_in_groups(groups, transposed, dtype):
    x, weight, per_token = int8(3, 64, limit=8), int8(64, 16, limit=8), torch.rand(3, 1)
    scale, offset, rows = torch.rand(groups, 16), torch.randn(groups, 16).half(), torch.arange(64) * groups // 64
    actual = torch_npu.npu_quant_matmul(
        *map(device, (pack(x), pack(weight.T).T if transposed else pack(weight), scale)),
        offset=offset.npu(),
        pertoken_scale=per_token.npu(),
        group_sizes=[1, 1, 64 // groups],
        output_dtype=dtype,
    )
    assert_accurate(actual, x.double() @ ((weight.double() - offset[rows]) * scale[rows]) * per_token)


@pytest.mark.parametrize(
    ("number", "activation"),
    [
        (1, torch.relu),
        (2, torch.nn.GELU("tanh")),
        (4, lambda x: x * (1.702 * x).sigmoid()),
        (5, torch.nn.SiLU()),
    ],
)
def test_grouped_matmul_activates(number, activation):
    x, weight, scale = int8(4, 16), int8(2, 16, 8), torch.rand(2, 8) / 1e4
    (actual,) = torch_npu.npu_grouped_matmul(
        [x.npu()],
        [weight.npu()],
        scale=[scale.npu()],
        group_list=torch.tensor([0, 4]).npu(),
        group_type=0,
        split_item=2,
        act_type=number,
        output_dtype=torch.float16,
    )
    assert_accurate(actual, activation(x.double() @ weight[1].double() * scale[1]))


@pytest.mark.parametrize("mode", ["int8", "tiled", "w4a8", "int4"])
def test_grouped_matmul_swiglu_quant(mode):
    x, per_token, ends, owner = int8(6, 64, limit=8), torch.rand(6) / 99, torch.tensor([2, 5]), [0, 0, 1, 1, 1]
    weight, scale, smooth = int8(2, 64, 32, limit=8), torch.rand(2, 32), torch.rand(2, 16)
    real = weight.double() * scale[:, None]
    stored = {"int8": weight, "tiled": weight.view(2, 4, 16, 1, 32).permute(0, 3, 1, 2, 4)}.get(mode, pack(weight))
    if mode == "int4":
        sides = pack(x).npu(), [stored.repeat(2, 1, 1).npu()], [scale.npu()], per_token.npu(), ends.npu()
        values, scales = torch_npu.npu_grouped_matmul_swiglu_quant_v2(*sides, smooth_scale=smooth.npu())
    else:
        shift = 8 * real.sum(1).float().npu() if mode == "w4a8" else None
        sides = map(device, (x, stored, ends, scale, per_token))
        values, scales, _ = torch_npu.npu_grouped_matmul_swiglu_quant(*sides, bias=shift)
    gate, value = ((x[:5, None].double() @ real[owner])[:, 0] * per_token[:5, None]).chunk(2, -1)
    exact = gate * gate.sigmoid() * value * (smooth[owner] if mode == "int4" else 1)
    torch.testing.assert_close(scales[:5].cpu(), exact.abs().amax(-1).float() / 127, atol=0, rtol=1e-4)
    assert (values[:5].cpu() - exact / scales[:5, None].cpu()).abs().max() < 0.51


def test_products_that_quantise_their_input():
    x, weight, scale, smooth = torch.randn(4, 16).half(), int8(2, 8, 16), torch.rand(2, 8), torch.rand(16).half()
    per_token = (x.double() * smooth).abs().amax(-1, True) / 127
    exact = (x.double() * smooth / per_token).round() @ weight.double().mT * scale[:, None] * per_token
    single = torch_npu.npu_quant_matmul_dequant(*map(device, (x, weight[0], scale[0])), smooth_scale=smooth.npu())
    grouped = torch_npu.npu_quant_grouped_matmul_dequant(
        *map(device, (x, weight, scale, torch.tensor([1, 4]))), smooth_scale=smooth.npu()
    )
    assert_accurate(single, exact[0])
    assert_accurate(grouped, torch.cat([exact[0, :1], exact[1, 1:]]))


def test_grouped_matmul_add():
    x, upstream, gradient = torch.randn(7, 4).half(), torch.randn(7, 5).half(), torch.randn(2 * 4, 5)
    exact = gradient + torch.cat(
        [a.double().T @ b.double() for a, b in zip(x.split(4), upstream.split(4), strict=True)]
    )
    target, *others = map(device, (gradient, x, upstream, torch.tensor([4, 7])))
    assert_accurate(torch_npu.npu_grouped_matmul_add(target, *others), exact)
    assert torch_npu.npu_grouped_matmul_add_(target, *others) is target
    assert_accurate(target, exact)
