"""The operators with a collective inside."""

import pytest
import torch
from test_wheel import shape_functions
from torch._subclasses import FakeTensorMode

import samples
import torch_npu
from support import marks, two_ranks

PROGRAM = """
    import pytest
    name = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
    other = dist.new_group([0, 1])._get_backend(torch.device("npu")).get_hccl_comm_name(rank, init_comm=False)
    assert other != name
    torch.manual_seed(0)  # so each rank knows the other's tensors

    def check(actual, exact):
        torch.testing.assert_close(actual.cpu().double(), exact, rtol=0, atol=2e-3 * exact.abs().max())
    def own(*tensors):
        return [each[rank].npu() for each in tensors]

    x, w, bias = (torch.randn(2, *shape).half() for shape in ((4, 16), (16, 8), (8,)))
    q, qw = torch.randint(-9, 9, (2, 4, 16)).char(), torch.randint(-9, 9, (2, 16, 8)).char()
    per_token, scale = torch.rand(2, 4, 1), torch.rand(2, 1, 8)
    plain, rows, matrices = x.double() @ w.double(), q.double() * per_token, qw.double() * scale
    int8 = dict(zip(("x1_scale", "x2_scale"), own(per_token, scale)), output_dtype=torch.float16)

    product, gathered = torch_npu.npu_all_gather_base_mm(*own(x, w), name, 2)
    check(product, x.flatten(0, 1).double() @ w[rank].double())
    assert torch.equal(gathered.cpu(), x.flatten(0, 1))
    check(torch_npu.npu_all_gather_base_mm(*own(q, qw), other, 2, **int8)[0], rows.flatten(0, 1) @ matrices[rank])
    check(torch_npu.npu_mm_reduce_scatter_base(*own(x, w), name, 2), plain.sum(0).chunk(2)[rank])
    check(torch_npu.npu_mm_reduce_scatter_base(*own(q, qw), name, 2, **int8), (rows @ matrices).sum(0).chunk(2)[rank])

    def summed(x, w, **tensors):
        return torch_npu.npu_mm_all_reduce_base(*own(x, w), name, **dict(zip(tensors, own(*tensors.values()))))
    check(summed(x[:, None], w, bias=bias, x3=plain.half()[:, None]), (2 * plain + bias[:, None]).sum(0, True))
    check(summed(x, qw, antiquant_scale=scale.half()), (x.double() @ matrices).sum(0))
    check(summed(q, qw, dequant_scale=scale, pertoken_scale=per_token[..., 0]), (rows @ matrices).sum(0))
    ones = torch.ones(2, 8).bfloat16()
    sent = summed(q, qw, dequant_scale=ones, comm_quant_scale_1=ones, comm_quant_scale_2=4 * ones)
    check(sent, ((q.double() @ qw.double()).clamp(-128, 127).sum(0) / 4).round() * 4)

    counts, experts = torch.tensor([[1, 0, 1, 0, 1, 1], [0, 1, 1, 2, 0, 0]]), torch.randn(6, 16, 16).half()
    sends, receives = counts[rank].tolist(), counts.chunk(2, 1)[rank].flatten().tolist()
    owners = torch.stack([torch.arange(6).repeat_interleave(each) for each in counts])
    results, local = (x.double()[:, :, None] @ experts.double()[owners])[:, :, 0], experts.chunk(2)[rank].npu()
    shared = dict(zip(("mm_x", "mm_weight"), own(x, w.mT)), trans_mm_weight=True)
    product, extra, arrived = torch_npu.npu_alltoallv_gmm(
        *own(x), local, name, 2, sends, receives, permute_out_flag=True, **shared
    )
    check(product, torch.cat([results[owners == expert] for expert in range(3 * rank, 3 * rank + 3)]))
    check(extra, plain[rank])
    back, extra = torch_npu.npu_gmm_alltoallv(arrived, local.mT, name, 2, receives, sends, trans_gmm_weight=True)
    check(back, results[rank])
    assert extra is None

    def layer(x, ids, weights, version="_v2", back={}, **options):
        # Each seat multiplies by its own number, from 1.
        group = name, 2, rank, 4
        rows, _, notes, counts, ends, *_ = getattr(torch_npu, "npu_moe_distribute_dispatch" + version)(
            x, ids, *group, **options
        )
        first = rank if "shared_expert_rank_num" in options else 2 * rank
        seats = torch.arange(len(counts), device="npu") + first + 1
        scaling = (torch.eye(16, device="npu") * seats[:, None, None]).half()
        (rows,) = torch_npu.npu_grouped_matmul(
            [rows], [scaling], group_list=counts, group_list_type=1, group_type=0, split_item=2
        )
        combine = getattr(torch_npu, "npu_moe_distribute_combine" + version)
        return combine(rows, ids, notes, ends, weights, *group, **options, **back)

    ids, weights, mask = torch.rand(2, 4, 4).argsort()[..., :2].int(), torch.rand(2, 4, 2), torch.arange(4) < 3
    def expected(factors):
        return (x.double() * (weights * factors).sum(2, True))[rank]
    check(layer(*own(x, ids, weights), version=""), expected(ids + 1))
    check(layer(*own(x, ids, weights), x_active_mask=mask.npu())[:3], expected(ids + 1)[:3])
    check(layer(*(each[: 4 - rank] for each in own(x, ids, weights)), global_bs=8), expected(ids + 1)[: 4 - rank])
    check(layer(*own(x, ids, weights), shared_expert_rank_num=1), expected(ids + 2) + x[rank])
    extras = dict.fromkeys(("ori_x", "shared_expert_x"), *own(x))
    special = layer(*own(x, ids + 2, weights), zero_expert_num=1, copy_expert_num=1, back=extras)
    check(special, expected(torch.tensor([3, 4, 0, 1])[ids]) + x[rank])

    smooth = torch.rand(4, 16) + 0.5
    options = {"scales": smooth.npu(), "expert_scales": weights[rank].npu(), "expert_token_nums_type": 0}
    rows, scales, _, last, ends, _, arrived = torch_npu.npu_moe_distribute_dispatch_v2(
        *own(x, ids), name, 2, rank, 4, quant_mode=2, **options
    )
    picks = [(expert, ids == expert) for expert in (2 * rank, 2 * rank + 1)]
    assert ends.tolist() == torch.cat([each.sum((1, 2)) for _, each in picks]).cumsum(0).tolist()
    assert last.tolist() == ends.tolist()[1::2]
    exact = torch.cat([x[each.any(2)] * smooth[expert] for expert, each in picks])
    assert ((rows[: len(exact)].cpu() - exact / scales[: len(exact), None].cpu()).abs() < 0.501).all()
    assert torch.equal(arrived[: len(exact)].cpu(), torch.cat([weights[each] for _, each in picks]))

    inputs, graph = own(x, ids.flip(1), weights), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result = layer(*inputs)
    inputs[1].copy_(ids[rank])
    graph.replay()
    check(result, expected(ids + 1))

    with pytest.raises(RuntimeError, match="world size is given as 4"):
        torch_npu.npu_all_gather_base_mm(*own(x, w), name, 4)
    inputs = own(x, w)
    torch_npu.npu_all_gather_base_mm(*inputs, name, 2)  # gather
    with torch.npu.stream(torch.npu.Stream()):
        inputs[0].zero_()  # refill
    torch.npu.synchronize()
"""


