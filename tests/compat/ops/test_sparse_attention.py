"""The lightning indexer, and attention over the keys that it selects."""

import dataclasses
from unittest import mock

import pytest
import torch
from hypothesis import strategies as st
from torch.nn.functional import pad

import torch_npu
from foothill._ops import selection
from reference import HALVES, assert_accurate, band, device, given

QUERIES, KEYS = 4, 12  # of the longest sequence


@pytest.fixture(autouse=True, scope="module")
def several_pieces():
    with mock.patch.object(selection, "_AT_ONCE", 200):
        yield


@dataclasses.dataclass
class Batch:
    """The references work on padded tensors. This lays them out for the device."""

    lengths: list
    layout: str
    paged: bool
    mode: int

    def randn(self, dtype, rows, *shape):
        return torch.randn(len(self.lengths), rows, *shape).to(dtype)

    def laid_out(self, padded, side=0):
        if side and self.paged:
            return padded.reshape(-1, 4, *padded.shape[2:]).flip(0)
        rows = [each[: pair[side]] for each, pair in zip(padded, self.lengths, strict=True)]
        return torch.cat(rows) if self.layout == "TND" else padded

    def options(self, key):
        queries, keys = torch.tensor(self.lengths).T
        table = torch.arange(3 * len(keys)).flip(0).view(-1, 3).int().npu()
        packed = self.layout == "TND"
        return {
            "actual_seq_lengths_query": (queries.cumsum(0) if packed else queries).int().npu(),
            f"actual_seq_lengths_{key}": (keys.cumsum(0) if packed and not self.paged else keys).int().npu(),
            "block_table": table if self.paged else None,
            "layout_query": self.layout,
            f"layout_{key}": "PA_BSND" if self.paged else self.layout,
            "sparse_mode": self.mode,
        }

    def visible(self):
        return torch.stack([pad(band(self.mode, q, k, 0, 0), (0, KEYS - k, 0, QUERIES - q)) for q, k in self.lengths])

    def selection(self, block):
        """Indices, and the keys that count of those that they name."""
        indices = torch.rand(len(self.lengths), QUERIES, KEYS // block).argsort()[..., :4]
        indices[torch.arange(4) >= torch.randint(1, 5, (len(self.lengths), QUERIES, 1))] = -1
        return indices[:, :, None].int(), (torch.arange(KEYS) // block == indices[..., None]).any(2) & self.visible()


def batches(paged=(False, True)):
    lengths = st.lists(st.tuples(st.integers(1, QUERIES), st.integers(1, KEYS)), min_size=1, max_size=3)
    return st.builds(Batch, lengths, st.sampled_from(["BSND", "TND"]), st.sampled_from(paged), st.sampled_from([0, 3]))


def scores(query, key, weights):
    return torch.einsum("bsn,bsnk->bsk", weights, torch.einsum("bsnd,bkd->bsnk", query, key[:, :, 0]).relu())


def logits(query, key, visible):
    return (torch.einsum("bsnd,bkd->bsnk", query, key[:, :, 0]) / 4).masked_fill(~visible[:, :, None], -torch.inf)


def attention(query, key, value, visible):
    return torch._safe_softmax(logits(query, key, visible), -1) @ value.transpose(1, 2)


def leaves(batch, tensors, sides):
    given = [
        batch.laid_out(each, side).npu().requires_grad_(not batch.paged)
        for each, side in zip(tensors, sides, strict=True)
    ]
    return given, [each.double().requires_grad_() for each in tensors]


def assert_gradients(batch, found, exact, sides):
    for actual, wanted, side in zip(found, exact, sides, strict=True):
        assert_accurate(actual, batch.laid_out(wanted, side), magnitude=10)


@given(batch=batches(), dtype=HALVES, count=st.sampled_from([3, 16]))
def test_lightning_indexer(batch, dtype, count):
    tensors = batch.randn(dtype, QUERIES, 3, 16), batch.randn(dtype, KEYS, 1, 16), batch.randn(dtype, QUERIES, 3)
    given, wide = leaves(batch, tensors, (0, 1, 0))
    indices, values = torch_npu.npu_lightning_indexer(
        *given, **batch.options("key"), sparse_count=count, return_value=True
    )
    exact = pad(scores(*wide).masked_fill(~batch.visible(), -torch.inf), (0, 4), value=-torch.inf)
    best, at = (batch.laid_out(each[:, :, None, :count]) for each in exact.sort(descending=True, stable=True))
    assert torch.equal(indices.cpu(), at.masked_fill(best.isinf(), -1).int())
    assert_accurate(values.nan_to_num(neginf=0), best.nan_to_num(neginf=0))
    if not batch.paged:
        upstream = torch.randn(best.shape).to(dtype)
        found = torch.autograd.grad(values, given, upstream.npu())
        assert_gradients(batch, found, torch.autograd.grad(best, wide, upstream.double()), (0, 1, 0))


@given(batch=batches())
def test_quant_lightning_indexer(batch):
    """Small integers and powers of two are exact in every step."""
    query, key = ((3 * batch.randn(torch.float32, *shape, 16)).to(torch.int8) for shape in ((QUERIES, 3), (KEYS, 1)))
    weights, query_scale, key_scale = (
        2 ** batch.randn(torch.half, *shape).round() for shape in ((QUERIES, 3), (QUERIES, 3), (KEYS, 1))
    )
    given = [batch.laid_out(*each).npu() for each in ((query,), (key, 1), (weights,), (query_scale,), (key_scale, 1))]
    indices = torch_npu.npu_quant_lightning_indexer(*given, 0, 0, **batch.options("key"), sparse_count=5)
    exact = scores(query.double() * query_scale[..., None], key.double() * key_scale[..., None], weights.double())
    best, at = exact.masked_fill(~batch.visible(), -torch.inf).sort(descending=True, stable=True)
    assert torch.equal(indices.cpu(), batch.laid_out(at.masked_fill(best.isinf(), -1)[:, :, None, :5]).int())


@given(batch=batches(), dtype=HALVES, block=st.sampled_from([1, 2]))
def test_sparse_flash_attention(batch, dtype, block):
    shapes, sides = [(QUERIES, 3, 16), (KEYS, 1, 16), (KEYS, 1, 16), (QUERIES, 3, 8), (KEYS, 1, 8)], (0, 1, 1, 0, 1)
    (given, wide), (indices, visible) = (
        leaves(batch, [batch.randn(dtype, *each) for each in shapes], sides),
        batch.selection(block),
    )
    output, row_max, row_sum = torch_npu.npu_sparse_flash_attention(
        *(*given[:3], batch.laid_out(indices).npu(), 0.25),
        **batch.options("kv"),
        query_rope=given[3],
        key_rope=given[4],
        sparse_block_size=block,
        attention_mode=2,
        return_softmax_lse=True,
    )
    query, key = torch.cat(wide[::3], -1), torch.cat(wide[1::3], -1)
    exact = batch.laid_out(attention(query, key, wide[2], visible))
    assert_accurate(output, exact, magnitude=1)
    logs = batch.laid_out(logits(query, key, visible).logsumexp(-1)).unsqueeze(-3)
    torch.testing.assert_close((row_max + row_sum.log()).cpu(), logs.float(), atol=0.01, rtol=0)
    if not batch.paged:
        upstream = torch.randn(exact.shape).to(dtype)
        found = torch.autograd.grad(output, given, upstream.npu())
        assert_gradients(batch, found, torch.autograd.grad(exact, wide, upstream.double()), sides)


@given(batch=batches(), dtype=HALVES)
def test_kv_quant_sparse_flash_attention(batch, dtype):
    query, rope, scales = (
        batch.randn(dtype, QUERIES, 3, 24),
        batch.randn(dtype, KEYS, 1, 8),
        batch.randn(torch.float32, KEYS, 1, 2) / 30,
    )
    latent, (indices, visible) = (30 * batch.randn(dtype, KEYS, 1, 16)).to(torch.int8), batch.selection(1)
    cache = batch.laid_out(torch.cat([latent, rope.view(torch.int8), scales.view(torch.int8)], -1), 1).npu()
    given = device(batch.laid_out(query)), cache, cache, device(batch.laid_out(indices))
    output = torch_npu.npu_kv_quant_sparse_flash_attention(
        *given, 0.25, 2, 2, **batch.options("kv"), attention_mode=2, tile_size=8, rope_head_dim=8
    )
    value = (latent * scales.repeat_interleave(8, -1)).to(dtype).double()
    assert_accurate(
        output, batch.laid_out(attention(query.double(), torch.cat([value, rope], -1), value, visible)), magnitude=1
    )


@given(batch=batches(paged=[False]), dtype=HALVES)
def test_the_indexers_loss(batch, dtype):
    query, key, (indices, visible) = (
        batch.randn(dtype, QUERIES, 2, 24),
        batch.randn(dtype, KEYS, 1, 24),
        batch.selection(1),
    )
    tensors = (
        batch.randn(dtype, QUERIES, 3, 16) / 4,
        batch.randn(dtype, KEYS, 1, 16),
        batch.randn(dtype, QUERIES, 3) / 2,
    )
    given, wide = leaves(batch, tensors, (0, 1, 0))
    by_head = logits(query.double(), key.double(), visible)
    target = torch._safe_softmax(by_head, -1).mean(2)
    guess = scores(*wide).masked_fill(~visible, -1e9).log_softmax(-1)
    loss = (target.xlogy(target) - target * guess).sum()
    row_max = batch.laid_out(by_head.logsumexp(-1).nan_to_num(neginf=0)).unsqueeze(-3).float().npu()
    query, key, options = batch.laid_out(query).npu(), batch.laid_out(key, 1).npu(), batch.options("key")
    *found, actual = torch_npu.npu_sparse_lightning_indexer_grad_kl_loss(
        *(query[..., :16], key[..., :16], *(each.detach() for each in given), batch.laid_out(indices).npu()),
        *(row_max, torch.ones_like(row_max), 0.25),
        query_rope=query[..., 16:],
        key_rope=key[..., 16:],
        actual_seq_qlen=options["actual_seq_lengths_query"].tolist(),
        actual_seq_klen=options["actual_seq_lengths_key"].tolist(),
        layout=batch.layout,
        sparse_mode=batch.mode,
    )
    assert_accurate(actual, loss[None], magnitude=10)
    assert_gradients(batch, found, torch.autograd.grad(loss, wide), (0, 1, 0))


@pytest.mark.parametrize(("row", "races"), [(1, []), (2, ["write-after-read"])])
def test_only_the_selected_keys_are_read(row, races, watch):
    query, key = (torch.ones(1, rows, 1, 16).half().npu() for rows in (1, 4))
    indices = torch.tensor([[[[2, 0, -1, 1]]]]).int().npu()
    torch.npu.synchronize()
    torch_npu.npu_sparse_flash_attention(query, key, key, indices, 0.25)
    with torch.npu.stream(torch.npu.Stream()):
        key[0, row].zero_()
    torch.npu.synchronize()
    assert {race["kind"] for race in watch.findings().races} == set(races)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"layout_key": "BSND"}, "go together"),
        ({"block_table": torch.tensor([[0, 3, 1]]).int()}, "block_table points outside"),
        ({"actual_seq_lengths_key": torch.tensor([13]).int()}, "do not fit 12 rows"),
        ({"sparse_mode": 4}, "argument sparse_mode"),
    ],
)
def test_refusals(change, words):
    batch = Batch([(QUERIES, KEYS)], "BSND", True, 3)
    query, key = torch.ones(1, QUERIES, 2, 16).half().npu(), torch.ones(3, 4, 1, 16).half().npu()
    options = batch.options("key") | {
        name: device(each) if torch.is_tensor(each) else each for name, each in change.items()
    }
    with pytest.raises(RuntimeError, match=words):
        torch_npu.npu_lightning_indexer(query, key, query[..., 0], **options)
