"""One denoising step of FLUX.1-dev at full size, with random weights. Run it under `foothill run --no-values`."""

import argparse
import os
import sys

import torch
from diffusers import FluxTransformer2DModel

from mindiesd.compilation import MindieSDBackend
from mindiesd.offload import enable_offload

TEXT_TOKENS = 512
PIXELS_PER_TOKEN = 16

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("config", nargs="?", help="a folder with the transformer's config.json; by default, FLUX.1-dev's")
parser.add_argument("--pixels", type=int, default=1024, help="the side of the image")
parser.add_argument("--compile", action="store_true", help="fuse each kind of block with MindieSDBackend")
parser.add_argument("--offload", action="store_true", help="keep most blocks' weights on the host")
arguments = parser.parse_args()
if not arguments.config and os.environ.get("FOOTHILL_NO_VALUES") != "1":
    sys.exit("With values, this takes 24 GB and half an hour. Run it under `foothill run --no-values`.")

torch.set_default_dtype(torch.bfloat16)
torch.set_grad_enabled(False)
# The other defaults of the class are those of FLUX.1.
config = FluxTransformer2DModel.load_config(arguments.config) if arguments.config else {"guidance_embeds": True}
tokens = (arguments.pixels // PIXELS_PER_TOKEN) ** 2
with torch.device("npu"):
    model = FluxTransformer2DModel.from_config(config).eval()
    inputs = {
        "hidden_states": torch.randn(1, tokens, model.config.in_channels),
        "encoder_hidden_states": torch.randn(1, TEXT_TOKENS, model.config.joint_attention_dim),
        "pooled_projections": torch.randn(1, model.config.pooled_projection_dim),
        "timestep": torch.ones(1),
        "guidance": torch.full((1,), 3.5) if model.config.guidance_embeds else None,
        "img_ids": torch.zeros(tokens, 3),
        "txt_ids": torch.zeros(TEXT_TOKENS, 3),
    }
if arguments.compile:
    model.compile_repeated_blocks(backend=MindieSDBackend())
if arguments.offload:
    enable_offload(model, torch.nn.ModuleList([*model.transformer_blocks, *model.single_transformer_blocks]))

model(**inputs)  # which compiles
torch.npu.synchronize()
torch.npu.reset_peak_memory_stats()
start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
start.record()
with torch.profiler.record_function("step"):
    model(**inputs)
end.record()
end.synchronize()
print(
    f"{model.num_parameters() / 1e9:.1f} billion parameters on {torch.npu.get_device_name()}: a predicted "
    f"{start.elapsed_time(end):,.0f} ms a step, and {torch.npu.max_memory_allocated() / 2**30:.1f} GiB at the peak"
)
