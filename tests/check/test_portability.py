import ast

import pytest
import torch
from torch.nn import functional

from foothill import _core
from support import ROOT, run_source


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).npu()


IMAGE = (1, 2, 3, 3)
REFUSED = [
    ("too-many-dims", lambda: ones(2).view([1] * 8 + [2]) + 1),
    ("too-many-dims", lambda: ones(2).view([1] * 8 + [2]).cpu()),
    ("channels-last", lambda: ones(*IMAGE).to(memory_format=torch.channels_last)),
    ("channels-last", lambda: ones(*IMAGE).contiguous(memory_format=torch.channels_last)),
    ("channels-last", lambda: torch.empty(IMAGE, device="npu", memory_format=torch.channels_last)),
    ("complex-index", lambda: ones(4, dtype=torch.complex64)[torch.tensor([0]).npu()]),
    ("complex32-random", lambda: torch.randn(4, dtype=torch.complex32, device="npu")),
    ("unlisted-layout", lambda: ones(2, 2).to_sparse_csr()),
    ("unlisted-layout", lambda: torch.quantize_per_tensor(ones(2), 1.0, 0, torch.qint8)),
]
WARNED = [
    ("float64-cast", lambda: ones(2).double()),
    ("hf32-convolution", lambda: functional.conv2d(ones(*IMAGE), ones(*IMAGE))),
    ("no-device-capability", lambda: torch.npu.get_device_capability()),
    ("cpu-fallback", lambda: torch.linalg.slogdet(ones(2, 2))),
    ("cast-through-cpu", lambda: ones(2).to(torch.float8_e4m3fn)),
    ("ai-cpu-sort", lambda: ones(4, dtype=torch.int64).argsort()),
    ("unfused-attention", lambda: functional.scaled_dot_product_attention(*[ones(*IMAGE)] * 3, ones(3, 3))),
    ("unpinned-copy", lambda: torch.ones(2).to("npu", non_blocking=True)),
    ("float64-kernel", lambda: ones(2, 2, dtype=torch.float64) @ ones(2, 2, dtype=torch.float64)),
    ("unlisted-operator", lambda: torch.heaviside(ones(2), ones(2))),
    ("unlisted-operator", lambda: ones(2).nanquantile(0.5)),
    ("unsorted-topk", lambda: ones(4).topk(2, sorted=False)),
    ("matmul-dims", lambda: ones(*[1] * 7) @ ones(*[1] * 7)),
    ("data-parallel", lambda: torch.nn.DataParallel(torch.nn.Identity())),
]


@pytest.mark.parametrize(("rule", "call"), REFUSED)
def test_what_the_device_refuses_raises(rule, call, watch):
    with pytest.raises(RuntimeError, match="refuses this"):
        call()
    assert [(item["kind"], item["effect"]) for item in watch.findings().portability] == [(rule, "refused")]


@pytest.mark.parametrize(("rule", "call"), WARNED)
def test_the_rest_runs_and_is_reported_at_its_line(rule, call, watch):
    call()
    (finding,) = watch.findings().portability
    assert (finding["kind"], finding["line"]) == (rule, call.__code__.co_firstlineno)
    assert finding["reason"] and finding["remedy"]


def test_every_kind_of_finding_is_expected_by_some_test():
    expected = set()
    for path in (ROOT / "tests").rglob("test_*.py"):
        expected |= {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
    assert {rule.id for rule in _core.rules()} - expected == set()


def test_a_refusal_is_an_error_even_where_the_program_goes_on(tmp_path):
    source = """
        import contextlib, torch, torch_npu
        with contextlib.suppress(RuntimeError):
            torch.empty(1, 2, 3, 3, device="npu", memory_format=torch.channels_last)
        torch.ones(2).npu().double()
    """
    run = run_source(tmp_path, source)
    found = [(each["kind"], each["severity"], each["line"]) for each in run.report["portability"]]
    assert found == [("channels-last", "error", 3), ("float64-cast", "warning", 4)]
    assert (run.status, run.report["exit_status"]) == (3, 0) and "foothill: 1 error" in run.stderr


def test_only_a_plain_cast_loses_float64():
    assert ones(2).double().dtype == ones(2).to(torch.float64).dtype == torch.float32
    assert (
        ones(2, dtype=torch.float64).dtype == torch.zeros(2, dtype=torch.float64, device="npu").dtype == torch.float64
    )


def test_ordinary_code_has_no_findings(watch, monkeypatch):
    monkeypatch.setattr(torch.npu.conv, "allow_hf32", False)
    image = ones(1, 3, 3, 2).permute(0, 3, 1, 2).requires_grad_()  # strides that look like channels_last
    functional.group_norm(functional.conv2d(image, ones(*IMAGE), padding=1).half().float(), 1).sum().backward()
    ones(2, 2, 2, 2, 2).repeat(2, 2, 2, 2, 2)
    repr(ones(3) / 3)
    assert watch.findings().portability == []


def test_cpu_fallback_can_be_forbidden(monkeypatch):
    monkeypatch.setenv("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
    with pytest.raises(RuntimeError, match="fall back to the CPU"):
        torch.linalg.slogdet(ones(2, 2))


def test_rules_go_by_chip_and_fail_a_strict_run(tmp_path):
    source = "import torch; x = torch.ones(2, device='npu'); torch.heaviside(x, x)"
    runs = [run_source(tmp_path, source, "--strict", *flags) for flags in ([], ["--device", "A3"])]
    assert [(run.status, len(run.report["portability"])) for run in runs] == [(3, 1), (0, 0)]
