"""Kernels in the style of production models, against PyTorch."""

import dataclasses

import torch

import pypto
from pypto import DT_BF16, DT_FP32, DT_INT32, DYNAMIC, Tensor
from tile_support import launch

ROWS = Tensor([DYNAMIC, ...])


@dataclasses.dataclass
class Tiles:
    keys: int
    cube: list[list[int]]


def gathered(cache, table, request, first_page, pages, valid):
    page, width = cache.shape[1:]
    rows = pypto.reshape(cache, [cache.shape[0] * page, width], inplace=True)
    joined = pypto.tensor([pages * page, width], cache.dtype, "joined")
    for at in range(pages):
        start = table[request, first_page + at].max(0) * page
        joined[at * page : (at + 1) * page, 0:] = pypto.view(rows, [page, width], [start, 0])
    return pypto.view(joined, joined.shape, [0, 0], valid_shape=[valid, width])


@pypto.frontend.jit
def paged_attention(query: ROWS, keys: ROWS, values: ROWS, table: Tensor(), lengths: ROWS, out: ROWS, tiles):
    heads, width = query.shape[1:]
    pages = tiles.keys // keys.shape[1]
    pypto.set_vec_tile_shapes(16, 32, 32)
    pypto.set_cube_tile_shapes(*tiles.cube)
    for request in pypto.loop(lengths.shape[0], name="requests", idx_name="request"):
        length = lengths[request]
        result, total, peak = [pypto.tensor([heads, size], DT_FP32) for size in (width, 1, 1)]
        for block in pypto.loop(pypto.ceildiv(length, tiles.keys), unroll_list=[2, 1]):
            valid = (length - block * tiles.keys).min(tiles.keys)
            key, value = [gathered(each, table, request, block * pages, pages, valid) for each in (keys, values)]
            scores = pypto.matmul(query[request], key, DT_FP32, b_trans=True) * width**-0.5
            if pypto.is_loop_begin(block):
                peak[:] = scores.amax(-1, True)
                weights = pypto.exp(scores - peak)
                total[:] = weights.sum(-1, True)
                result[:] = pypto.matmul(weights.cast(DT_BF16), value, DT_FP32)
            else:
                higher = pypto.maximum(peak, scores.amax(-1, True))
                weights, decay = pypto.exp(scores - higher), pypto.exp(peak - higher)
                peak[:] = higher
                total[:] = total * decay + weights.sum(-1, True)
                result[:] = result * decay + pypto.matmul(weights.cast(DT_BF16), value, DT_FP32)
            if pypto.is_loop_end(block):
                out[request] = (result / total).cast(DT_BF16)


def test_paged_attention_with_an_online_softmax():
    torch.manual_seed(0)
    query, (keys, values) = torch.randn(2, 16, 32).bfloat16(), torch.randn(2, 8, 16, 32).bfloat16()
    table, lengths = torch.tensor([[3, 1, 0, 5, 6, -1], [2, -1, -1, -1, -1, -1]]), torch.tensor([70, 9])
    tiles = Tiles(32, [[16, 16], [32, 32], [32, 32]])
    found = launch(paged_attention, query, keys, values, table.int(), lengths.int(), query * 0, tiles=tiles)
    for request, length in enumerate(lengths):
        key, value = (each[table[request]].flatten(0, 1)[:length].float() for each in (keys, values))
        expected = (query[request].float() @ key.T / 32**0.5).softmax(-1) @ value
        torch.testing.assert_close(found[request].float(), expected, atol=2e-2, rtol=2e-2)


@pypto.frontend.jit
def grouped_gate(logits: ROWS, bias: Tensor(), chosen: Tensor([DYNAMIC, ...], DT_INT32), groups, kept):
    experts = logits.shape[1]
    for first, count in pypto.loop_unroll(logits.shape[0], unroll_list=[4]):
        pypto.set_vec_tile_shapes(4, experts)
        bias = pypto.reshape(bias, [1, experts], inplace=True)
        scores = pypto.sigmoid(logits[first : first + count]) + bias
        pypto.set_vec_tile_shapes(4, groups, experts // groups)
        grouped = scores.reshape([count, groups, -1])
        mask = pypto.zeros(count, groups).scatter_(1, grouped.amax(-1).topk(kept, -1)[1], 1.0)
        masked = (grouped * mask.unsqueeze(-1)).reshape([count, experts])
        pypto.set_vec_tile_shapes(4, experts)
        chosen[first:, 0:] = pypto.topk(masked, chosen.shape[1], -1)[1]


def test_a_gate_chooses_among_saturated_scores_as_torch_does_on_the_device():
    torch.manual_seed(0)
    logits, bias = torch.randn(6, 64).sign() * 50, torch.arange(64.0) % 3
    scores = (logits.npu().sigmoid() + bias.npu()).view(6, 8, 8)
    mask = torch.zeros(6, 8).npu().scatter(1, scores.amax(-1).topk(3, sorted=False).indices, 1)
    expected = (scores * mask[..., None]).flatten(1).topk(8, sorted=False).indices
    found = launch(grouped_gate, logits, bias, torch.zeros(6, 8).int(), groups=8, kept=3)
    assert found.tolist() == expected.tolist()
