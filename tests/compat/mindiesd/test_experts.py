import pytest
import torch
from torch.nn.functional import silu

from mindiesd import QuantConfig, fused_moe
from mindiesd.utils import ParametersInvalid
from support import two_ranks


def case():
    torch.manual_seed(0)
    x, logits = torch.randn(2, 5, 32), torch.randn(2, 5, 8)
    return [each.half() for each in (x, logits, torch.randn(8, 32, 32) / 6, torch.randn(8, 16, 32) / 4)]


def dense(x, weights, first, second, biases=(0, 0)):
    """Every expert on every token, with `weights` zero for those not chosen."""
    gate, up = (torch.einsum("bsh,ehi->bsei", x.double(), first.double()) + biases[0]).chunk(2, -1)
    return ((torch.einsum("bsei,eih->bseh", silu(gate) * up, second.double()) + biases[1]) * weights[..., None]).sum(2)


def best_two(scores):
    return scores * (scores >= scores.topk(2).values[..., -1:])


def assert_near(found, wanted, share):
    assert (found.cpu() - wanted).norm() < share * wanted.norm()


@pytest.mark.parametrize(("method", "renormalize"), [("softmax", False), ("softmax", True), ("sigmoid", False)])
def test_experts_on_one_device(method, renormalize, watch):
    x, logits, first, second = case()
    biases = torch.randn(2, 8, 32).half()
    options = {"routing_method": method, "renormalize": renormalize, "routed_scaling_factor": 2.0}
    found = fused_moe(x.npu(), logits.npu(), 8, 2, first.npu(), second.npu(), *biases.npu(), **options)
    weights = best_two(logits.double().softmax(-1) if method == "softmax" else logits.double().sigmoid())
    weights = weights / weights.sum(-1, keepdim=True) if renormalize or method == "sigmoid" else weights
    assert_near(found, dense(x, 2 * weights, first, second, biases), 2e-3)
    assert not watch.findings().shown


def test_int8_experts_drop_their_bias(watch):
    x, logits, *weights = case()
    scales = [each.float().abs().amax(1) / 127 for each in weights]
    integers = [(each / scale[:, None]).round().char().npu() for each, scale in zip(weights, scales, strict=True)]
    options = None, torch.ones(8, 32).npu(), QuantConfig(quant_algo="W8A8_DYNAMIC"), *(each.npu() for each in scales)
    found = fused_moe(x.npu(), logits.npu(), 8, 2, *integers, *options)
    assert_near(found, dense(x, best_two(logits.double().softmax(-1)), *weights), 0.03)
    assert [each.kind for each in watch.findings().shown] == ["dropped-parameter"]


def test_bad_experts_say_what_would_fit():
    x, logits, first, second = (each.npu() for each in case())
    for arguments, message in [
        ((logits, 8, 9, first, second), "top_k=9"),
        ((logits[..., :4], 8, 2, first, second), r"must be \[2, 5, 8\]"),
        ((logits, 8, 2, first[..., :8], second), r"w13_weight must be \[8, 32, 32\]"),
        ((logits, 8, 2, first[:4], second[:4]), "do not make 8"),
    ]:
        with pytest.raises(ParametersInvalid, match=message):
            fused_moe(x, *arguments)


def test_experts_over_ranks_give_what_one_device_does(tmp_path):
    source = """
        from mindiesd import fused_moe
        torch.manual_seed(0)
        shapes = (10, 32), (10, 8), (8, 32, 32), (8, 16, 32)
        x, logits, first, second = (torch.randn(shape).half().npu() / 4 for shape in shapes)
        whole, world = fused_moe(x, logits, 8, 2, first, second), dist.group.WORLD
        by_expert = first.chunk(2)[rank], second.chunk(2)[rank]
        by_column = first.view(8, 32, 2, 2, 8)[:, :, :, rank].flatten(2), second.chunk(2, 1)[rank].contiguous()
        for weights, options in [
            (by_column, {"tp_group": world}),
            (by_expert, {"ep_group": world, "dispatcher_type": "static"}),
            (by_expert, {"ep_group": world, "dispatcher_type": "dynamic"}),
        ]:
            for rows, sharded in ((slice(9), False), (slice(5 * rank, 5 * rank + 5), True)):
                found = fused_moe(x[rows], logits[rows], 8, 2, *weights, inputs_sharded=sharded, **options)
                torch.testing.assert_close(found.cpu(), whole[rows].cpu(), atol=2e-4, rtol=2e-3)
    """
    run = two_ranks(tmp_path, source)
    assert run.status == 0, run.stderr
