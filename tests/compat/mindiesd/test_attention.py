import math

import pytest
import torch

import mindiesd
import reference
import torch_npu
from mindiesd import attention_forward, attention_forward_varlen, sparse_attention
from mindiesd.utils import ParametersInvalid, get_platform
from mindiesd.utils.get_platform import NPUDevice
from reference import assert_accurate

LASER = {"opt_mode": "manual", "op_type": "ascend_laser_attention"}


def tensors(*shape, dtype=torch.float16, keys=None):
    torch.manual_seed(0)
    return [torch.randn(each).to(dtype).npu() for each in (shape, keys or shape, keys or shape)]


def plain(qkv, visible=None, head_first=False):
    wide = [tensor.cpu().double() if head_first else tensor.cpu().double().transpose(1, 2) for tensor in qkv]
    output = reference.attention(*wide, qkv[0].shape[-1] ** -0.5, visible)[0]
    return output if head_first else output.transpose(1, 2)


def attention_ops(watch):
    return {name.partition("::")[2] for name in watch.ops() if not name.startswith("aten::")}


MODES = [
    ({}, "npu_prompt_flash_attention"),
    ({"opt_mode": "static"}, "npu_fusion_attention"),
    ({"opt_mode": "manual"}, "npu_fusion_attention"),
    ({"opt_mode": "manual", "layout": "BSH"}, "npu_fusion_attention"),
    ({"opt_mode": "manual", "op_type": "prompt_flash_attn", "layout": "BSND"}, "npu_prompt_flash_attention"),
    (LASER, "npu_fusion_attention"),  # too short for it
    ({"fused": False}, None),
]


@pytest.mark.parametrize(("options", "op"), MODES)
@pytest.mark.parametrize("head_first", [False, True])
@pytest.mark.parametrize("mask_shape", [None, (20, 33), (2, 1, 20, 33)])
def test_every_mode_gives_attention(options, op, head_first, mask_shape, watch):
    qkv = tensors(2, 20, 4, 16, keys=(2, 33, 2, 16))
    qkv = [tensor.transpose(1, 2) for tensor in qkv] if head_first else qkv
    mask = torch.rand(mask_shape) < 0.7 if mask_shape else None
    output = attention_forward(*qkv, reference.device(mask), head_first=head_first, **options)
    torch.testing.assert_close(output.cpu().double(), plain(qkv, mask, head_first), atol=4e-3, rtol=0)
    assert (output.dtype, attention_ops(watch), watch.findings().portability) == (torch.float16, {op} - {None}, [])


def test_the_laser_route_pads_and_slices(watch):
    qkv = tensors(1, 2050, 1, 40, dtype=torch.bfloat16, keys=(1, 2100, 1, 40))
    output = attention_forward(*qkv, **LASER)
    assert (attention_ops(watch), watch.findings().portability) == ({"la_preprocess", "la"}, [])
    assert_accurate(output, plain(qkv))


def test_automatic_choice_runs_only_the_fastest_by_prediction(watch):
    qkv = tensors(1, 24, 4, 16, dtype=torch.float32)
    watch.restart()
    attention_forward(*qkv)
    assert watch.ops() == {"npu::npu_fusion_attention": 1}  # the one for fp32, in the layout that needs no copy


def test_the_environment_overrides_op_type(watch, monkeypatch):
    monkeypatch.setenv("MINDIE_SD_FA_TYPE", "prompt_flash_attn")
    attention_forward(*tensors(1, 8, 2, 16), opt_mode="manual")
    assert attention_ops(watch) == {"npu_prompt_flash_attention"}
    watch.restart()
    attention_forward(*tensors(1, 8, 2, 16), opt_mode="manual", use_env_override=False)
    assert attention_ops(watch) == {"npu_fusion_attention"}


