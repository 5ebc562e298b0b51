"""The kernels of one step of a language model."""

import math
from collections.abc import Iterable

from foothill import _core
from foothill._llm.config import Model
from foothill._llm.kernels import COMMUNICATION, Kernel
from foothill._llm.vision import patches_of

DRAFTS, ENCODER = "draft head", "image encoder"

_OPS = {  # by the kind of the work, where it names no operator
    "matmul": "aten::mm",
    "W8A8 linear": "npu::npu_quant_matmul",
    "expert MLP": "npu::npu_grouped_matmul",
    "prefill attention": "npu::npu_fused_infer_attention_score",
    "decode attention": "npu::npu_incre_flash_attention",
}


def _op(work: _core.PricedWork) -> str:
    if work.kind == "collective":
        return f"hccl::{work.collective.name}"
    if work.kind == "matmul" and work.weight_bits < 16:
        return "npu::npu_weight_quant_batchmatmul"
    return _OPS.get(work.kind) or work.op or work.kind


def _listed(works: Iterable[_core.PricedWork], times: int = 1, part: str | None = None) -> list[Kernel]:
    return [
        Kernel(
            _op(work),
            part if part and work.part != COMMUNICATION else work.part,
            f"[{', '.join(f'{size:.0f}' for size in work.sizes)}]",
            calls,
            work.price,
            work.cube_flops,
        )
        for work in works
        if (calls := round(work.times) * times)
    ]


def forward(placed: _core.Deployment, span: _core.Span, sampled: int, draft_passes: int = 0) -> list[Kernel]:
    """The first pass of the draft head reads every new token, and the others one of each sequence."""
    kernels = _listed(placed.step_kernels([span], sampled))
    if draft_passes:
        later = _core.Span(span.sequences, 1, span.cached_tokens + span.new_tokens - 1)
        kernels += _listed(placed.draft_kernels(span), 1, DRAFTS)
        kernels += _listed(placed.draft_kernels(later), draft_passes - 1, DRAFTS)
    return kernels


def encoding(model: Model, placed: _core.Deployment, images: int, pixels: tuple[int, int]) -> list[Kernel]:
    """Of the images of one data-parallel rank. Where its devices hold copies of the encoder, they share them."""
    if not images:
        return []
    patches, tower = patches_of(model, *pixels), placed.tower(0)
    copies = placed.layout.tp // tower.layout.tp if placed.layout.part_tp.vision else 1
    return _listed(tower.step_kernels([patches], 0), math.ceil(images / copies), ENCODER)
