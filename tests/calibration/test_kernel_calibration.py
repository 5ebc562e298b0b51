import csv
import io
import json

import pytest

from foothill import InputError, calibrate, compare, estimate
from foothill._io import tables
from mutation import survives
from support import ROOT, SHARED, run_source

HEADER = ["Name", "Type", "Accelerator Core", "Duration(us)", "Input Shapes", "Input Data Types", "Output Shapes"]


def matmul(rows, microseconds, depth=5120, columns=10240):
    shapes = f'"{rows},{depth};{columns},{depth}"'
    return ["mm", "MatMulV2", "AI_CORE", microseconds, shapes, "DT_BF16;DT_BF16", f'"{rows},{columns}"']


ROWS = [
    matmul(64, 1200.5),
    matmul(64, 1300.25),
    matmul(64, 9000),
    matmul(256, 2000.125),
    ["add", "Add", "AI_VECTOR_CORE", 33.5, '"64,5120;64,5120"', "DT_BF16;DT_BF16", '"64,5120"'],
    ["sort", "Sort", "AI_CPU", 70, '"64"', "INT64", '"64"'],
    ["hcom", "hcom_allReduce_", "HCCL", 80, "N/A", "N/A", "N/A"],
]


def text_of(rows, separator=",", ending="\n"):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator=ending).writerows(rows)
    return file.getvalue()


def profile(folder, rows=ROWS, header=HEADER, name="kernel_details.csv"):
    (folder / name).write_text(text_of([header, *rows]))
    return folder / name


@pytest.fixture
def calibration(tmp_path):
    calibrate(profile(tmp_path), out=tmp_path / "cal", device="910B2")
    return tmp_path / "cal"


def test_exact_near_and_far(tmp_path, calibration):
    asked = profile(tmp_path, [matmul(64, 1), matmul(128, 1), matmul(128, 1, 64, 64)], name="asked.csv")
    built_in, found = (
        [row["predicted"] for row in compare(asked, device="910B2", calibration=folder)["rows"]]
        for folder in (None, calibration)
    )
    assert [each["source"] for each in found] == ["measured", "corrected", "analytic"]
    assert found[0]["duration_us"] == pytest.approx(1300.25)
    assert 1200 < found[1]["duration_us"] < 2000
    assert found[2]["duration_us"] == pytest.approx(built_in[2]["duration_us"], rel=0.1)


def test_another_chip_takes_the_ratios_but_not_as_measured(tmp_path, calibration, capsys):
    row = compare(profile(tmp_path), device="910B4", calibration=calibration)["rows"][0]["predicted"]
    assert row["source"] == "corrected" and row["duration_us"] > 1500
    assert "measured on Ascend910B2" in capsys.readouterr().err


def test_an_estimate_rests_on_the_calibration(calibration):
    model = ROOT / "examples/models/qwen3-32b"
    plain, found = (estimate(model, device="910B2", batch=64, calibration=folder) for folder in (None, calibration))
    assert plain["decode"]["basis"]["analytic_share"] == 1
    assert found["decode"]["basis"]["measured_share"] * found["decode_seconds"] == pytest.approx(64 * 1300.25e-6, 1e-3)


def test_a_run_rests_on_the_calibration_and_its_own_profile_is_refused(tmp_path, calibration):
    source = """
        import torch, torch_npu
        x, w = (torch.empty(rows, 5120, dtype=torch.bfloat16, device="npu") for rows in (64, 10240))
        with torch_npu.profiler.profile(on_trace_ready=torch_npu.profiler.tensorboard_trace_handler("own")):
            torch.nn.functional.linear(x, w)
    """
    run = run_source(tmp_path, source, "--calibration", "cal", "--no-values")
    assert run.report["device"]["name"] == "Ascend910B2"
    assert [(op["source"], op["predicted_seconds"]) for op in run.report["ops"]] == [("measured", 1300.25e-6)]
    assert "100% measured" in run.stderr
    with pytest.raises(InputError, match=r"kernel_details\.csv: line 2: foothill predicted"):
        calibrate(tmp_path / "own", out=tmp_path / "again")


def test_skipped_rows_are_counted_aloud_and_keep_their_place(foothill, tmp_path):
    assert "Skipped 2 rows" in foothill("calibrate", profile(tmp_path), "--out", "cal").out
    rows = json.loads(foothill("compare", "kernel_details.csv", "--json", "-").out)["rows"]
    assert [(row["predicted"] is None, row["measured"]["duration_us"]) for row in rows] == [
        (place > 4, row[3]) for place, row in enumerate(ROWS)
    ]