@pytest.mark.parametrize(("version", "kind"), [(223, "A2"), (253, "A3"), (260, "A5"), (202, "Duo"), (1, "UNDEFINED")])
def test_the_platform_follows_the_chip(version, kind, monkeypatch, watch):
    monkeypatch.setattr(get_platform, "PLATFORM", None)
    monkeypatch.setattr(torch_npu.npu, "get_soc_version", lambda: version)
    assert (get_platform.get_npu_device(), get_platform.is_a5_device()) == (NPUDevice[kind], kind == "A5")
    if kind in ("Duo", "UNDEFINED"):
        with pytest.raises(ParametersInvalid, match=r"one of \['prompt_flash_attn'\]|no known generation"):
            attention_forward(*tensors(1, 8, 2, 16), opt_mode="manual")
    else:
        attention_forward(*tensors(1, 8, 2, 16), opt_mode="static")
        assert attention_ops(watch) == {"npu_fusion_attention"}


@pytest.mark.parametrize("causal", [False, True])
def test_variable_lengths(causal):
    q, k, v = tensors(12, 4, 16, keys=(17, 2, 16))
    output = attention_forward_varlen(q, k, v, torch.tensor([0, 5, 12]).int().npu(), [0, 8, 17], causal=causal)
    for rows, columns in ((slice(5), slice(8)), (slice(5, 12), slice(8, 17))):
        own = q[None, rows], k[None, columns], v[None, columns]
        seen = reference.band(3 if causal else 0, own[0].shape[1], own[1].shape[1], 0, 0)
        assert_accurate(output[None, rows], plain(own, seen))


def rain_fusion(qkv, text, frames, height, width, block, sparsity, shared):
    """[batch, heads, sequence, size], one token at a time."""

    def rank(place):
        frame, y, x = place
        if frame == 0 and (height % 8 or width % 8):
            return frame, 0, y, x
        if y >= height // 8 * 8 or x >= width // 8 * 8:
            return frame, 1 if y >= height // 8 * 8 else 2, y, x
        return frame, 0, y // 8, x // 8, y, x

    places = sorted(((f, y, x) for f in range(frames) for y in range(height) for x in range(width)), key=rank)
    order = torch.tensor([text + (f * height + y) * width + x for f, y, x in places] + list(range(text)))
    blocks = math.ceil(len(order) / block)
    forced = [*range(math.ceil(height * width / block)), *range(blocks - math.ceil(text / block), blocks)]
    return by_best_blocks(qkv, order, forced, block, sparsity, shared)


def by_best_blocks(qkv, order, forced, block, sparsity, shared):
    """Every step of the choice is rounded to the inputs' dtype."""
    q, k, v = (tensor.cpu().double()[:, :, order] for tensor in qkv)

    def rounded(tensor):
        return tensor.to(qkv[0].dtype).double()

    pooled = [rounded(torch.stack([part.mean(2) for part in tensor.split(block, 2)], 2)) for tensor in (q, k)]
    scores = rounded(rounded(rounded(pooled[0] @ pooled[1].mT) * q.shape[3] ** -0.5).softmax(-1))
    marks = scores >= scores.topk(math.ceil(scores.shape[3] * (1 - sparsity))).values[..., -1:]
    marks[:, :, forced] = marks[:, :, :, forced] = True
    assert not marks.all()
    of_token = torch.arange(len(order)) // block
    seen = marks[: 1 if shared else None][:, :, of_token][:, :, :, of_token]
    return reference.attention(q, k, v, q.shape[3] ** -0.5, seen)[0][:, :, order.argsort()]


@pytest.mark.parametrize(("kind", "layout"), [("rf_v2", "BSND"), ("rf_v3", "BNSD")])
@pytest.mark.parametrize(("text", "video"), [(0, (6, 8, 16)), (30, (6, 9, 13)), (5, (20, 5, 7))])
def test_rain_fusion(kind, layout, text, video):
    qkv = tensors(2, 2, text + math.prod(video), 16)
    given = [tensor.transpose(1, 2) if layout == "BSND" else tensor for tensor in qkv]
    options = {"txt_len": text, "latent_shape_q": video, "latent_shape_k": video, "sparsity": 0.6}
    output = sparse_attention(*given, head_num=2, input_layout=layout, sparse_type=kind, **options)
    wanted = rain_fusion(qkv, text, *video, 128, 0.6, kind == "rf_v2")
    assert_accurate(output.transpose(1, 2) if layout == "BSND" else output, wanted)


