"""A small GPT trainer, written for CUDA. docs/guides/porting.md ports it."""

import os
import time

import torch
import torch.nn.functional as F
from torch import nn

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
torch.backends.cuda.matmul.allow_tf32 = True
torch.manual_seed(0)
on_gpu = torch.cuda.is_available()
device = torch.device("cuda" if on_gpu else "cpu")
VOCABULARY, WIDTH, HEADS, LENGTH = 64, 64, 4, 32


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256), nn.GELU("tanh"), nn.Linear(256, WIDTH))

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def batch():
    tokens = (torch.randint(VOCABULARY, (8, 1)) + torch.arange(LENGTH + 1)) % VOCABULARY
    tokens = tokens.pin_memory().cuda(device, non_blocking=True) if on_gpu else tokens
    return tokens[:, :-1], tokens[:, 1:]


model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), Block(), Block(), nn.Linear(WIDTH, VOCABULARY)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, fused=True)
scaler = torch.cuda.amp.GradScaler(enabled=on_gpu)
if on_gpu and torch.cuda.get_device_capability()[0] >= 7:
    model = torch.compile(model)

start = time.time()
for step in range(6):
    x, y = batch()
    with torch.autocast("cuda", torch.float16, enabled=x.device.type == "cuda"):
        loss = F.cross_entropy(model(x).flatten(0, 1), y.flatten())
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    print(f"step {step}: loss {loss.item():.4f}")
print(f"took {time.time() - start:.1f} s")
