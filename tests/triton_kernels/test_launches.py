"""A Triton kernel is one launch: under autotune, torch.compile, graphs and runs without values."""

import pytest
import torch
import triton
import triton.language as tl

from kernel_text import kernel_of
from support import python, run_source


def scale(x, out, n, factor, BLOCK: tl.constexpr, DTYPE: tl.constexpr = tl.float32):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n).to(DTYPE) * factor, at < n)


def tuned(sizes=(32, 4096, 65536), **options):
    return triton.autotune([triton.Config({"BLOCK": size}) for size in sizes], key=["n"], **options)(triton.jit(scale))


def grid_for(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


def test_autotune_launches_only_the_config_that_fits_and_is_predicted_quickest(watch):
    x, out, kernel = torch.randn(200_000, device="npu"), torch.zeros(200_000, device="npu"), tuned()
    watch.restart()
    kernel[grid_for(len(x))](x, out, len(x), 2.0)
    assert watch.ops() == {"npu::triton_scale": 1} and not watch.findings().shown
    assert kernel.best_config.kwargs == {"BLOCK": 4096} and torch.equal(out, x * 2)


@pytest.mark.parametrize(("options", "kinds"), [({}, ["triton-autotune-in-place"]), ({"restore_value": ["x"]}, [])])
def test_autotune_would_repeat_an_update(options, kinds, watch):
    x = torch.ones(100, device="npu")
    tuned(**options)[grid_for(100)](x, x, 100, 2.0)
    assert x.tolist() == [2] * 100 and [each.kind for each in watch.findings().shown] == kinds


def test_autotune_invents_sizes_and_keeps_none_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_AUTOTUNING", "1")
    x, out = torch.randn(200_000, device="npu"), torch.zeros(200_000, device="npu")
    kernel = tuned((), hints={"split_params": {"x": "BLOCK"}})
    kernel[grid_for(len(x))](x, out, len(x), 2.0)
    assert (
        2048 <= kernel.best_config.kwargs["BLOCK"] <= 32768 and torch.equal(out, x * 2) and not list(tmp_path.iterdir())
    )


def test_what_a_launch_returns_launches_again():
    x, out = torch.ones(8, device="npu"), torch.zeros(8, device="npu")
    compiled = triton.jit(scale)[(1,)](x, out, 8, 2.0, BLOCK=8)
    compiled[(1, 1, 1)](out, out, 1, 3.0)
    compiled[(1, 1, 1)](out, out, 2, 5.0, 8, tl.float32)
    assert out.tolist() == [30, 10] + [2] * 6


def test_a_changed_source_or_global_is_not_run_stale():
    kernel, out = kernel_of("out", "tl.store(out, VALUE + 1)", VALUE=tl.constexpr(1)), torch.zeros(1, device="npu")
    kernel[(1,)](out)
    vars(kernel)["_src" if "_src" in vars(kernel) else "src"] = kernel.src.replace("+ 1", "+ 2")
    kernel[(1,)](out)
    assert out.item() == 3
    kernel.fn.__globals__["VALUE"] = tl.constexpr(5)
    with pytest.raises(RuntimeError, match="VALUE has changed"):
        kernel[(1,)](out)


@pytest.mark.parametrize("backend", ["inductor", "aot_eager", "eager"])
@pytest.mark.parametrize("form", ["plain", "tuned", "heuristic"])
def test_torch_compile_keeps_it_whole(form, backend, watch):
    kernel = {
        "plain": triton.jit(scale),
        "tuned": tuned(),
        "heuristic": triton.heuristics({"BLOCK": lambda given: 64})(triton.jit(scale)),
    }[form]
    options = {"BLOCK": 128} if form == "plain" else {}

    def function(x):
        out = torch.empty_like(x)
        kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](
            x.sin(), out, x.numel(), 3.0, DTYPE=tl.float32, **options
        )
        return out + 1

    torch.compiler.reset()
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    for size in (1000, 5000, 70_000):
        x = torch.randn(size, device="npu")
        watch.restart()
        torch.testing.assert_close(compiled(x), x.sin() * 3 + 1)
        assert watch.ops()["npu::triton_scale"] == 1 and not watch.findings().shown


