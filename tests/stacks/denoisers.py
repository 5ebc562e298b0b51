"""Times one pass of diffusers' own transformers. Run it under `foothill run --no-values`, alone or with torchrun.

Its arguments are a JSON list of cases, and a file for the answers.
"""

import gc
import json
import os
import sys

import diffusers
import torch
import torch.distributed as dist

import mindiesd
from mindiesd.compilation import MindieSDBackend


def inputs_of(model, batch, height, width, frames, text_len, source_images=0):
    config, name = model.config, type(model).__name__
    step, ones = torch.ones(batch), lambda length: torch.ones(batch, length, dtype=torch.int64)
    if name.startswith("Wan"):
        shrink = 16 if config.out_channels == 48 else 8
        latents = torch.randn(batch, config.in_channels, (frames - 1) // 4 + 1, height // shrink, width // shrink)
        image = torch.randn(batch, 257, config.image_dim) if config.image_dim else None
        return {"hidden_states": latents, "timestep": step, "encoder_hidden_states_image": image} | {
            "encoder_hidden_states": torch.randn(batch, text_len, config.text_dim)
        }
    if name.startswith("Hunyuan"):
        shrink = 16 if "15" in name else 8
        latents = torch.randn(batch, config.in_channels, (frames - 1) // 4 + 1, height // shrink, width // shrink)
        text = torch.randn(batch, text_len, config.text_embed_dim)
        given = {"hidden_states": latents, "timestep": step, "encoder_hidden_states": text}
        given["encoder_attention_mask"] = ones(text_len)
        if "15" not in name:
            return given | {"pooled_projections": torch.randn(batch, config.pooled_projection_dim), "guidance": step}
        return given | {
            "encoder_hidden_states_2": torch.randn(batch, 256, config.text_embed_2_dim),
            "encoder_attention_mask_2": ones(256),
            "image_embeds": torch.zeros(batch, 729, config.image_embed_dim),
        }
    shapes = [(1, height // 16, width // 16), *[(1, 64, 64)] * source_images]
    tokens = sum(rows * columns for _, rows, columns in shapes)
    given = {"hidden_states": torch.randn(batch, tokens, config.in_channels), "timestep": step}
    given["encoder_hidden_states"] = torch.randn(batch, text_len, config.joint_attention_dim)
    if name.startswith("Qwen"):
        return given | {"img_shapes": [shapes] * batch}
    return given | {
        "pooled_projections": torch.randn(batch, config.pooled_projection_dim),
        "guidance": step if config.guidance_embeds else None,
        "img_ids": torch.zeros(tokens, 3),
        "txt_ids": torch.zeros(text_len, 3),
    }


def timed(config, sizes, compile=False, quant=None, dtype="bfloat16"):
    gc.collect()  # the last case's model
    torch.set_default_dtype(getattr(torch, dtype))
    with torch.device("npu"):
        model = getattr(diffusers, config["_class_name"]).from_config(config).eval()
        inputs = inputs_of(model, **sizes)
    parameters = model.num_parameters()
    if dist.is_initialized():
        model.enable_parallelism(config=diffusers.ContextParallelConfig(ulysses_degree=dist.get_world_size()))
    if quant:
        for blocks in (each for each in model.children() if isinstance(each, torch.nn.ModuleList)):
            mindiesd.quantize(blocks, online_config=mindiesd.OnlineQuantConfig(quant_type="W8A8_DYNAMIC"))
    if compile:
        model.compile_repeated_blocks(backend=MindieSDBackend())
    model(**inputs, return_dict=False)
    torch.npu.synchronize()
    torch.npu.reset_peak_memory_stats()
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    start.record()
    model(**inputs, return_dict=False)
    end.record()
    end.synchronize()
    seconds = start.elapsed_time(end) / 1e3
    return {"parameters": parameters, "seconds": seconds, "peak_bytes": torch.npu.max_memory_allocated()}


torch.set_grad_enabled(False)
if "RANK" in os.environ:
    torch.npu.set_device(int(os.environ["RANK"]))
    dist.init_process_group("hccl")
answers = [timed(**case) for case in json.loads(sys.argv[1])]
if os.environ.get("RANK", "0") == "0":
    with open(sys.argv[2], "w") as file:
        json.dump(answers, file)