def as_excel(header, rows):
    commas = [[str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows]
    table = [["Profile of step 3"], [], [name.upper() for name in header], commas[0], [""] * len(header), *commas[1:]]
    return text_of([row[::-1] for row in table], ";", "\r\n").encode("utf-8-sig")


SUMMARY = ["Op Name", "OP Type", "Task Type", "Task Duration(us)", *HEADER[4:]]


@pytest.mark.parametrize(
    "data",
    [as_excel(HEADER, ROWS), text_of([HEADER, *ROWS], "\t").encode("utf-16"), text_of([SUMMARY, *ROWS[::-1]]).encode()],
    ids=["excel", "unicode text", "op_summary"],
)
def test_other_forms_give_the_same_calibration(tmp_path, calibration, data):
    (tmp_path / "kernel_details.csv").write_bytes(data)
    calibrate(tmp_path / "kernel_details.csv", out=tmp_path / "other", device="910B2")
    assert (tmp_path / "other/kernels.json").read_text() == (calibration / "kernels.json").read_text()


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "line 1: this is a Git LFS pointer"),
        (text_of([HEADER[:3] + HEADER[4:]]), "line 1: there is no column .*Duration"),
        (text_of([HEADER, ROWS[0], ROWS[1][:4]]), "line 3: the row is cut off"),
        (text_of([HEADER, ROWS[0], ROWS[1]])[:-9], "line 3: "),
        (text_of([HEADER, matmul(1, "fast")]), "line 2: Duration.*'fast' is not a number"),
        (text_of([HEADER, matmul("x", 1)]), "line 2: Input Shapes"),
        ("", "line 1: the file is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_and_the_calibration_kept(tmp_path, calibration, text, named):
    before = (calibration / "kernels.json").read_bytes()
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(InputError, match=f"bad.csv: {named}"):
        calibrate(tmp_path / "bad.csv", out=calibration)
    assert (calibration / "kernels.json").read_bytes() == before


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with profile(tmp_path).open("a") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(InputError, match="at most 2,048 MiB"):
        compare(tmp_path / "kernel_details.csv")


def test_a_newer_calibration_is_neither_read_nor_replaced(tmp_path, calibration):
    (calibration / "kernels.json").write_text('{"format": 2}')
    for attempt in (lambda path: calibrate(path, out=calibration), lambda path: compare(path, calibration=calibration)):
        with pytest.raises(InputError, match=r"kernels\.json: format 2 is from a newer foothill"):
            attempt(profile(tmp_path))


@pytest.mark.parametrize("victim", ["kernel_details.csv", "cal/kernels.json"])
def test_mutated_files_give_a_result_or_a_clear_error(tmp_path, calibration, victim):
    path = tmp_path / "kernel_details.csv"
    survives(tmp_path / victim, lambda: json.dumps(compare(path, calibration=calibration), allow_nan=False))


@pytest.mark.skipif(not SHARED.exists(), reason="needs the published measurements")
def test_built_in_errors_on_the_published_measurements():
    families = compare(SHARED / "data/kernels/ascend_910b_microbench", device="910B2")["summary"]["families"]
    assert len(families) == 5
    assert all(each["median_error"] < 0.12 and each["p90_error"] < 0.35 for each in families.values())
    step = compare(SHARED / "data/kernels/profiler_samples/kernel_details_training_step.csv", device="910B1")
    assert step["summary"]["median_error"] < 0.25


def test_a_measured_activation_corrects_a_model_smoothly(tmp_path):
    row = ["s", "SwiGlu", "AI_VECTOR_CORE", 630, '"8192,12800"', "DT_BF16", '"8192,6400"']
    calibrate(profile(tmp_path, [row]), out=tmp_path / "cal", device="910B3")
    model, times = ROOT / "examples/models/qwen3-32b", []
    for batch in (15, 16, 17):
        parts = estimate(model, tp=4, batch=batch, input_len=512, calibration=tmp_path / "cal")["prefill"]["parts"]
        times.append(next(part["predicted_seconds"] for part in parts if part["name"] == "vector kernels") / batch)
    assert times == pytest.approx([times[1]] * 3, rel=0.02)


def test_a_calibration_reaches_routing_and_tile_kernels(tmp_path):
    source = """
        import pypto, torch, torch_npu

        @pypto.jit
        def product(a: pypto.Tensor(), b: pypto.Tensor(), out: pypto.Tensor()):
            pypto.set_cube_tile_shapes([128, 128], [128, 128], [128, 128])
            out[:] = pypto.matmul(a, b, pypto.DT_BF16)

        x, weight = (torch.zeros(rows, 1024, dtype=torch.bfloat16, device="npu") for rows in (512, 1024))
        torch_npu.npu_moe_token_permute(x, torch.zeros(512, 8, dtype=torch.int32).npu())
        product(x, weight, torch.empty_like(x))
    """
    routing = ["p", "MoeTokenPermute", "AI_VECTOR_CORE", 500, '"512,1024;512,8"', "DT_BF16;INT32", '"4096,1024;4096"']
    rows = [[*routing, "DT_BF16;INT32"], [*matmul(512, 200, 1024, 1024), "DT_BF16"]]
    calibrate(profile(tmp_path, rows, [*HEADER, "Output Data Types"]), out=tmp_path / "cal", device="910B3")
    before, after = (
        {op["name"]: op for op in run_source(tmp_path, source, *flags).report["ops"]}
        for flags in ([], ["--calibration", "cal"])
    )
    assert after["npu::npu_moe_token_permute"]["predicted_seconds"] == pytest.approx(500e-6)
    assert after["npu::tile_product"]["source"] == "corrected"
    assert after["npu::tile_product"]["predicted_seconds"] > 2 * before["npu::tile_product"]["predicted_seconds"]
