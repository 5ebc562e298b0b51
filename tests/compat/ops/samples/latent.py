import torch

from samples import call, half


def brain(*shape):
    return torch.randn(shape).bfloat16()


def int8(*shape):
    return torch.randint(-100, 100, shape, dtype=torch.int8)


def moving():
    x, cache, lengths = half(4, 16), half(2, 4, 2, 8), torch.tensor([4]).int()
    for form in ("", "_functional"):
        yield call(f"npu_scatter_pa_kv_cache{form}", *cache, cache, cache, torch.arange(4), cache_mode="Norm")
        yield call(f"npu_gather_pa_kv_cache{form}", cache, cache, torch.tensor([[1]]).int(), lengths, *cache)
    yield call("npu_scatter_pa_cache", cache[0], torch.arange(4), key_cache=cache)
    for form in ("", "_"):
        yield call(f"npu_scatter_nd_update{form}", x, torch.tensor([[1]]), x[:1])
        yield call(f"scatter_update{form}", cache, torch.tensor([0, 3]), cache[:, :1], 1)
    yield call("npu_confusion_transpose", x, (1, 0), (8, 8), True)


def linear():
    tokens, states = [brain(2, 1, 16)] * 3, brain(2, 1, 16, 16)
    options = {"beta": brain(2, 1), "actual_seq_lengths": torch.ones(2).int(), "scale": 0.25}
    yield call("npu_chunk_gated_delta_rule", *tokens, initial_state=states, **options)
    for form in ("", "_functional"):
        yield call(
            f"npu_recurrent_gated_delta_rule{form}", *tokens, states, ssm_state_indices=torch.arange(2).int(), **options
        )


def latent():
    slots, table = torch.tensor([3, 0]), half(2, 1, 1, 64)
    for form in ("", "_v2", "_v2_functional"):
        inputs = half(2, 1, 1, 576), half(512), table, table, slots, half(1, 4, 1, 64), half(1, 4, 1, 512)
        yield call(f"npu_kv_rmsnorm_rope_cache{form}", *inputs, cache_mode="PA", is_output_kv=True)
    rest, caches = [brain(16), brain(32), brain(2, 8), brain(2, 8)], [brain(1, 4, 1, 32), brain(1, 4, 1, 8)]
    inputs = brain(2, 24), brain(24, 16), brain(16, 24), brain(2, 4, 32), brain(24, 40), *rest
    for form in ("", "_v2"):
        yield call(f"npu_mla_prolog{form}", *inputs, slots, *caches)
    yield call("npu_mla_prolog_v3_functional", *inputs, *caches, cache_index=slots)
    shapes = {"x": (2, 1), "w_dq": (1, 16), "w_uq_qr": (1, 24), "w_dkv_kr": (1, 40)}
    yield call(
        "npu_mla_prolog_v3",
        *(int8(2, 24), int8(24, 16), int8(16, 24), brain(2, 4, 32), int8(24, 40), *rest, int8(1, 4, 1, 32), caches[1]),
        **{f"dequant_scale_{name}": torch.rand(shape) for name, shape in shapes.items()},
        weight_quant_mode=2,
        kv_cache_quant_mode=1,
        query_quant_mode=1,
        query_norm_flag=True,
        quant_scale_ckv=torch.ones(1),
        cache_index=slots,
    )
    yield call("npu_mrope", slots.expand(3, 2), half(2, 32), half(2, 16), half(4, 16), 16, mrope_section=[2, 3, 3])


def sparse():
    query, key, weights = half(1, 2, 2, 16), half(1, 4, 1, 16), half(1, 2, 2)
    indices, statistic = torch.tensor([[[[2, 0]], [[1, 3]]]]).int(), torch.ones(1, 1, 2, 2)
    yield call("npu_lightning_indexer", query, key, weights, sparse_count=2, return_value=True)
    scaled = int8(1, 2, 2, 16), int8(1, 4, 1, 16), weights, weights, half(1, 4, 1)
    yield call("npu_quant_lightning_indexer", *scaled, 0, 0, sparse_count=2)
    yield call("npu_lightning_indexer_grad", query, key, half(1, 2, 1, 2), indices, weights)
    yield call("npu_sparse_flash_attention", query, key, key, indices, 0.25, return_softmax_lse=True)
    yield call("npu_sparse_flash_attention_grad", query, key, key, indices, query, query, statistic, statistic, 0.25, 1)
    packed = torch.cat(
        [int8(1, 4, 1, 8), half(1, 4, 1, 8).view(torch.int8), torch.rand(1, 4, 1, 1).view(torch.int8)], -1
    )
    yield call(
        "npu_kv_quant_sparse_flash_attention", query, packed, packed, indices, 0.25, 2, 2, tile_size=8, rope_head_dim=8
    )
    inputs = query, key, query, key, weights, indices, statistic, statistic
    yield call("npu_sparse_lightning_indexer_grad_kl_loss", *inputs, 0.25)


def calls():
    return [*moving(), *linear(), *latent(), *sparse()]


def calls_on_950():
    x, dq, uq_qr, dkv_kr, cache = (
        brain(*shape).to(torch.float8_e4m3fn) for shape in ((2, 64), (64, 64), (64, 24), (64, 40), (1, 4, 1, 32))
    )
    rest = brain(64), brain(32), brain(2, 8), brain(2, 8), cache, brain(1, 4, 1, 8)
    rows = {"x": 2, "w_dq": 64, "w_uq_qr": 24, "w_dkv_kr": 40}
    options = {f"dequant_scale_{name}": torch.ones(count, 2).to(torch.float8_e8m0fnu) for name, count in rows.items()}
    options |= {"weight_quant_mode": 3, "kv_cache_quant_mode": 1, "quant_scale_ckv": torch.ones(1)}
    inputs = x, dq, uq_qr, brain(2, 4, 32), dkv_kr, *rest
    yield call("npu_mla_prolog_v3", *inputs, cache_index=torch.tensor([3, 0]), query_norm_flag=True, **options)