def test_two_ranks(tmp_path):
    run = two_ranks(tmp_path, PROGRAM)
    assert run.status == 3, run.stderr
    assert [marks(race) for race in run.report["races"]] == [("gather", "refill")]
    assert run.report["warnings"] == run.report["portability"] == []


def test_an_unknown_group():
    x = torch.ones(4, 4).half().npu()
    with pytest.raises(RuntimeError, match=r"\[npu_mm_all_reduce_base\] .* no group named 'tp'.*get_hccl_comm_name"):
        torch_npu.npu_mm_all_reduce_base(x, x, "tp")


def calls():
    call, half = samples.call, samples.half
    x, weight, ids, weights = half(8, 16), half(16, 4), torch.zeros(8, 2).int(), torch.ones(8, 2)
    yield call("npu_all_gather_base_mm", x, weight, "tp", 4, gather_output=False)
    yield call("npu_mm_reduce_scatter_base", x.char(), weight.char(), "tp", 4, x2_scale=torch.ones(1, 4))
    yield call("npu_mm_all_reduce_base", x[None], weight, "tp")
    for name in ("npu_alltoallv_gmm", "npu_gmm_alltoallv"):
        yield call(name, x, half(2, 16, 4), "ep", 2, [2] * 4, [3] * 4, mm_x=x, mm_weight=weight)
    for version in ("", "_v2"):
        for rank, options in ((9, {"quant_mode": 2, "expert_scales": weights}), (1, {"shared_expert_rank_num": 8})):
            yield call(f"npu_moe_distribute_dispatch{version}", x, ids, "ep", 16, rank, 32, **options)
        yield call(f"npu_moe_distribute_combine{version}", half(256, 16), ids, ids, ids, weights, "ep", 16, 9, 32)
    small, powers = x.to(torch.float8_e4m3fn), torch.ones(8, 2).to(torch.float8_e8m0fnu)
    yield call("npu_moe_distribute_dispatch_v2", x, ids, "ep", 16, 9, 32, quant_mode=4, y_dtype=24)
    yield call("npu_moe_distribute_dispatch_v2", small, ids, "ep", 16, 9, 32, scales=powers)
    yield call(
        "npu_moe_distribute_combine_v2", half(256, 16), ids, ids, ids, weights, "ep", 16, 9, 32, comm_quant_mode=4
    )


@pytest.mark.parametrize("call", list(calls()), ids=lambda call: call.name)
def test_shapes_need_no_group(call):
    def shapes(function, args, kwargs):
        return [(each.shape, each.dtype) for each in samples.tensors_in(function(*args, **kwargs))]

    expected = shapes(shape_functions()[0][call.name], *call.on("meta"))
    assert shapes(call.operator, *call.on("meta")) == expected
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert shapes(call.operator, *call.on("npu")) == expected
