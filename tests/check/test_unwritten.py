"""Memory that nothing wrote: each fault has a twin that is right, and must draw no finding."""

import copy
import io

import pytest
import torch
from torch.nn import functional

import torch_npu


def padded(fixed=False, rows=3, dtype=torch.float32):
    """Eight rows, of which the first few are real."""
    buffer = (torch.zeros if fixed else torch.empty)(8, 16, dtype=dtype, device="npu")
    buffer[:rows] = torch.randn(rows, 16).to(dtype).npu()
    return buffer


def is_real():
    return torch.arange(8, device="npu")[:, None] < 3


def layers():
    nn = torch.nn
    return nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 16), nn.Softmax(-1)).npu()


def padding_through_a_model(fixed):
    return layers()(padded())[: 3 if fixed else 4].cpu()


def mean_over_rows(fixed):
    return padded()[: 3 if fixed else 8].mean(0)


def product_with_zero(fixed):
    return (padded().where(is_real(), 0) if fixed else padded() * is_real()).sum()


def masked_afterwards(fixed):
    return layers()(padded()).masked_fill(~is_real() if fixed else is_real(), 0).tolist()


def softmax_over_padding(fixed):
    return padded().softmax(1 if fixed else 0)[:3].cpu()


def gradient_of_padding(fixed):
    model = layers()
    model(padded(fixed))[:3].sum().backward()
    return model[0].weight.grad.cpu()


def accumulated(fixed):
    total = torch.empty(16, device="npu")
    (total.copy_ if fixed else total.add_)(torch.ones(16, device="npu"))
    return total[0].item()


def product_into_empty(fixed):
    x = torch.ones(4, 4, device="npu")
    return torch.baddbmm(x.new_empty(1, 4, 4), x[None], x[None], beta=0 if fixed else 1).cpu()


def scattered_into_empty(fixed):
    order = torch.tensor([2, 0, 1, 3 if fixed else 1]).npu()
    return torch.empty(4, device="npu").scatter_(0, order, torch.ones(4, device="npu")).cpu()


def counted_into_empty(fixed):
    counts = (torch.zeros if fixed else torch.empty)(4, device="npu")
    return counts.index_add_(0, torch.arange(4, device="npu"), torch.ones(4, device="npu")).cpu()


def index(fixed):
    ids = torch.empty(8, dtype=torch.int64, device="npu")
    ids[:3] = 1
    return functional.embedding(ids[: 3 if fixed else 8], torch.ones(4, 4, device="npu"))


def grown(fixed):
    return torch.ones(4, device="npu").resize_(1024)[: 4 if fixed else 5].cpu()


def module_never_loaded(fixed):
    model = torch.nn.Linear(4, 4, device="meta").to_empty(device="npu")
    model.load_state_dict({"weight": torch.ones(4, 4)} | ({"bias": torch.ones(4)} if fixed else {}), strict=False)
    return model(torch.ones(4, device="npu")).cpu()


def block_used_again(fixed):
    torch.ones(1024, device="npu")
    return (torch.zeros if fixed else torch.empty)(1024, device="npu").any().item()


def deep_copy(fixed):
    return copy.deepcopy(padded())[: 3 if fixed else 4].cpu()


def saved(fixed):
    torch.save(padded()[:3] if fixed else torch.empty(4, device="npu"), io.BytesIO())


def cache_past_its_length(fixed):
    cache, query = torch.empty(1, 2, 64, 16, device="npu").half(), torch.ones(1, 2, 1, 16, device="npu").half()
    cache[:, :, :10] = 1
    options = {"num_heads": 2, "input_layout": "BNSD", "scale": 0.25, "actual_seq_lengths_kv": [10 if fixed else 11]}
    return torch_npu.npu_fused_infer_attention_score(query, cache, cache, **options)[0].cpu()


def block_never_filled(fixed):
    cache, query = torch.empty(4, 128, 32, device="npu").half(), torch.ones(1, 1, 32, device="npu").half()
    cache[2] = 1
    table = torch.empty(1, 2, dtype=torch.int32, device="npu")
    table[0, 0] = 2 if fixed else 1
    options = {"num_heads": 2, "scale": 0.25, "block_size": 128, "block_table": table, "actual_seq_lengths_kv": [100]}
    return torch_npu.npu_fused_infer_attention_score(query, cache, cache, input_layout="BSH", **options)[0].cpu()


def cache_behind_a_mask(fixed):
    cache, query = (torch.zeros if fixed else torch.empty)(1, 2, 8, 16, device="npu"), torch.ones(1, 2, 1, 16).npu()
    cache[:, :, :3] = 1
    scores = (query @ cache.mT).masked_fill(~is_real().T, float("-inf"))
    return (scores.softmax(-1) @ cache).cpu()


def rows_past_the_last_group(fixed):
    x, weight = padded(True, dtype=torch.float16), torch.ones(2, 16, 16, dtype=torch.float16, device="npu")
    ends = torch.tensor([2, 5]).npu()
    return torch_npu.npu_grouped_matmul([x], [weight], group_list=ends, split_item=2, group_type=0)[0][
        : 5 if fixed else 6
    ].cpu()


def graph_input_never_filled(fixed):
    x, graph = torch.empty(8, 16, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        y = x.exp().sum(1)
    x[:3] = 1
    graph.replay()
    return y[: 3 if fixed else 4].cpu()


def graph_never_replayed(fixed):
    x, graph = torch.ones(4, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        y = x + 1
    if fixed:
        graph.replay()
    return y.cpu()


FAULTS = [
    padding_through_a_model, mean_over_rows, product_with_zero, masked_afterwards, softmax_over_padding,
    gradient_of_padding, accumulated, product_into_empty, scattered_into_empty, counted_into_empty, index, grown,
    module_never_loaded, block_used_again, deep_copy, saved, cache_past_its_length, block_never_filled,
    cache_behind_a_mask, rows_past_the_last_group, graph_input_never_filled, graph_never_replayed,
]  # fmt: skip


@pytest.mark.parametrize("fixed", [False, True], ids=["faulty", "fixed"])
@pytest.mark.parametrize("program", FAULTS)
def test_fault_and_twin(program, fixed, watch):
    program(fixed)
    assert {each["kind"] for each in watch.findings().errors} == (set() if fixed else {"unwritten-memory"})


def test_it_names_the_allocation_and_the_use(watch):
    buffer = torch.empty(4, 4, device="npu")  # allocated
    doubled = buffer.T * 2
    doubled.sum().item()  # used
    (found,) = watch.findings().shown
    text = str(found.to_json())
    assert "# allocated" in text and "# used" in text


def test_following_it_changes_no_value_and_no_random_number():
    def run(fixed):
        torch.manual_seed(0)
        hidden = functional.dropout(layers()(padded(fixed))).cumsum(1)
        return hidden[:3].cpu(), torch.rand(4, device="npu").cpu()

    torch.testing.assert_close(run(False), run(True), rtol=0, atol=0)
