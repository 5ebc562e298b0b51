"""Saves a tiny random model of each family, also in W8A8, with prompts and transformers' greedy tokens for them.

python tiny_models.py FOLDER [NAME...]
"""

import copy
import json
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

TOKENS = 6
SIZES = {
    "vocab_size": 512,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 1024,
    "initializer_range": 0.05,
    "eos_token_id": None,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 128}
EXPERTS = {"moe_intermediate_size": 128, "num_experts_per_tok": 2, "norm_topk_prob": True}
LATENT = {"q_lora_rank": 128, "kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128}
ROUTING = {"n_routed_experts": 8, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 1, "num_key_value_heads": 4}
ROUTING |= {"topk_method": "noaux_tc", "scoring_func": "sigmoid"}
CONFIGS = {
    "qwen3": transformers.Qwen3Config(**SIZES, **GROUPED),
    "moe": transformers.Qwen3MoeConfig(**SIZES, **GROUPED, **EXPERTS, num_experts=8),
    "deepseek": transformers.DeepseekV3Config(**SIZES, **EXPERTS, **LATENT, **ROUTING),
}
LARGEST_INPUT = 8  # that a static scale takes


def greedy(model, prompts):
    """The tokens, and the least lead that any of them had."""
    found = model.generate(
        prompts, max_new_tokens=TOKENS, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    best = torch.stack(found.logits, 1).topk(2).values
    return found.sequences[:, -TOKENS:], (best[..., 0] - best[..., 1]).amin(1)


def shaken(model):
    twin = copy.deepcopy(model)
    for weight in twin.parameters():
        weight.data *= 1 + 0.015 * torch.randn_like(weight)
    return twin


def steady_answer(model, length, count):
    """A near tie, of tokens or of experts, goes either way in bf16. So the prompt is one that noise does not move."""
    prompts = torch.randint(SIZES["vocab_size"], (count, length))
    tokens, leads = greedy(model, prompts)
    # Nor is it one whose answer repeats itself, or would be the same without attention to it.
    leads *= (tokens.diff() != 0).all(1) & ((tokens != greedy(model, prompts[:, -1:])[0]).sum(1) > TOKENS // 2)
    order = leads.argsort(descending=True)[:16]
    prompts, tokens, leads = prompts[order], tokens[order], leads[order]
    for _ in range(4):
        others, their_leads = greedy(shaken(model), prompts)
        leads = leads.minimum(their_leads * (others == tokens).all(1))
    assert leads.max() > 0
    return {"prompt": prompts[leads.argmax()].tolist(), "tokens": tokens[leads.argmax()].tolist()}


def quantise(folder, is_static):
    """As ModelSlim saves it. Static scales are for the products that follow a norm."""
    tensors, kinds = {}, {}
    for name, weight in load_file(folder / "model.safetensors").items():
        layer = name.removesuffix(".weight")
        own, kind = {name: weight}, "FLOAT"
        if "_proj" in layer and "kv_b_proj" not in layer and weight.dim() == 2:
            scale = weight.float().abs().amax(1, keepdim=True) / 127
            integers, kind = (weight / scale).round().to(torch.int8), "W8A8_DYNAMIC"
            own = {name: integers, f"{layer}.weight_scale": scale, f"{layer}.weight_offset": scale * 0}
            if is_static and not layer.endswith(("down_proj", "o_proj")):
                step, kind = torch.tensor([LARGEST_INPUT / 128], dtype=torch.bfloat16), "W8A8"
                own |= {
                    f"{layer}.input_scale": step,
                    f"{layer}.input_offset": step * 0,
                    f"{layer}.deq_scale": scale[:, 0] * step.item(),
                    f"{layer}.quant_bias": torch.zeros(len(scale), dtype=torch.int32),
                }
        tensors |= own
        kinds |= dict.fromkeys(own, kind)
    save_file(tensors, folder / "model.safetensors")
    (folder / "quant_model_description.json").write_text(json.dumps(kinds))


def save(family, parent, config=None):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config or CONFIGS[family]).bfloat16().eval()
    for name, weight in model.state_dict().items():
        if "norm" in name or "correction_bias" in name:
            weight += 0.1 * torch.randn_like(weight)
    model.get_input_embeddings().weight.data *= 16
    exact = copy.deepcopy(model).float()
    # The last is longer than a block of the cache, and than a step.
    answers = [steady_answer(exact, *each) for each in ((5, 256), (30, 128), (140, 64))]
    for folder in (parent / family, parent / f"{family}-w8a8"):
        model.save_pretrained(folder)
        (folder / "answers.json").write_text(json.dumps(answers))
    quantise(folder, is_static=family == "qwen3")


if __name__ == "__main__":
    for family in sys.argv[2:] or CONFIGS:
        save(family, Path(sys.argv[1]))