def test_inside_operators_of_the_programs_own(watch):
    kernel = triton.jit(scale)

    def doubled(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        torch.library.wrap_triton(kernel)[(1,)](x, out, x.numel(), 2.0, BLOCK=16)
        return out

    operator = torch.library.triton_op("kernels::doubled", doubled, mutates_args=())
    x = torch.randn(10, device="npu")
    for function in (operator, torch.compile(operator, fullgraph=True), torch.compile(operator, backend="aot_eager")):
        watch.restart()
        assert torch.equal(function(x), x * 2) and watch.ops()["npu::triton_scale"] == 1


def test_a_graph_replays_it_on_new_values(watch):
    kernel = kernel_of("rows, out", "tl.store(out + tl.load(rows) * 4 + tl.arange(0, 4), 1.0)")
    rows, out, graph = (
        torch.zeros(1, dtype=torch.int32, device="npu"),
        torch.zeros(3, 4, device="npu"),
        torch.npu.NPUGraph(),
    )
    with torch.npu.graph(graph):
        kernel[(1,)](rows, out)
    for row in (2, 3):
        rows.fill_(row)
        graph.replay()
    assert out.sum(1).tolist() == [0, 0, 4]
    assert [each.kind for each in watch.findings().shown] == ["triton-store-out-of-bounds"]


LOOPED = """
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(out + at, tl.exp(tl.load(x + at, at < n)), at < n)
"""


def test_predicted_time_follows_waves_overlap_and_bandwidth():
    kernel, x = kernel_of("x, out, n, BLOCK: tl.constexpr", LOOPED), torch.zeros(2**22, device="npu")
    out = torch.empty_like(x)
    cores = triton.runtime.driver.active.utils.get_device_properties("npu")["num_vectorcore"]

    def seconds(programs, block, **options):
        return triton.testing.do_bench(lambda: kernel[(programs,)](x, out, len(x), block, **options)) / 1e3

    best = seconds(cores, 4096)
    assert 2 * x.nbytes / 1.6e12 < best < 2 * x.nbytes / 0.5e12
    assert seconds(cores, 256) < 0.7 * seconds(cores, 256, multibuffer=False)
    assert seconds(cores + 1, 128) > 1.7 * seconds(cores, 128)
    assert seconds(4, 4096) > 2 * best and seconds(2**14, 256) > 5 * best


SIZED = """
    import torch, triton, triton.language as tl

    @triton.jit
    def gather(x, places, out, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + tl.load(places + at)))

    @triton.jit
    def double(x, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, tl.load(x + at) * 2)

    x, places = torch.randn(2**20, device="npu"), torch.arange(2**20, device="npu")
    double[(2**15,)](x, 32)
    gather[(256,)](x, places, torch.empty_like(x), 4096)
    double[(1,)](places[:8], 8)
    print(places[:8].tolist())
"""


def test_a_run_without_values_has_the_same_times_and_advice(tmp_path):
    runs = [run_source(tmp_path, SIZED, *flags) for flags in ([], ["--no-values"])]
    for run in runs:
        assert run.status == 0 and run.stdout.startswith(str(list(range(0, 16, 2)))), run.stderr
        assert {"many-programs", "scalar-code"} <= {piece["kind"] for piece in run.report["advice"]}
        assert "no measurement backs" in run.stderr
    assert runs[0].report["predicted_seconds"] == pytest.approx(runs[1].report["predicted_seconds"], rel=0.01)


def test_triton_is_left_alone_until_the_device_is_asked_for():
    source = """
        import sys, triton, triton.language as tl
        print(hasattr(tl, "extract_slice"), "torch" in sys.modules)
        import torch_npu
        from tbe.common.platform import get_soc_spec
        from triton.backends.ascend.compiler import NPUOptions
        print(hasattr(tl, "extract_slice"), get_soc_spec("UB_SIZE"), "multibuffer" in NPUOptions.__dataclass_fields__)
        print(triton.runtime.driver.active.get_current_target().arch)
    """
    assert python(source, FOOTHILL="").split() == ["False", "False", "True", "196608", "True", "Ascend910B3"]


def test_a_triton_that_cannot_be_hooked_stops_nothing():
    source = """
        import sys, types, warnings
        sys.modules["triton"] = types.ModuleType("triton")
        with warnings.catch_warnings(record=True) as said:
            import torch, torch_npu
        print(torch.ones(1, device="npu").item(), any("Triton 3.2 to 3.9" in str(each.message) for each in said))
    """
    assert python(source) == "1.0 True"


def test_a_cuda_program_with_a_kernel_is_transferred(tmp_path):
    source = """
        import torch, triton, triton.language as tl

        @triton.jit
        def fill(out):
            tl.store(out + tl.arange(0, 4), 2.0)

        out = torch.empty(4, device="cuda")
        with torch.cuda.device(out.device):
            torch.compile(lambda x: fill[(1,)](x), fullgraph=True)(out)
        print(out.sum().item())
    """
    run = run_source(tmp_path, source, TORCH_TRANSFER_TO_NPU="1")
    assert (run.status, run.stdout.strip()) == (0, "8.0"), run.stderr


def test_without_values_a_kernel_of_integers_goes_on_counting(tmp_path):
    source = """
        import torch, triton, triton.language as tl

        @triton.jit
        def append(token, history, length):
            at = tl.load(length)
            tl.store(history + at, tl.load(token))
            tl.store(length, at + 1)

        history, length = (torch.zeros(size, dtype=torch.int32, device="npu") for size in (1 << 22, 1))
        for _ in range(3):
            append[(1,)](torch.randn(1, 1 << 17, device="npu").argmax(1), history, length)
        print(length.item())
    """
    assert run_source(tmp_path, source, "--no-values").stdout == "3\n"
