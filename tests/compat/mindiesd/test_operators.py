"""torch.ops.mindiesd.*, against float64 references and PyTorch's own checks of an operator."""

import math

import pytest
import torch
from torch.nn import functional
from torch.utils import _pytree

import reference
from foothill._ops.mindiesd import mindiesd
from mindiesd.layers import _custom_ops
from reference import assert_accurate

ops = torch.ops.mindiesd


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def halves(*shape, dtype=torch.float16):
    return torch.randn(shape).to(dtype).npu()


def exact(*tensors):
    return [None if tensor is None else tensor.cpu().double() for tensor in tensors]


def visible(marks, rows, columns, block):
    return marks.cpu().bool().repeat_interleave(block[0], -2).repeat_interleave(block[1], -1)[..., :rows, :columns]


def lists(marks):
    order = marks.int().argsort(descending=True, stable=True)
    return order.where(marks.gather(-1, order), -1).npu(), marks.sum(-1).npu()


def calls():
    q, x, vector = halves(1, 2, 256, 128), halves(2, 5, 16), halves(16)
    marks = torch.ones(1, 2, 2, 32, dtype=torch.int8).npu()
    heads = {"num_heads": 2, "num_key_value_heads": 2}
    return {
        "la": ((q, q, q), {"scale_value": 0.1}),
        "la_preprocess": ((halves(1, 9, 2, 128, dtype=torch.bfloat16),) * 3, {}),
        "adaln": ((x, halves(2, 16), halves(2, 1, 16), vector, vector), {}),
        "adaln_v2": ((x, halves(2, 16), halves(2, 16)), {}),
        "layernorm": ((x, [16], vector), {}),
        "muls_add": ((x.transpose(0, 1), vector, 0.3), {}),
        "residual_gate_add": ((x, x, halves(2, 1, 16)), {}),
        "scale_shift": ((x, vector, vector), {}),
        "swiglu": ((x,), {}),
        "gather_scale_shift": ((x[0], x[1], x[1], torch.arange(5).npu()), {}),
        "gather_residual_gate": ((x[0], x[0], x[1], torch.arange(5).npu()), {}),
        "eagle_quant_block_sparse_attention": ((q, q, q, marks[..., :2]), {"num_key_value_heads": 2}),
        "fused_infer_attention_score_v2": (
            (q, q, q),
            {"num_query_heads": 2, "input_layout": "BNSD", "softmax_scale": 0.1},
        ),
        "triton_sparse_attention": ((q, q, q, marks[..., :2], [128, 128], 0.1), {}),
        "rainfusionattention": (
            (q, q, q, *lists(torch.ones(2, 2, 2, dtype=torch.bool)), [128, 128]),
            {"q_input_layout": "BNSD", "kv_input_layout": "BNSD", "head_num": 2},
        ),
        "block_sparse_attention": ((q, q, q, marks[..., :2]), {"num_key_value_heads": 2}),
        "sparse_block_estimate": ((q, q), heads),
        "ada_block_sparse_attention": ((q, q, q, marks, marks.sum(-1).int()), heads),
    }


@pytest.mark.parametrize("name", [name for name in mindiesd.operators if name != "frequency_regulator"])
def test_each_is_one_launch_and_passes_opcheck(name, watch):
    args, kwargs = calls()[name]
    watch.restart()
    results = getattr(ops, name)(*args, **kwargs)
    assert watch.ops() == {f"mindiesd::{name}": 1}
    assert watch.findings().portability == []
    assert set(torch.library.opcheck(getattr(ops, name), args, kwargs).values()) == {"SUCCESS"}

    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        replayed = getattr(ops, name)(*args, **kwargs)
    graph.replay()
    torch.testing.assert_close(_pytree.tree_leaves(replayed), _pytree.tree_leaves(results))


@pytest.mark.parametrize(("key_heads", "padding"), [(4, 0), (2, 56), (1, 255)])
def test_laser_attention(key_heads, padding):
    q, k, v = halves(2, 4, 256, 128), halves(2, key_heads, 512, 128), halves(2, key_heads, 512, 128)
    lse, output = _custom_ops.laser_attention(
        q, k, v, scale_value=0.1, head_num=4, pre_tokens=padding, is_high_precision=False
    )
    wanted = reference.attention(*exact(q, k, v), 0.1, torch.arange(512) < 512 - padding)
    assert lse.dtype == output.dtype == torch.float32
    torch.testing.assert_close(exact(output, lse), list(wanted), atol=1e-4, rtol=0)


