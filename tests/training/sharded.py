"""Each operator on DTensors, sharded along each axis in turn, against the same call on whole tensors."""

import itertools

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode

import torch_npu


def attention(version, layout, **more):
    return lambda q, k, v: version(q, k, v, 4, layout, scale=0.3, **more)[0]


def routed(x, probs, choices):
    rows, order = torch_npu.npu_moe_token_permute(x, choices)
    return torch_npu.npu_moe_token_unpermute(rows, order, probs)


def loss(reduction):
    return lambda x, target: torch_npu.npu_cross_entropy_loss(x, target, reduction=reduction, ignore_index=0)[0]


def cases():
    """With the shapes of the inputs, how many of them are sharded alike, and the axes that need no collective."""
    first, third = torch_npu.npu_fusion_attention, torch_npu.npu_fusion_attention_v3
    labels, choices = torch.tensor([0, 3, 1, 5]), torch.tensor([[0, 1], [2, 0], [1, 2], [0, 2]], dtype=torch.int32)
    grouped = [(2, 4, 6, 16), (2, 2, 6, 16), (2, 2, 6, 16)]
    yield lambda *x: F.scaled_dot_product_attention(*x, is_causal=True, enable_gqa=True), grouped, 3, {0, 1}
    yield attention(first, "BNSD"), grouped, 3, {0, 1}
    yield attention(third, "BSND"), [(2, 6, 4, 16)] * 3, 3, {0, 2}
    yield attention(first, "SBH"), [(6, 2, 64), (6, 2, 32), (6, 2, 32)], 3, {1, 2}
    yield attention(first, "BSH"), [(2, 6, 64), (2, 6, 16), (2, 6, 16)], 3, {0}  # one key head
    yield attention(first, "TND", actual_seq_qlen=[2, 6], actual_seq_kvlen=[2, 6]), [(6, 4, 16)] * 3, 3, {1}
    yield lambda q, k, v, bias: first(q, k, v, 4, "BNSD", bias, scale=0.3)[0], [*grouped, (1, 4, 6, 6)], 3, {0, 1}
    yield lambda x, gamma: torch_npu.npu_rms_norm(x, gamma)[0], [(2, 4, 8), (8,)], 1, {0, 1}
    yield (
        lambda x, y, gamma: torch_npu.npu_add_rms_norm(x.detach(), y.detach(), gamma.detach())[0] * x,
        [(4, 8), (4, 8), (8,)],
        2,
        {0},
    )
    yield torch_npu.npu_rotary_mul, [(2, 4, 6, 8), (1, 1, 6, 8), (1, 1, 6, 8)], 1, {0, 1, 2}
    yield lambda x: torch_npu.npu_swiglu(x, 1), [(2, 4, 6)], 1, {0, 2}
    yield torch_npu.npu_fast_gelu, [(2, 4)], 1, {0, 1}
    yield routed, [(4, 8), (4, 2), choices], 1, {1}
    yield from (
        (loss(reduction), [(4, 6), labels], 1, free) for reduction, free in (("none", {0}), ("sum", {0}), ("mean", ()))
    )


def check_operators(mesh):
    for number, (function, shapes, alike, free) in enumerate(cases()):
        for axis in range(len(shapes[0])):
            inputs = [
                (torch.randn(each).npu().requires_grad_() if isinstance(each, tuple) else each.npu()) for each in shapes
            ]
            spread = [
                distribute_tensor(each.detach(), mesh, [Shard(axis) if at < alike else Replicate()]).requires_grad_(
                    each.requires_grad
                )
                for at, each in enumerate(inputs)
            ]
            with CommDebugMode() as counter:
                ours = function(*spread)
            assert (counter.get_total_counts() == 0) == (axis in free), (number, axis)
            (expected := function(*inputs)).square().sum().backward()
            ours.full_tensor().square().sum().backward()
            for got, wanted in [
                (ours, expected),
                *((one.grad, other.grad) for one, other in zip(spread, inputs, strict=True)),
            ]:
                if wanted is not None:
                    torch.testing.assert_close(got.full_tensor(), wanted, atol=1e-4, rtol=1e-4, msg=f"{number}, {axis}")


def check_products(mesh):
    hcom = mesh.get_group()._get_backend(torch.device("npu")).get_hccl_comm_name(dist.get_rank())
    x, weight = (torch.randint(-3, 3, shape).half().npu() for shape in ((8, 256), (256, 6)))
    for right in (Replicate(), Shard(1)):
        spread = distribute_tensor(x, mesh, [Shard(0)]), distribute_tensor(weight, mesh, [right])
        product, gathered = torch_npu.npu_all_gather_base_mm(*spread, hcom, 2)
        assert torch.equal(product.full_tensor(), x @ weight) and torch.equal(gathered.full_tensor(), x)
    spread = distribute_tensor(x, mesh, [Shard(1)]), distribute_tensor(weight, mesh, [Shard(0)])
    assert torch.equal(torch_npu.npu_mm_reduce_scatter_base(*spread, hcom, 2).full_tensor(), x @ weight)
    for left, right in itertools.product((Shard(0), Shard(1)), repeat=2):
        with torch.inference_mode():
            product = distribute_tensor(x, mesh, [left]) @ distribute_tensor(weight, mesh, [right])
            assert torch.equal(product.full_tensor(), x @ weight)

    total, groups, upstream = torch.zeros(2, 256, 6).npu(), torch.tensor([3, 8]).npu(), x @ weight
    spread = [distribute_tensor(each, mesh, [Replicate()]) for each in (x, upstream, groups)]
    ours = torch_npu.npu_grouped_matmul_add_(distribute_tensor(total.clone(), mesh, [Shard(2)]), *spread)
    assert torch.equal(ours.full_tensor(), torch_npu.npu_grouped_matmul_add_(total, x, upstream, groups))


def check():
    torch.manual_seed(0)
    mesh = init_device_mesh("npu", (2,))
    check_operators(mesh)
    check_products(mesh)
