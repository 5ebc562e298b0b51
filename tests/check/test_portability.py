import ast
import csv
import functools

import pytest
import torch
from torch.nn import functional

import torch_npu
from foothill import _core
from support import ROOT, SHARED, run_source


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).npu()


IMAGE = (1, 2, 3, 3)
HALF = functools.partial(ones, dtype=torch.float16)
REFUSED = [
    ("too-many-dims", lambda: ones(2).view([1] * 8 + [2]) + 1),
    ("too-many-dims", lambda: ones(4).view([1] * 8 + [4])[..., ::2].cpu()),
    ("small-floats", lambda: torch_npu.npu_dynamic_mx_quant(HALF(2, 64))),
    ("attention-mask-dtype", lambda: functional.scaled_dot_product_attention(*[HALF(*IMAGE)] * 3, ones(3, 3))),
    ("channels-last", lambda: ones(*IMAGE).to(memory_format=torch.channels_last)),
    ("channels-last", lambda: ones(*IMAGE).contiguous(memory_format=torch.channels_last)),
    ("channels-last", lambda: torch.empty(IMAGE, device="npu", memory_format=torch.channels_last)),
    ("complex-index", lambda: ones(4, dtype=torch.complex64)[torch.tensor([0]).npu()]),
    ("complex32-random", lambda: torch.randn(4, dtype=torch.complex32, device="npu")),
    ("kernel-dtype", lambda: ones(2, 2, dtype=torch.int64) @ ones(2, 2, dtype=torch.int64)),
    ("kernel-dtype", lambda: ones(2, dtype=torch.float64).tanh()),
    ("kernel-dtype", lambda: ones(2, dtype=torch.float64).repeat_interleave(2)),
    ("kernel-dtype", lambda: ones(2, dtype=torch.uint8).masked_fill(ones(2, dtype=torch.bool), 0)),
    ("kernel-dtype", lambda: ones(2, dtype=torch.complex64).normal_()),
    ("argument-dtype", lambda: torch_npu.npu_dynamic_quant(ones(2, 2))),
    ("missing-argument", lambda: torch_npu.npu_rms_norm(ones(2, 2), None)),
    ("attention-dtype", lambda: torch_npu.npu_prompt_flash_attention(*[ones(1, 4, 16)] * 3, scale_value=0.25)),
    ("attention-strides", lambda: torch_npu.npu_fused_infer_attention_score(HALF(1, 2, 2), *HALF(1, 2, 4).chunk(2, 2))),
    ("unlisted-layout", lambda: ones(2, 2).to_sparse_csr()),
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
    ("float64-kernel", lambda: functional.conv2d(*[ones(*IMAGE, dtype=torch.float64)] * 2)),
    ("unlisted-operator", lambda: torch.pdist(ones(2, 2))),
    ("unlisted-dtype", lambda: ones(2, dtype=torch.int32).sigmoid()),
    ("unlisted-argument", lambda: torch_npu.npu_top_k_top_p(ones(1, 2048), k=ones(1, dtype=torch.int32) * 2000)),
    ("unlisted-strides", lambda: torch_npu.npu_swiglu(ones(2, 4).T)),
    ("cpu-fallback", lambda: functional.huber_loss(ones(2), ones(2))),
    ("cpu-fallback", lambda: ones(2).logcumsumexp(0)),
    ("ai-cpu", lambda: ones(4, dtype=torch.int32).cumsum(0)),
    ("ai-cpu", lambda: ones(4, dtype=torch.int64) ** 3),
    ("ai-cpu", lambda: ones(4, dtype=torch.float64) > 0),
    ("ai-cpu", lambda: ones(2, 2)[ones(3, 1, dtype=torch.int64), ones(3, dtype=torch.int64)]),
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


def test_keep_going_lists_every_refusal_and_gives_the_cpus_values(tmp_path):
    source = """
        import torch, torch_npu
        counts, table = torch.arange(4).view(2, 2), torch.rand(3, dtype=torch.float64)
        assert (counts.npu() @ counts.npu()).tolist() == (counts @ counts).tolist()
        assert table.npu().repeat_interleave(2).tolist() == table.repeat_interleave(2).tolist()
        assert (counts.npu().T.view([1] * 7 + [2, 2]) + 1).flatten().tolist() == [1, 3, 2, 4]
        assert torch_npu.npu_rms_norm(torch.ones(2, 2).npu(), None)[0].sum().round() == 4
        torch.ones(1, 2, 3, 3).npu().contiguous(memory_format=torch.channels_last)
    """
    first, whole = run_source(tmp_path, source), run_source(tmp_path, source, "--keep-going")
    assert (first.status, [each["line"] for each in first.report["portability"]]) == (1, [3])
    assert (whole.status, whole.report["exit_status"]) == (3, 0), whole.stderr
    assert [(each["kind"], each["line"]) for each in whole.report["portability"]] == [
        ("kernel-dtype", 3),
        ("kernel-dtype", 4),
        ("too-many-dims", 5),
        ("missing-argument", 6),
        ("channels-last", 7),
    ]


def test_an_operator_that_the_device_has_whole_is_not_judged_by_its_parts(watch):
    torch.randn(4, dtype=torch.complex64, device="npu")
    torch.fft.fftshift(ones(4, dtype=torch.complex64))
    square = torch.eye(2).npu()
    square.inverse(), square.slogdet(), torch.linalg.cholesky(square)
    torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(2, 2)).npu()(square).sum().backward()
    ones(4, dtype=torch.int64) ** 2, ones(4, dtype=torch.int64).cumsum(0, dtype=torch.int32), ones(4).long().argmax()
    assert watch.findings().portability == []


