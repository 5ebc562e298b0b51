"""Flash attention over a paged cache. Each sequence has its own length, which the kernel reads from a tensor."""

import torch

import pypto
from pypto import DT_FP32, DT_INT32, DYNAMIC, STATIC, Tensor


def page_of(cache, page, head, valid):
    _, _, tokens, size = cache.shape
    block = pypto.view(cache, [1, 1, tokens, size], [page, head, 0, 0], valid_shape=[1, 1, valid, size])
    return pypto.reshape(block, [tokens, size])


@pypto.frontend.jit
def paged_attention(
    queries: Tensor([DYNAMIC, STATIC, STATIC, STATIC]),  # sequence, key head, the queries that share it, size
    keys: Tensor([DYNAMIC, STATIC, STATIC, STATIC]),  # page, key head, token, size
    values: Tensor([DYNAMIC, STATIC, STATIC, STATIC]),
    pages: Tensor([DYNAMIC, DYNAMIC], DT_INT32),
    lengths: Tensor([DYNAMIC], DT_INT32),
    out: Tensor([DYNAMIC, STATIC, STATIC, STATIC]),
):
    sequences, heads, rows, size = queries.shape
    tokens = keys.shape[2]
    pypto.set_cube_tile_shapes([128, 128], [128, 128], [128, 128])
    pypto.set_vec_tile_shapes(32, max(tokens, size))
    for sequence in pypto.loop(sequences):
        for head in pypto.loop(heads):
            length = lengths[sequence]
            peak = pypto.full([rows, 1], -torch.inf, DT_FP32)
            total, mixed = pypto.zeros(rows, 1), pypto.zeros(rows, size)
            for index in pypto.loop(pypto.ceildiv(length, tokens)):
                page, valid = pages[sequence, index], (length - index * tokens).min(tokens)
                pypto.set_semantic_label("scores")
                scores = pypto.matmul(queries[sequence, head], page_of(keys, page, head, valid), DT_FP32, b_trans=True)

                pypto.set_semantic_label("softmax")
                scores = scores * size**-0.5
                new_peak = pypto.maximum(peak, scores.amax(-1, keepdim=True))
                powers, fade = pypto.exp(scores - new_peak), pypto.exp(peak - new_peak)
                total, peak = total * fade + powers.sum(-1, keepdim=True), new_peak

                pypto.set_semantic_label("mix")
                part = pypto.matmul(pypto.cast(powers, values.dtype), page_of(values, page, head, valid), DT_FP32)
                mixed = mixed * fade + part
            out[sequence, head] = pypto.cast(mixed / total, out.dtype)


def reference(queries, keys, values, pages, lengths):
    results = []
    for own, table, length in zip(queries, pages, lengths.tolist(), strict=True):
        used = table[: -(-length // keys.shape[2])]
        k, v = (cache.transpose(0, 1)[:, used].flatten(1, 2)[:, :length] for cache in (keys, values))
        results.append(torch.nn.functional.scaled_dot_product_attention(own[None], k[None], v[None]))
    return torch.cat(results)


def inputs(lengths, heads=2, rows=16, size=128, tokens=128, dtype=torch.float16):
    most = -(-max(lengths) // tokens)
    keys, values = torch.randn(2, len(lengths) * most, heads, tokens, size).to(dtype)
    pages = torch.randperm(len(keys), dtype=torch.int32).view(len(lengths), most)
    return torch.randn(len(lengths), heads, rows, size).to(dtype), keys, values, pages, torch.tensor(lengths).int()


def main():
    given = inputs([1, 128, 300, 517])
    out = torch.empty_like(given[0], device="npu")
    paged_attention(*(tensor.npu() for tensor in given), out)
    torch.testing.assert_close(out.cpu(), reference(*given), rtol=2e-3, atol=2e-3)
    print("paged_attention matches PyTorch")


if __name__ == "__main__":
    main()