def test_laser_preprocess_pads_each_tensor_by_its_own_length():
    tensors = [halves(2, rows, 3, 16, dtype=torch.bfloat16) for rows in (33, 64, 5)]
    aligned = _custom_ops.laser_attention_preprocess(*tensors, 32)
    for found, given, padding in zip(aligned, tensors, (31, 0, 27), strict=True):
        assert found.is_contiguous()
        assert torch.equal(found.cpu(), functional.pad(given.cpu().transpose(1, 2), (0, 0, 0, padding)).half())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("batch", "affine"), [(1, True), (1, False), (3, True)])
def test_norms(dtype, batch, affine):
    x, scale, shift = halves(batch, 5, 24, dtype=dtype), *(halves(batch, 1, 24, dtype=dtype) for _ in range(2))
    parameters = [halves(24, dtype=dtype) if affine else None for _ in range(2)]
    normed, mean, rstd = torch.native_layer_norm(*exact(x), [24], *exact(*parameters), 1e-3)
    modulated = normed * (1 + exact(scale)[0]) + exact(shift)[0]
    found = [
        ops.adaln(x, scale[:, 0], shift, *parameters, 1e-3),
        *ops.adaln_v2(x, scale, shift, *parameters, 1e-3),
        *_custom_ops.layernorm(x=x, normalized_shape=[24], weight=parameters[0], bias=parameters[1], eps=1e-3),
        ops.muls_add(x, shift, 0.3),
    ]
    wanted = modulated, modulated, mean, rstd, normed, mean, rstd, exact(x)[0] * 0.3 + exact(shift)[0]
    for actual, truth in zip(found, wanted, strict=True):
        assert actual.dtype == dtype
        assert_accurate(actual, truth)


def test_block_sparse_attention_with_ragged_blocks_and_grouped_heads():
    q, k, v = halves(2, 4, 150, 32), halves(2, 2, 300, 32), halves(2, 2, 300, 32)
    marks = torch.rand(2, 4, 3, 3) < 0.5
    marks[..., 1] = True
    output, lse = ops.block_sparse_attention(
        q, k, v, marks.char().npu(), [64, 128], num_key_value_heads=2, scale_value=0.2, softmax_lse_flag=1
    )
    wanted = reference.attention(*exact(q, k, v), 0.2, visible(marks, 150, 300, (64, 128)))
    assert_accurate(output, wanted[0])
    torch.testing.assert_close(exact(lse)[0], wanted[1][..., None], atol=1e-4, rtol=0)


@pytest.mark.parametrize("op", ["rain", "rain, shared", "block"])
def test_packed_sequences(op):
    lengths, (q, k, v) = [200, 256], (halves(456, 2, 32) for _ in range(3))
    marks = (torch.rand(2, 2, 2, 2) < 0.5) | torch.eye(2, dtype=torch.bool)  # sequence, head, query, key
    if op == "block":
        output, _ = ops.block_sparse_attention(
            q, k, v, marks.char().npu(), [128, 128], "TND", "TND", 2, 0.2, 0, lengths, lengths
        )
    else:
        marks = marks[:1] if "shared" in op else marks
        selection = lists(marks.transpose(1, 2).flatten(0, 1))
        output, lse = ops.rainfusionattention(q, k, v, *selection, [128, 128], None, lengths, lengths, scale=0.2)
        assert (lse.shape, lse.dtype) == (q.shape, q.dtype)
    for item, found in enumerate(output.split(lengths)):
        own = [tensor.split(lengths)[item].transpose(0, 1) for tensor in exact(q, k, v)]
        seen = visible(marks[item % len(marks)], lengths[item], lengths[item], (128, 128))
        assert_accurate(found, reference.attention(*own, 0.2, seen)[0].transpose(0, 1))


