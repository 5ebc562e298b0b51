"""Each way in which the device would silently differ is a finding at the program's line."""

import pytest
import torch

from mindiesd import attention_forward, sparse_attention
from support import run_source

ops = torch.ops.mindiesd
LASER = {"opt_mode": "manual", "op_type": "ascend_laser_attention"}


def qkv(*shape, size=1.0, dtype=torch.float16):
    return [(torch.linspace(0.5, 1, shape[-1]) * size).expand(shape).to(dtype).npu()] * 3


def padded():
    q, k, v = qkv(1, 2, 256, 128)
    return q, k * (torch.arange(256) < 200)[:, None].npu(), v


def square(rows, dtype=torch.bool):
    return torch.ones(rows, rows, dtype=dtype).tril().npu()


SMALL, LONG, VIDEO = (1, 8, 2, 16), (1, 2048, 1, 8), {"latent_shape_q": (1, 2, 4), "input_layout": "BSND"}
PITFALLS = [
    ("laser-drops-mask", "mask", lambda: ops.la(*qkv(1, 2, 256, 128), square(256))),
    ("laser-drops-mask", "mask", lambda: attention_forward(*qkv(*LONG), square(2048), **LASER)),
    ("fp16-overflow", "scores reach 1.2e+05", lambda: ops.la(*qkv(1, 2, 256, 128, size=40), scale_value=1e-3)),
    ("fp16-overflow", "reaches 1.0e+05", lambda: ops.la_preprocess(*qkv(1, 8, 2, 128, size=1e5, dtype=torch.bfloat16))),
    ("laser-limits", "200 queries", lambda: ops.la(*qkv(1, 2, 200, 128))),
    ("laser-limits", "head size is 64", lambda: ops.la(*qkv(1, 2, 256, 64))),
    ("laser-limits", "bfloat16", lambda: ops.la(*qkv(1, 2, 256, 128, dtype=torch.bfloat16))),
    ("laser-limits", "head size is 16", lambda: ops.la_preprocess(*qkv(*SMALL))),
    ("head-count", "head_num is 2", lambda: ops.la(*qkv(1, 3, 256, 128))),
    ("head-count", "head_num is 1", lambda: sparse_attention(*qkv(*SMALL))),
    ("unmasked-padding", "zeros", lambda: ops.la(*padded())),
    ("ignored-argument", "input_layout", lambda: ops.la(*qkv(1, 2, 256, 128), input_layout="BSND")),
    ("ignored-argument", "is_causal", lambda: attention_forward(*qkv(*SMALL), is_causal=True)),
    ("ignored-argument", "runs prompt_flash_attn", lambda: attention_forward(*qkv(*SMALL), op_type="fused_attn_score")),
    ("ignored-argument", "attn_mask", lambda: sparse_attention(*qkv(*SMALL), square(2), head_num=8)),
    ("layout-argument", "64 heads", lambda: attention_forward(*qkv(1, 2, 64, 16), opt_mode="manual", layout="BNSD")),
    ("additive-mask", "float32", lambda: attention_forward(*qkv(*SMALL), square(8, torch.float32))),
    ("fully-hidden-row", "NaN", lambda: attention_forward(*qkv(*SMALL), square(8).tril(-1), fused=False)),
    ("mask-shape", "", lambda: attention_forward(*qkv(*SMALL), square(8)[-1:])),
    (
        "shared-selection",
        "batch",
        lambda: sparse_attention(*qkv(2, 8, 1, 8), sparse_type="rf_v2", sparsity=0.5, **VIDEO),
    ),
]


@pytest.mark.parametrize(("rule", "detail", "call"), PITFALLS)
def test_pitfall(rule, detail, call, watch):
    call()
    (finding,) = watch.findings().portability
    assert (finding["kind"], finding["file"], finding["line"]) == (rule, __file__, call.__code__.co_firstlineno)
    assert detail in finding["op"] + finding["reason"]


def test_the_right_calls_have_no_findings(watch):
    ops.la(*padded(), pre_tokens=56)
    ops.la(*qkv(1, 2, 256, 128, size=25), scale_value=1e-3)  # scores of 47,000
    attention_forward(*qkv(1, 64, 2, 16), opt_mode="manual", layout="BNSD")  # as the ports of Wan call it
    assert watch.findings().portability == []


def test_overflowing_scores_still_give_the_right_values(watch):
    q, k, v = qkv(1, 2, 256, 128, size=40)
    torch.testing.assert_close(ops.la(q, k, v)[1], v.float())


def test_a_vendor_script_from_start_to_report(tmp_path):
    source = """
        import os, torch
        x = torch.ones(2, 8, device="npu")
        torch.ops.load_library("../mindiesd/plugin/libPTAExtensionOPS.so")
        print(torch.ops.mindiesd.muls_add(x, x, 2.0).sum().item(), os.environ["ASCEND_CUSTOM_OPP_PATH"].count(":"))
        from mindiesd.compilation import MindieSDBackend
        from mindiesd.utils.get_platform import get_npu_device
        torch.compile(lambda x: x * 2 + x, backend=MindieSDBackend())(x)
        print(get_npu_device().name)
    """
    run = run_source(tmp_path, source, "--device", "A3", ASCEND_CUSTOM_OPP_PATH=None)
    assert (run.status, run.stdout.split()[:3]) == (0, ["48.0", "1", "A3"])
    assert [(each["kind"], each["line"]) for each in run.report["portability"]] == [("late-import", 3)]
    assert [(each["operator"], each["line"]) for each in run.report["compiled"][0]["fused"]] == [("muls_add", 7)]
