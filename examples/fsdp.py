"""Fine-tunes a Hugging Face model under FSDP2.

foothill run --ranks 64 examples/fsdp.py examples/models/qwen3-32b --recompute
"""

import argparse
import functools
import os

import torch
import torch.distributed as dist
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM

import torch_npu  # noqa: F401

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model")
parser.add_argument("--seq", type=int, default=4096)
parser.add_argument("--micro-batch", type=int, default=1)
parser.add_argument("--recompute", action="store_true")
args = parser.parse_args()

torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("hccl")
model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32, use_cache=False).train()
if args.recompute:
    for layer in model.model.layers:
        layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)
for part in (*model.model.layers, model):
    fully_shard(part, mp_policy=MixedPrecisionPolicy(torch.bfloat16, reduce_dtype=torch.float32))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

for _ in range(3):
    tokens = torch.randint(model.config.vocab_size, (args.micro_batch, args.seq)).npu()
    model(tokens, labels=tokens).loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
