"""Each operator that NPUGraph.update reaches, and lengths that are a tensor on the host."""

import pytest
import torch
from torch import npu

import torch_npu

TND = {"head_num": 2, "input_layout": "TND", "scale": 0.25}


def kinds(watch):
    return [each.kind for each in watch.findings().shown]


def half(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape).half().npu() for shape in shapes]


def host(*lengths, dtype=torch.int32):
    return torch.tensor(lengths, dtype=dtype)


def blocks():
    return host([0], [1]).npu()


def paged(by_name=False):
    tensors, table = half((2, 4, 16), (2, 128, 2, 16), (2, 128, 2, 16)), blocks()

    def call(context_lens):
        out = torch.empty_like(tensors[0])
        if by_name:
            named = dict(zip(("query", "key_cache", "value_cache"), tensors, strict=True))
            sizes = {"num_kv_heads": 2, "num_heads": 4, "scale_value": 0.25}
            torch_npu._npu_paged_attention(context_lens=context_lens, block_table=table, out=out, **named, **sizes)
        else:
            torch_npu._npu_paged_attention(*tensors, 2, 4, 0.25, table, context_lens, out)
        return [out]

    return call, lambda first: {"context_lens": host(first, 32)}


def latent():
    tensors = (*half((2, 16, 512), (2, 16, 64), (2, 128, 1, 512), (2, 128, 1, 64)), blocks())

    def call(context_lens):
        output = torch.empty_like(tensors[0])
        return [torch_npu.atb.npu_multi_head_latent_attention(*tensors, context_lens, 16, 0.05, 1, output=output)]

    return call, lambda first: {"context_lens": [first, 32]}


def training(with_gradient=False):
    *tensors, upstream = half(*[(32, 2, 16)] * 4)

    def call(**totals):
        leaves = [each.detach().requires_grad_(with_gradient) for each in tensors]
        output = torch_npu.npu_fusion_attention_v3(*leaves, **TND, **totals)[0]
        return [output.detach(), *(torch.autograd.grad(output, leaves, upstream) if with_gradient else ())]

    return call, lambda first: dict.fromkeys(("actual_seq_qlen", "actual_seq_kvlen"), host(first, 32, dtype=torch.long))


def assert_equal(found, expected):
    assert all(torch.equal(own.cpu(), other.cpu()) for own, other in zip(found, expected, strict=True))


@pytest.mark.parametrize("make", [paged, lambda: paged(by_name=True), latent, training, lambda: training(True)])
def test_an_update_gives_new_lengths(make, watch):
    (call, lengths), graph = make(), npu.NPUGraph()
    with npu.graph(graph, auto_dispatch_capture=True):
        results = call(**lengths(8))
    for first in (20, 3):
        graph.update([lengths(first)])
        graph.replay()
        assert_equal(results, call(**lengths(first)))
    assert kinds(watch) == []


def test_of_the_positional_arguments_only_lengths_change(watch):
    (call, lengths), graph = paged(), npu.NPUGraph()
    with npu.graph(graph, auto_dispatch_capture=True):
        results = call(**lengths(8))
    graph.update([{"scale_value": 1.0}])
    graph.replay()
    assert_equal(results, call(**lengths(8)))
    assert kinds(watch) == ["ignored-argument"]


def test_training_attention_in_bnsd_needs_no_update(watch):
    (x,), graph = half((1, 2, 16, 16)), npu.NPUGraph()
    with npu.graph(graph, auto_dispatch_capture=True):
        results = torch_npu.npu_fusion_attention_v3(x, x, x, 2, "BNSD", scale=0.25)[:1]
    graph.replay()
    assert_equal(results, torch_npu.npu_fusion_attention_v3(x, x, x, 2, "BNSD", scale=0.25)[:1])
    assert kinds(watch) == []


def test_the_gradient_of_packed_dropout_cannot_be_updated():
    call, lengths = training(True)
    with pytest.raises(RuntimeError, match="dropout"), npu.graph(npu.NPUGraph(), auto_dispatch_capture=True):
        call(keep_prob=0.9, **lengths(8))


@pytest.mark.parametrize("make", [paged, latent, lambda: training(True)])
@pytest.mark.parametrize(("first", "kind"), [(8, "frozen-lengths"), (20, "stale-lengths")])
def test_a_plain_capture_keeps_its_lengths(make, first, kind, watch):
    (call, lengths), graph = make(), npu.NPUGraph()
    given = lengths(8)
    with npu.graph(graph):
        results = call(**given)
    for own in given.values():
        own[0] = first
    graph.replay()
    assert_equal(results, call(**lengths(8)))
    assert kinds(watch) == [kind]