def test_clips_begin_a_block_and_other_tokens_stay_dense():
    qkv, spans = tensors(1, 2, 10 + 448 + 90 + 512, 16), {10: [7, 8, 8], 548: [8, 8, 8]}
    given = [{"start": start, "latent_shape": shape} for start, shape in spans.items()]
    output = sparse_attention(*qkv, head_num=2, sparse_type="rf_v2", video_spans=given, sparsity=0.7)
    text = [*range(10), *range(458, 548)]
    order = torch.tensor([*range(10, 458), *text[:64], *range(548, 1060), *text[64:]])
    assert_accurate(output, by_best_blocks(qkv, order, [0, 3, 4, 8], 128, 0.7, True))
    for wrong, message in ((given[::-1], "in order"), ([given[0] | {"latent_shape": [8, 8, 8]}, {}], "must be a list")):
        with pytest.raises(mindiesd.utils.ParametersInvalid, match=message):
            sparse_attention(*qkv, head_num=2, sparse_type="rf_v2", video_spans=wrong)


@pytest.mark.parametrize(("kind", "causal"), [(None, False), ("ada_bsa", False), ("ada_bsa", True), ("rf_v2", False)])
def test_no_sparsity_is_dense(kind, causal):
    qkv = tensors(1, 320, 2, 16)
    options = {"head_num": 2, "input_layout": "BSND", "latent_shape_q": (5, 8, 8)}
    output = sparse_attention(*qkv, is_causal=causal, sparse_type=kind, **options)
    assert_accurate(output, plain(qkv, reference.band(2 if causal else 0, 320, 320, 0, 0)))


def test_bad_arguments_say_what_would_work():
    q = tensors(2, 8, 2, 16)[0]
    packed, totals = [q[0]] * 3, [[0, 8]] * 2
    for call, message in [
        (lambda: attention_forward(q[0], q, q), "query must have 4 dimensions"),
        (lambda: attention_forward(q, q, q, scale=1), "scale must be of type float"),
        (lambda: attention_forward(q, q, q, fused=1), "fused must be of type bool"),
        (lambda: attention_forward(q, q, q, [1]), "attn_mask must be of type Tensor"),
        (lambda: attention_forward(q, q, q, q[:, :, 0, 0] > 0), r"\[2, 1, 8, 8\], which takes"),
        (lambda: attention_forward(q, q, q, q[:, None, None, :, 0, 0] > 0, fused=False), r"must have shape \[8, 8\]"),
        (lambda: attention_forward(q, q, q, opt_mode="fast"), "'runtime', 'static', 'manual'"),
        (lambda: attention_forward(q, q, q, opt_mode="manual", op_type="flash"), "'fused_attn_score'"),
        (lambda: attention_forward(q, q, q, opt_mode="manual", layout="TND"), "'BNSD', 'BSND', 'BSH'"),
        (lambda: attention_forward(*[q.float()] * 3, opt_mode="manual", op_type="prompt_flash_attn"), "torch.float16"),
        (lambda: attention_forward_varlen(*packed, *totals, max_seqlen_q=8), "max_seqlen_q; pass None"),
        (lambda: attention_forward_varlen(*packed, *totals, dropout_p=0.1), "must be 0"),
        (lambda: attention_forward_varlen(*packed, [8], [8]), "running totals from 0"),
        (lambda: sparse_attention(q, q, q, input_layout="TND"), "'BNSD', 'BSND'"),
        (lambda: sparse_attention(q, q, q, sparse_type="rf_v9"), "'rf_v2'"),
        (lambda: sparse_attention(q, q, q, head_num=8, sparse_type="rf_v2", latent_shape_q=(1, 2, 2)), "make 4 tokens"),
    ]:
        with pytest.raises(mindiesd.utils.ParametersInvalid, match=message) as caught:
            call()
        assert caught.value.message == str(caught.value)
        assert caught.value.message.startswith("[MIE06E000001] Parameters invalid. ")
