"""Each of MindIE-SD's switches governs the fusions of its own model in diffusers, and no others."""

import pytest
import torch
from diffusers.models.normalization import AdaLayerNormContinuous
from diffusers.models.transformers.transformer_flux import FluxTransformerBlock
from diffusers.models.transformers.transformer_minimax_h3 import MiniMaxH3TransformerBlock
from diffusers.models.transformers.transformer_qwenimage import QwenImageTransformerBlock
from diffusers.models.transformers.transformer_wan import WanTransformerBlock
from torch import randn
from torch.utils import _pytree

from mindiesd.compilation import CompilationConfig, MindieSDBackend

FUSED = [
    "adaln",
    "addcmul",
    "npu_rms_norm",
    "npu_rotary_mul",
    "gather_scale_shift",
    "gather_residual_gate",
    "npu_swiglu_pair",
]


def wan():
    tables = randn(1, 6, 1, 16), randn(1, 6, 1, 16)
    return WanTransformerBlock(32, 24, 2), (randn(2, 6, 32), randn(2, 5, 32), randn(2, 6, 32), tables)


def qwen():
    turns = tuple(randn(rows, 8, dtype=torch.complex64) for rows in (6, 5))
    return QwenImageTransformerBlock(32, 2, 16), (randn(2, 6, 32), randn(2, 5, 32), None, randn(2, 32), turns)


def flux():
    tables = randn(11, 16), randn(11, 16)
    return FluxTransformerBlock(32, 2, 16), (randn(2, 6, 32), randn(2, 5, 32), randn(2, 32), tables)


def last_norm():
    return AdaLayerNormContinuous(32, 8, elementwise_affine=False), (randn(2, 6, 32), randn(2, 8))


def minimax():
    block = MiniMaxH3TransformerBlock(32, 2, 16, 24, 8, 1e-5, 1e-5)
    return block, (randn(1, 6, 32), randn(1, 8), torch.tensor([0, 0, 1, 1, 2, 2]), (randn(6, 12), randn(6, 12)))


# A block, how its switches begin, and the launches with only those on, and with only the others.
# Qwen-Image calls npu_rms_norm itself.
CASES = [
    (wan, "wan", {"adaln": 2, "npu_rms_norm": 4, "npu_rotary_mul": 2, "addcmul": 2}, {}),
    (qwen, "qwen", {"npu_rotary_mul": 4, "npu_rms_norm": 4}, {"adaln": 4, "addcmul": 4, "npu_rms_norm": 4}),
    (flux, ("rms", "rope", "ada"), {"adaln": 4, "npu_rms_norm": 4, "npu_rotary_mul": 2}, {"addcmul": 4}),
    (last_norm, "norm_out", {"adaln": 1}, {}),
    (minimax, "minimax", dict(zip(FUSED[2:], (4, 2, 2, 2, 1), strict=True)), {}),
]


@pytest.mark.parametrize(("make", "prefixes", "own", "others"), CASES, ids=[case[0].__name__ for case in CASES])
@torch.no_grad()
def test_a_model_loses_its_fusions_with_its_switches(make, prefixes, own, others, watch, monkeypatch):
    torch.manual_seed(0)
    block, inputs = make()
    block, inputs = block.npu(), _pytree.tree_map_only(torch.Tensor, torch.Tensor.npu, inputs)
    wanted, switches = block(*inputs), CompilationConfig.fusion_patterns
    for is_on, expected in ((True, own), (False, others)):
        for name in vars(switches):
            monkeypatch.setattr(switches, name, name.removeprefix("enable_").startswith(prefixes) == is_on)
        monkeypatch.setattr(switches, "enable_fast_gelu", False)  # which changes values
        torch.compiler.reset()
        watch.restart()
        found = torch.compile(block, backend=MindieSDBackend(), fullgraph=True)(*inputs)
        launches = {name.partition("::")[2]: count for name, count in watch.ops().items()}
        assert {name: launches[name] for name in FUSED if name in launches} == expected
        torch.testing.assert_close(found, wanted, atol=2e-3, rtol=2e-3)
