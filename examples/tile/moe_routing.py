"""Top-k routing among the best groups of experts, with a bias that steers the choice and not the weights."""

import torch

import pypto
from pypto import DT_FP32, DT_INT32, DYNAMIC, STATIC, Tensor

BLOCK = 32


@pypto.frontend.jit
def route(
    x: Tensor([DYNAMIC, STATIC]),
    gate: Tensor([STATIC, STATIC]),
    bias: Tensor([STATIC], DT_FP32),
    weights: Tensor([DYNAMIC, STATIC], DT_FP32),
    chosen: Tensor([DYNAMIC, STATIC], DT_INT32),
    groups: int,
    kept_groups: int,
):
    experts, k = gate.shape[0], chosen.shape[1]
    pypto.set_cube_tile_shapes([32, 32], [64, 256], [64, 64])
    for first in pypto.loop(0, x.shape[0], BLOCK):
        pypto.set_vec_tile_shapes(8, experts)
        scores = pypto.sigmoid(pypto.matmul(x[first : first + BLOCK], gate, DT_FP32, b_trans=True))
        grouped = pypto.reshape(scores + bias, [BLOCK, groups, -1])

        pypto.set_vec_tile_shapes(8, groups, experts)
        best_two, _ = pypto.topk(grouped, 2)
        _, best_groups = pypto.topk(best_two.sum(-1), kept_groups)
        penalty = pypto.scatter(pypto.full([BLOCK, groups], -1e9, DT_FP32), 1, best_groups, 0.0)
        allowed = pypto.reshape(grouped + penalty.unsqueeze(-1), [BLOCK, experts])

        pypto.set_vec_tile_shapes(8, experts)
        _, indices = pypto.topk(allowed, k)
        picked = pypto.gather(scores, 1, indices)
        weights[first:, :] = picked / picked.sum(-1, keepdim=True)
        chosen[first:, :] = indices


def reference(x, gate, bias, k, groups, kept_groups):
    scores = (x @ gate.T).sigmoid()
    grouped = (scores + bias).unflatten(1, (groups, -1))
    best_groups = grouped.topk(2).values.sum(-1).topk(kept_groups).indices
    barred = torch.ones(len(x), groups, dtype=torch.bool).scatter(1, best_groups, False)
    indices = grouped.masked_fill(barred[..., None], -torch.inf).flatten(1).topk(k).indices
    picked = scores.gather(1, indices)
    return picked / picked.sum(-1, keepdim=True), indices.int()


def main():
    torch.manual_seed(0)
    tokens, hidden, experts, k = 50, 512, 256, 8
    given = torch.randn(tokens, hidden), torch.randn(experts, hidden) / 20, torch.rand(experts) / 10
    weights, chosen = torch.empty(tokens, k).npu(), torch.empty(tokens, k, dtype=torch.int32).npu()
    route(*(tensor.npu() for tensor in given), weights, chosen, groups=8, kept_groups=4)
    torch.testing.assert_close((weights.cpu(), chosen.cpu()), reference(*given, k, 8, 4))
    print("route matches PyTorch")


if __name__ == "__main__":
    main()
