"""A small MoE decoder on the fused operators: W8A8 linears, a paged cache, grouped experts.

It decodes beside a twin in plain float64 PyTorch, and checks that the two agree at every step.
"""

import itertools

import torch
from torch.nn import functional

import torch_npu

VOCABULARY, WIDTH, HEADS, KEY_HEADS, SIZE = 256, 256, 4, 2, 64
LAYERS, EXPERTS, CHOICES, EXPERT_WIDTH = 2, 4, 2, 128
BLOCK, BLOCKS_EACH = 16, 4
PROMPTS, STEPS = (21, 5, 12), 6
QKV = [HEADS, KEY_HEADS, KEY_HEADS]


def int8_weight(*shape):
    """The values, and a scale for each output column."""
    weight = torch.randn(shape) * shape[-2] ** -0.5
    scale = weight.abs().amax(-2) / 127
    return (weight / scale.unsqueeze(-2)).round().to(torch.int8), scale


def make_layer():
    return {
        "norms": [1 + torch.randn(WIDTH).half() / 10 for _ in range(2)],
        "qkv": int8_weight(WIDTH, sum(QKV) * SIZE),
        "out": int8_weight(HEADS * SIZE, WIDTH),
        "router": [torch.randn(WIDTH, EXPERTS).half() * WIDTH**-0.5],
        "up": int8_weight(EXPERTS, WIDTH, 2 * EXPERT_WIDTH),
        "down": int8_weight(EXPERTS, EXPERT_WIDTH, WIDTH),
    }