def estimate_row_by_row(q, k, stride, size, scale, threshold, share, causal):
    n = math.ceil(len(q) / size)
    q, k = (functional.pad(each, (0, 0, 0, -len(each) % stride)) for each in (q, k))
    diagonals = sum(q[stride - 1 - i :: stride] @ k[i::stride].T for i in range(stride)) * scale
    weights = diagonals.where(torch.ones_like(diagonals).tril().bool() | (not causal), -math.inf).softmax(-1)
    mask, tile = torch.zeros(n, n, dtype=torch.int8), size // stride
    for row in range(n):
        seen = row + 1 if causal else n
        scores = [float(weights[row * tile : (row + 1) * tile, j * tile : (j + 1) * tile].sum()) for j in range(seen)]
        scores[-1], reached = 0, 0
        for block in sorted(range(seen), key=lambda j: -scores[j])[: math.floor(share * seen)]:
            if reached < threshold * sum(scores):
                mask[row, block], reached = 1, reached + scores[block]
        mask[row, 0] = mask[row, seen - 1] = 1
    return mask


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("layout", "threshold", "share"), [("BNSD", 0.6, 1.0), ("BSND", 0.99, 0.4), ("BSH", 0.5, 0.5)])
def test_estimate_and_attention_over_its_blocks(layout, threshold, share, causal):
    def arranged(tensor):
        return tensor if layout == "BNSD" else tensor.transpose(1, 2).flatten(2 if layout == "BSH" else 3)

    q, k, v = halves(1, 2, 300, 16), halves(1, 1, 300, 16), halves(1, 1, 300, 16)
    shared = {"input_layout": layout, "sparse_size": 32, "num_heads": 2, **({"causal": True} if causal else {})}
    mask, counts = _custom_ops.sparse_block_estimate(
        arranged(q), arranged(k), scale_value=0.3, threshold=threshold, row_sparse=share, **shared
    )
    assert mask.shape == (1, 2, 10, 32) and torch.equal(counts, mask.sum(-1).int())
    for head in range(2):
        wanted = estimate_row_by_row(*exact(q[0, head], k[0, 0]), 8, 32, 0.3, threshold, share, causal)
        assert torch.equal(mask[0, head].cpu(), functional.pad(wanted, (0, 22)))

    mask[0, 0, 3] = 0  # which gives zeros
    output = _custom_ops.ada_block_sparse_attention(*map(arranged, (q, k, v)), mask, counts, scale_value=0.2, **shared)
    seen = visible(mask, 300, 300, (32, 32)) & reference.band(2 if causal else 0, 300, 300, 0, 0)
    assert_accurate(output, arranged(reference.attention(*exact(q, k, v), 0.2, seen)[0]))


def test_sparsity_lowers_the_predicted_time(watch):
    q, seconds = halves(1, 4, 1024, 128), []
    for marks in (torch.ones(8, 8), torch.eye(8)):
        marks = marks.expand(1, 4, 8, 8).char().npu()
        start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
        start.record()
        ops.block_sparse_attention(q, q, q, marks, num_key_value_heads=4)
        end.record()
        end.synchronize()
        seconds.append(start.elapsed_time(end))
    assert seconds[1] < seconds[0]


def test_bad_arguments_say_what_would_work(monkeypatch):
    q = halves(1, 2, 256, 128)
    with pytest.raises(ValueError, match=r"\[batch, heads, sequence, size\]"):
        ops.la(q[0], q, q)
    beyond = torch.full((2, 2, 2), 2).npu(), torch.ones(2, 2, dtype=torch.int64).npu(), [128, 128]
    for call, message in [
        (lambda: ops.la(q.float(), q, q), "float16 or bfloat16"),
        (lambda: ops.la(q, q[:, :, :0], q), "must not be empty"),
        (lambda: ops.la(q, q, q, pre_tokens=256), "padded keys"),
        (lambda: ops.la_preprocess(q, q, q, 0), "must be positive"),
        (lambda: ops.adaln(q[0], q[0, 0, :1], q[0, 0, :2]), r"scale must be \[batch, hidden\]"),
        (lambda: ops.block_sparse_attention(q, q, q, None, [128, 64]), "multiple of 128"),
        (lambda: ops.block_sparse_attention(*[q[0]] * 3, None, [128, 128], "TND", "TND"), "needs actual_seq_lengths"),
        (lambda: ops.sparse_block_estimate(q[0], q[0], input_layout="TND"), "one of .*BSND"),
        (lambda: ops.rainfusionattention(q, q, q, *beyond, q_input_layout="BNSD", kv_input_layout="BNSD"), "2 blocks"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()
    monkeypatch.setattr("foothill._ops.mindiesd.platforms.CURRENT", "A5")
    with pytest.raises(RuntimeError, match="only A2 and A3"):
        ops.la(q, q, q)
