"""A transformers model at full size, built on the NPU from its config alone: one prefill and some decode steps.

foothill run --no-values examples/full_size.py examples/models/qwen3-32b
"""

import argparse
import functools
import itertools

import torch
import transformers

import torch_npu  # noqa: F401

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a folder with a config.json, or a Hugging Face id")
parser.add_argument("--batch", type=int, default=1)
parser.add_argument("--input-len", type=int, default=512)
parser.add_argument("--decode-steps", type=int, default=16)
options = parser.parse_args()

config = transformers.AutoConfig.from_pretrained(options.model)
with torch.device("meta"):
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
head, card = model.get_output_embeddings(), "npu:0"
if model.get_memory_footprint() > torch.npu.mem_get_info()[0]:  # Qwen3-32B is just too large for one card
    card = "npu:1"
    head.register_forward_pre_hook(lambda _, inputs: inputs[0].to(card))
for module in model.modules():
    module.to_empty(device=card if module is head else "npu:0", recurse=False)
model.init_weights()
prompt = torch.randint(config.get_text_config().vocab_size, (options.batch, options.input_len), device="npu")
torch.npu.synchronize()

forward = model.forward
phases = itertools.chain(["prefill"], itertools.repeat("decode"))


@functools.wraps(forward)
def named_forward(*args, **kwargs):
    """The report gives each name its own time."""
    with torch.profiler.record_function(next(phases)):
        return forward(*args, **kwargs)


model.forward = named_forward
tokens = 1 + options.decode_steps
model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=tokens, max_new_tokens=tokens)
print(f"{model.num_parameters():,} parameters; {torch.npu.max_memory_allocated() / 2**30:.1f} GiB of device memory")
