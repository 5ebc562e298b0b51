"""The transformers that are modelled, by their classes in diffusers."""

from typing import Any, Literal, NamedTuple

from foothill._denoising.job import Job


class Family(NamedTuple):
    name: str
    defaults: dict[str, Any]  # of its config
    job: Job  # as its pipeline runs by default
    encoder_parameters: float  # of the text encoders
    decoder: Literal["images", "videos"] | None = None  # the VAE, if it is modelled
    pixels: int = 8  # along a side of a latent
    rotary: Literal["stacked", "assigned", "complex"] = "stacked"
    rotates: Literal["joined", "each", "picture"] = "picture"  # of the two streams

    @property
    def is_video(self) -> bool:
        return self.job.frames > 1


def _config(layers: int, heads: int, channels: int, **others: Any) -> dict[str, Any]:
    return {
        "num_layers": layers,
        "num_attention_heads": heads,
        "attention_head_dim": 128,
        "in_channels": channels,
    } | others


FAMILIES = {
    "FluxTransformer2DModel": Family(
        "FLUX",
        _config(19, 24, 64, num_single_layers=38, patch_size=1, joint_attention_dim=4096, pooled_projection_dim=768),
        Job(1024, 1024, 1, text_len=512, steps=28, guidance=False),
        4.9e9,
        "images",
        rotates="joined",
    ),
    "QwenImageTransformer2DModel": Family(
        "Qwen-Image",
        _config(60, 24, 64, out_channels=16, patch_size=2, joint_attention_dim=3584),
        Job(1024, 1024, 1, text_len=512, steps=50, guidance=True),
        8.3e9,
        "videos",
        rotary="complex",
        rotates="each",
    ),
    "WanTransformer3DModel": Family(
        "Wan",
        _config(40, 40, 16, out_channels=16, patch_size=[1, 2, 2], ffn_dim=13824, text_dim=4096, freq_dim=256)
        | {"cross_attn_norm": True},
        Job(480, 832, 81, text_len=512, steps=50, guidance=True),
        5.7e9,
        "videos",
        rotary="assigned",
    ),
    "HunyuanVideoTransformer3DModel": Family(
        "HunyuanVideo",
        _config(20, 24, 16, out_channels=16, num_single_layers=40, num_refiner_layers=2, patch_size=2)
        | {"guidance_embeds": True, "text_embed_dim": 4096, "pooled_projection_dim": 768},
        Job(720, 1280, 129, text_len=256, steps=50, guidance=False),
        7.6e9,
    ),
    "HunyuanVideo15Transformer3DModel": Family(
        "HunyuanVideo 1.5",
        _config(54, 16, 65, out_channels=32, num_refiner_layers=2, patch_size=1)
        | {"text_embed_dim": 3584, "text_embed_2_dim": 1472, "image_embed_dim": 1152},
        Job(480, 848, 121, text_len=1000, steps=50, guidance=True),
        7.3e9,
        pixels=16,
    ),
}