def angles(positions):
    turns = positions[:, None, None] * 10000 ** -torch.linspace(0, 1, SIZE // 2).repeat(2)
    return turns.cos().half(), turns.sin().half()


class Fused:
    def __init__(self, embedding, layers):
        self.embedding = embedding.npu()
        self.layers = [
            {name: [tensor.npu() for tensor in tensors] for name, tensors in layer.items()} for layer in layers
        ]
        self.table = torch.randperm(len(PROMPTS) * BLOCKS_EACH).view(len(PROMPTS), -1).int()
        self.caches = torch.zeros(
            LAYERS, 2, self.table.numel(), BLOCK, KEY_HEADS, SIZE, dtype=torch.float16, device="npu"
        )
        self.causal = torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()
        self.lengths = [0] * len(PROMPTS)
        self.routes = []

    @staticmethod
    def linear(x, weight, scale):
        values, per_token = torch_npu.npu_dynamic_quant(x)
        return torch_npu.npu_quant_matmul(values, weight, scale, pertoken_scale=per_token, output_dtype=torch.float16)

    def experts(self, x, layer):
        weights, chosen, _ = torch_npu.npu_moe_gating_top_k_softmax(x @ layer["router"][0], k=CHOICES)
        self.routes.append(chosen)
        rows, places, ends, scales = torch_npu.npu_moe_init_routing_v2(
            x, chosen, expert_num=EXPERTS, expert_tokens_num_flag=True, quant_mode=1
        )

        def grouped(rows, per_token, weight, scale):
            options = {"group_list": ends, "group_type": 0, "split_item": 2, "output_dtype": torch.float16}
            return torch_npu.npu_grouped_matmul(
                [rows], [weight], scale=[scale], per_token_scale=[per_token], **options
            )[0]

        hidden = torch_npu.npu_swiglu(grouped(rows, scales, *layer["up"]))
        return torch_npu.npu_moe_token_unpermute(
            grouped(*torch_npu.npu_dynamic_quant(hidden), *layer["down"]), places, weights
        )

    def step(self, new_tokens):
        """The logits after the last new token of each sequence."""
        counts = [len(tokens) for tokens in new_tokens]
        owners = torch.repeat_interleave(torch.tensor(counts))
        positions = torch.cat(
            [torch.arange(count) + length for count, length in zip(counts, self.lengths, strict=True)]
        )
        self.lengths = [length + count for length, count in zip(self.lengths, counts, strict=True)]
        slots = (self.table[owners, positions // BLOCK] * BLOCK + positions % BLOCK).npu()
        ends = list(itertools.accumulate(counts))
        cos, sin = (each.npu() for each in angles(positions))
        attending = {
            "atten_mask": self.causal,
            "sparse_mode": 3,
            "block_table": self.table.npu(),
            "block_size": BLOCK,
            "actual_seq_lengths": ends,
            "actual_seq_lengths_kv": self.lengths,
            "num_heads": HEADS,
            "num_key_value_heads": KEY_HEADS,
            "scale": SIZE**-0.5,
            "input_layout": "TND",
        }

        x = self.embedding[torch.cat(new_tokens).npu()]
        for layer, caches in zip(self.layers, self.caches, strict=True):
            normed, _ = torch_npu.npu_rms_norm(x, layer["norms"][0])
            query, key, value = self.linear(normed, *layer["qkv"]).unflatten(1, (-1, SIZE)).split(QKV, 1)
            query, key = torch_npu.npu_apply_rotary_pos_emb(query, key, cos, sin, "TND")
            torch_npu.npu_scatter_pa_kv_cache(key, value, *caches, slots, cache_mode="Norm")
            mixed, _ = torch_npu.npu_fused_infer_attention_score(query.contiguous(), *caches.flatten(3), **attending)
            normed, _, x = torch_npu.npu_add_rms_norm(
                x, self.linear(mixed.flatten(1), *layer["out"]), layer["norms"][1]
            )
            x = x + self.experts(normed, layer)
        return x[[end - 1 for end in ends]] @ self.embedding.T


def plain_logits(embedding, layers, tokens, routes):
    """One sequence, from its start, with no cache and no rounding of activations."""

    def matrix(weight, scale):
        return weight.double() * scale.unsqueeze(-2)

    cos, sin = angles(torch.arange(len(tokens)))
    x = embedding.double()[tokens]
    for layer, chosen in zip(layers, routes, strict=True):
        normed = functional.rms_norm(x, [WIDTH], layer["norms"][0].double(), 1e-6)
        query, key, value = (normed @ matrix(*layer["qkv"])).unflatten(1, (-1, SIZE)).split(QKV, 1)
        query, key = (
            each * cos + torch.cat([-each[..., SIZE // 2 :], each[..., : SIZE // 2]], -1) * sin for each in (query, key)
        )
        heads = (each.transpose(0, 1) for each in (query, key, value))
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)
        x = x + mixed.transpose(0, 1).flatten(1) @ matrix(*layer["out"])
        normed = functional.rms_norm(x, [WIDTH], layer["norms"][1].double(), 1e-6)
        shares = (normed @ layer["router"][0].double()).softmax(-1)
        # Rounding can break a near tie between experts either way, so the twin checks the choice and follows it.
        assert (shares.gather(1, chosen).sum(1) > shares.topk(CHOICES).values.sum(1) - 0.02).all()
        gate, up = (normed @ matrix(*layer["up"])).chunk(2, -1)
        each_expert = (functional.silu(gate) * up) @ matrix(*layer["down"])
        x = x + (each_expert * torch.zeros_like(shares).scatter(1, chosen, shares.gather(1, chosen)).T[..., None]).sum(
            0
        )
    return x[-1] @ embedding.double().T


def main():
    torch.manual_seed(0)
    embedding, layers = torch.randn(VOCABULARY, WIDTH).half() / 4, [make_layer() for _ in range(LAYERS)]
    model = Fused(embedding, layers)
    new_tokens = [torch.randint(VOCABULARY, (length,)) for length in PROMPTS]
    history = [[] for _ in PROMPTS]  # for each sequence and step: its tokens, and their experts in each layer
    for step in range(STEPS):
        with torch.profiler.record_function("decode" if step else "prefill"):
            logits = model.step(new_tokens).cpu()
        routes = torch.stack(model.routes[-LAYERS:]).cpu().long().split([len(tokens) for tokens in new_tokens], 1)
        expected = []
        for past, *new in zip(history, new_tokens, routes, strict=True):
            past.append(new)
            tokens, experts = zip(*past, strict=True)
            expected.append(plain_logits(embedding, layers, torch.cat(tokens), torch.cat(experts, 1)))
        error = (logits - torch.stack(expected)).norm() / logits.double().norm()
        print(f"step {step}: tokens {logits.argmax(-1).tolist()}, {error:.1%} from the plain twin")
        assert error < 0.04
        new_tokens = list(logits.argmax(-1, keepdim=True))


if __name__ == "__main__":
    main()
