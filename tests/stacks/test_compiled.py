"""Small models from diffusers and transformers give the CPU's outputs on the device, eager and compiled."""

import copy
import functools

import diffusers
import pytest
import torch
import transformers
from torch import randn
from torch.utils import _pytree

from foothill.compile import Backend

HEADS = {"num_attention_heads": 2, "attention_head_dim": 16, "num_layers": 1}


def flux():
    sizes = {"in_channels": 4, "joint_attention_dim": 8, "pooled_projection_dim": 8, "axes_dims_rope": (4, 6, 6)}
    model = diffusers.FluxTransformer2DModel(**HEADS, **sizes, num_single_layers=1)
    return model, (randn(2, 12, 4), randn(2, 5, 8), randn(2, 8), torch.rand(2), randn(12, 3), randn(5, 3))


def wan():
    sizes = {"in_channels": 4, "out_channels": 4, "text_dim": 8, "freq_dim": 8, "ffn_dim": 24, "rope_max_seq_len": 8}
    model = diffusers.WanTransformer3DModel(**HEADS, **sizes)
    return model, (randn(2, 4, 3, 4, 4), torch.tensor([3, 40]), randn(2, 5, 8))


def llama():
    sizes = {"hidden_size": 32, "intermediate_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=16, num_hidden_layers=1, use_cache=False, **sizes)
    return transformers.LlamaModel(config), (torch.randint(16, (2, 7)),)


FUSED = {
    flux: {"rms_norm": 6, "adaln": 6, "rope": 4, "gelu": 3, "mul_add": 5},
    wan: {"rms_norm": 4, "adaln": 3, "rope": 2, "gelu": 2, "mul_add": 2},
    llama: {"rms_norm": 3, "rope": 2, "swiglu": 1},
}


def on_device(model, inputs):
    return copy.deepcopy(model).npu(), _pytree.tree_map(torch.Tensor.npu, inputs)


@pytest.mark.parametrize("make", FUSED)
@torch.no_grad()
def test_model(make, watch, cpu_arithmetic):
    torch.manual_seed(0)
    model, inputs = make()
    check = functools.partial(torch.testing.assert_close, model.eval()(*inputs)[0], atol=1e-4, rtol=1e-4)
    (model, inputs), backend, seconds = on_device(model, inputs), Backend(), []
    # transformers builds a mask only when it is traced, so the peer is the same graph without fusion.
    for function in (model, *(torch.compile(model, backend=each, fullgraph=True) for each in ("eager", backend))):
        watch.restart()
        check(function(*inputs)[0].cpu())
        seconds.append(sum(watch.ops("time").values()))
        findings = watch.findings()
        assert findings.races == findings.errors == []
    (report,) = backend.reports
    counts = {name: sum(each.count for each in report.fused if each.pattern == name) for name in FUSED[make]}
    assert (counts, report.near_misses) == (FUSED[make], [])
    assert seconds[2] < seconds[1] and report.predicted_seconds_after < report.predicted_seconds_before


@torch.no_grad()
def test_diffusers_takes_its_own_paths_for_the_npu(watch):
    model, inputs = flux()
    wanted = model(*inputs)[0]
    model, inputs = on_device(model, inputs)
    attention = model.single_transformer_blocks[0].attn
    attention.norm_q = diffusers.models.normalization.RMSNorm(16, attention.norm_q.eps).npu()
    with diffusers.attention_backend("_native_npu"):
        torch.testing.assert_close(model(*inputs)[0].cpu(), wanted, atol=1e-4, rtol=1e-4)
    assert (watch.ops()["npu::npu_rms_norm"], watch.ops()["npu::npu_fusion_attention"]) == (1, 2)