def test_slow_paths_are_priced_and_counted_in_memory(watch):
    ones(18, dtype=torch.int64).cumsum(0)
    slow = watch.ops("time")["aten::cumsum"]
    ones(18).cumsum(0)
    assert 30e6 <= slow <= 40e6 and watch.ops("time")["aten::cumsum"] - slow < 10e6

    x, peaks = HALF(1, 8, 512, 16), []
    for mask in (ones(512, 512, dtype=torch.bool), HALF(512, 512)):
        torch.npu.reset_peak_memory_stats()
        functional.scaled_dot_product_attention(x, x, x, mask)
        peaks.append(torch.npu.max_memory_allocated() - torch.npu.memory_allocated())
    assert peaks[0] < 1 << 20 and peaks[1] >= 8 * 512 * 512 * 2


def test_a_fallback_cannot_be_captured():
    x = ones(2)
    with pytest.raises(RuntimeError, match="falls back"), torch.npu.graph(torch.npu.NPUGraph()):
        x.lgamma()


@pytest.mark.skipif(not SHARED.exists(), reason="needs the vendor's tables")
def test_the_rows_agree_with_the_vendors_tables():
    def rows(name):
        return csv.DictReader((SHARED / "data/device-tables" / name).read_text().splitlines())

    for row in rows("cann/aten-refused-dtypes.csv"):
        assert set(_core.support_of(f"aten::{row['operator']}").refused) == set(row["refused"].split()), row
    routes = {row["operator"]: row["route"] for row in rows("aten-routes.csv")}
    falling = {name for name in routes if _core.support_of(f"aten::{name}").falls_back}
    assert {routes[name] for name in falling} == {"cpu"}
    assert {name for name, route in routes.items() if route == "cpu" and hasattr(torch, name)} - falling <= {
        name for name in routes if name.startswith(("_", "mkldnn", "quantize", "from_file"))
    }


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
    source = "import torch; x = torch.ones(2, device='npu'); torch.pdist(x[None])"
    runs = [run_source(tmp_path, source, "--strict", *flags) for flags in ([], ["--device", "A3"])]
    assert [(run.status, len(run.report["portability"])) for run in runs] == [(3, 1), (0, 0)]
