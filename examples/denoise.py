"""What a cache or sparse attention gains in a denoising loop, and what it costs in accuracy.

The error comes from a video small enough for a CPU. At that size the host would bound a card, so the times come from
a second run of this file without values, with the width and the 75,600 tokens of a 720p video model.
"""

import json
import os
import subprocess
import sys
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

import mindiesd


class Size(NamedTuple):
    video: tuple[int, int, int]  # frames, height and width, in tokens
    heads: int
    head_size: int


SMALL, FULL = Size((8, 16, 16), 2, 32), Size((21, 45, 80), 12, 128)
BLOCKS, STEPS, CHANNELS = 3, 6, 16
EVERY_OTHER = {"blocks_count": BLOCKS, "steps_count": STEPS, "step_start": 1, "step_interval": 2}

# For each setting, its cache and the options of sparse_attention.
SETTINGS = {
    "dense": (None, None),
    "attention cache": (mindiesd.CacheConfig("attention_cache", **EVERY_OTHER), None),
    "block cache": (mindiesd.CacheConfig("dit_block_cache", **EVERY_OTHER, block_start=1, block_end=BLOCKS), None),
    "RainFusion, 80% sparse": (None, {"sparse_type": "rf_v2", "sparsity": 0.8}),
    "adaptive, 50% sparse": (None, {"sparse_type": "ada_bsa", "sparsity": 0.5}),
}


class Block(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.size, width = size, size.heads * size.head_size
        self.norm, self.head_norm = nn.LayerNorm(width, elementwise_affine=False), mindiesd.RMSNorm(size.head_size)
        self.modulation = nn.Linear(1, 2 * width)
        # Random queries and keys would attend to everything alike. Shared ones find similar tokens, as trained ones do.
        self.query_and_key, self.value, self.out = (nn.Linear(width, width) for _ in range(3))
        self.mlp = nn.Sequential(nn.Linear(width, 3 * width), nn.GELU("tanh"), nn.Linear(3 * width, width))

    def attend(self, x, sparse):
        heads = self.size.heads
        key, value = (linear(x).unflatten(2, (heads, -1)) for linear in (self.query_and_key, self.value))
        key = self.head_norm(key)
        if sparse:
            shapes = {"input_layout": "BSND", "head_num": heads, "latent_shape_q": self.size.video}
            output = mindiesd.sparse_attention(key, key, value, **shapes, **sparse)
        else:
            output = mindiesd.attention_forward(key, key, value)
        return self.out(output.flatten(2))

    def forward(self, hidden_states, time, sparse, attention_cache):
        x = mindiesd.layernorm_scale_shift(self.norm, hidden_states, *self.modulation(time).chunk(2, 1))
        attended = attention_cache.apply(self.attend, x, sparse) if attention_cache else self.attend(x, sparse)
        x = hidden_states + attended
        return x + self.mlp(mindiesd.fast_layernorm(self.norm, x))


class Denoiser(nn.Module):
    def __init__(self, size):
        super().__init__()
        width = size.heads * size.head_size
        self.embed, self.head = nn.Linear(CHANNELS, width), nn.Linear(width, CHANNELS)
        self.blocks = nn.ModuleList(Block(size) for _ in range(BLOCKS))

    def forward(self, latent, config, sparse):
        """Euler steps from noise to a sample."""
        cache = mindiesd.CacheAgent(config) if config else None
        of_blocks = config is not None and config.method == "dit_block_cache"
        for step in range(STEPS):
            options = {"time": latent.new_full((1, 1), 1 - step / STEPS), "sparse": sparse}
            x = self.embed(latent)
            for block in self.blocks:
                if of_blocks:
                    x = cache.apply(block, hidden_states=x, attention_cache=None, **options)
                else:
                    x = block(x, attention_cache=cache, **options)
            latent = latent - self.head(x) / STEPS
        return latent


@torch.no_grad()
def run_settings(size):
    """For each, the sample and the predicted seconds."""
    torch.manual_seed(0)
    with torch.device("npu"):
        model = Denoiser(size).bfloat16()
        smooth = functional.interpolate(torch.randn(1, CHANNELS, 3, 3, 3), size.video, mode="trilinear")
    latent, results = smooth.flatten(2).mT.bfloat16().contiguous(), {}
    for name, setting in SETTINGS.items():
        start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
        start.record()
        sample = model(latent, *setting)
        end.record()
        end.synchronize()
        results[name] = sample, start.elapsed_time(end) / 1e3
    return results


def main():
    samples = {name: sample.float() for name, (sample, _) in run_settings(SMALL).items()}
    without_values = {**os.environ, "FOOTHILL_NO_VALUES": "1"}
    seconds = json.loads(subprocess.check_output([sys.executable, __file__, "--times"], env=without_values))
    print(f"{STEPS} steps of {BLOCKS} blocks on {torch.npu.get_device_name()}")
    print(f"{'setting':<24}{'predicted time':>16}{'predicted speed-up':>20}{'output error':>14}")
    for name, sample in samples.items():
        error = ((sample - samples["dense"]).norm() / samples["dense"].norm()).item()
        print(f"{name:<24}{seconds[name]:>14.2f} s{seconds['dense'] / seconds[name]:>19.2f}x{error:>14.0%}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--times"]:
        print(json.dumps({name: seconds for name, (_, seconds) in run_settings(FULL).items()}))
    else:
        main()
