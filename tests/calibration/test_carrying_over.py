"""A calibration moves the model's constants. The machines here are the model itself, with other constants."""

import json
import sys

import numpy as np
import pytest
from scipy.optimize import least_squares

from calibration.test_kernel_calibration import matmul, profile
from foothill import _chips, _core, calibrate, compare, estimate
from foothill._calibration import constants, fitting, store
from foothill._calibration.kernels import Kernel, work_of
from support import ROOT, SHARED, execute

CHIP = _chips.resolve("910B3")
BUILT_IN = constants.built_in()
SLOW = {
    name: value * (1.6 if name.endswith("_startup_us") else 0.7)
    for name, value in BUILT_IN.items()
    if name.endswith(("_startup_us", "_bandwidth", "_efficiency"))
}


def linear(rows, depth, columns):
    return Kernel("MatMulV2", f"{rows},{depth};{columns},{depth}", "DT_BF16;DT_BF16", "", f"{rows},{columns}")


def pointwise(name, rows, size):
    return Kernel(name, f"{rows},{size};{rows},{size}", "DT_BF16;DT_BF16", "", f"{rows},{size}")


def program(operator, sizes, row_counts):
    products = [linear(rows, depth, columns) for rows in row_counts for depth in sizes for columns in sizes]
    return products + [pointwise(operator, rows, size) for rows in row_counts for size in sizes]


ONE = program("Add", (768, 3072), (4, 48, 400, 3000, 30000))
OTHER = program("Mul", (20480, 27648), (1, 24, 200, 1500))


def times(kernels, costs):
    return np.array(costs.call_seconds([work_of(kernel) for kernel in kernels]))


def measured_on(machine, kernels=ONE, noise=0.03, odd=()):
    seconds = times(kernels, _core.CostModel(CHIP, machine))
    seconds *= np.random.default_rng(0).lognormal(0, noise, len(kernels))
    seconds[list(odd)] *= 30
    timings = {kernel: store.Timing(each * 1e6, 1) for kernel, each in zip(kernels, seconds.tolist(), strict=True)}
    return store.Calibration(CHIP, [], timings)


def miss(costs, machine, kernels=OTHER):
    return np.median(np.abs(times(kernels, costs) / times(kernels, _core.CostModel(CHIP, machine)) - 1))


def test_the_solver_agrees_with_scipy_and_leaves_the_rest():
    names = ["matmul_startup_us", "matmul_efficiency"]
    sizes = np.geomspace(0.1, 100, 30)
    measured = (9 + sizes / 0.5) * np.random.default_rng(1).lognormal(0, 0.1, 30)

    def residuals(values):
        return np.log((values[names[0]] + sizes / values[names[1]]) / measured)

    best = least_squares(
        lambda x: residuals(dict(zip(names, x, strict=True))), [5, 0.9], bounds=(0.1, 20), loss="soft_l1", f_scale=0.05
    )
    assert fitting.solve(residuals, BUILT_IN, 0) == BUILT_IN | {
        name: pytest.approx(value, rel=0.02) for name, value in zip(names, best.x, strict=True)
    }
    assert fitting.solve(residuals, BUILT_IN, 100) == pytest.approx(BUILT_IN, rel=1e-3)


def test_the_solver_keeps_a_constant_in_its_range():
    found = fitting.solve(lambda values: np.log([values["matmul_efficiency"] / 5]), BUILT_IN, 0)
    assert found["matmul_efficiency"] == pytest.approx(1)


@pytest.mark.parametrize("odd", [(), (3, 11, 26)], ids=["clean", "odd rows"])
def test_one_program_predicts_quite_another(odd):
    costs = measured_on(SLOW, odd=odd).cost_model(CHIP)
    assert {costs.price(work_of(kernel)).source for kernel in OTHER} == {"analytic"}
    assert miss(_core.CostModel(CHIP), SLOW) > 0.2
    assert miss(costs, SLOW) < 0.06


def test_a_machine_like_the_built_in_one_moves_nothing_far():
    assert miss(measured_on({}, odd=(3, 11, 26)).cost_model(CHIP), {}) < 0.03


def test_kinds_that_were_not_measured_follow_in_part():
    work = _core.attention_work(8, 32, 8, 1, 4096, 128, 128, 8 * 4096 * 8 * 512, "bfloat16")
    plain, found, true = (
        costs.price(work).seconds
        for costs in (_core.CostModel(CHIP), measured_on(SLOW).cost_model(CHIP), _core.CostModel(CHIP, SLOW))
    )
    assert 1.1 * plain < found < true


def test_a_corrected_range_holds_most_timings_and_widens_with_distance_and_with_few_samples():
    kernels = [linear(rows, depth, 4096) for rows in range(1024, 4096, 64) for depth in (2304, 2560, 3328, 3584)]
    timings = list(measured_on({}, kernels, noise=0.12).timings.items())
    many, few = (store.Calibration(CHIP, [], dict(some)).cost_model(CHIP) for some in (timings[::2], timings[:4:2]))
    prices = [(many.price(work_of(kernel)), timing.microseconds / 1e6) for kernel, timing in timings[1::2]]
    assert 0.7 < np.mean([price.low < seconds < price.high for price, seconds in prices]) < 0.95

    timings = measured_on({}, kernels, noise=0.01).timings
    many, few = (store.Calibration(CHIP, [], {key: timings[key] for key in some}) for some in (kernels, kernels[:2]))

    def width(calibration, rows):
        price = calibration.cost_model(CHIP).price(work_of(linear(rows, 2560, 4096)))
        assert price.source == "corrected"
        return price.high / price.low

    plain = _core.CostModel(CHIP).price(work_of(kernels[0]))
    assert width(many, 1000) < width(many, 200) < plain.high / plain.low
    assert width(many, 1000) < width(few, 1000) < plain.high / plain.low


@pytest.fixture
def folder(tmp_path):
    (tmp_path / store.KERNELS).write_text(store.text_of(measured_on(SLOW)))
    return tmp_path


def test_the_stored_constants_save_fitting_and_the_import_of_numpy(folder):
    source = f"from foothill._calibration import store; store.cost_model(None, {str(folder)!r}); import sys; "
    assert execute([sys.executable, "-c", source + "print('numpy' in sys.modules)"]).stdout.strip() == "False"


@pytest.mark.parametrize(
    "change",
    [
        lambda document: document.pop("fit"),
        lambda document: document["fit"].update(fingerprint="of another model"),
        lambda document: document["fit"]["constants"].update(matmul_efficiency=-1),
    ],
)
def test_constants_that_do_not_belong_are_fitted_again(folder, change):
    before = store.load(folder).fit
    change(document := json.loads((folder / store.KERNELS).read_text()))
    (folder / store.KERNELS).write_text(json.dumps(document))
    assert store.load(folder).fit == before


def test_a_stored_shape_that_cannot_be_priced_is_told_of(folder, capsys):
    path = folder / store.KERNELS
    path.write_text(path.read_text().replace('"DT_BF16;DT_BF16"', '"DT_NEW;DT_NEW"', 1))
    store.cost_model(None, folder)
    assert "1 shape that this foothill cannot price" in capsys.readouterr().err


def test_a_model_of_other_sizes_is_slower_on_the_slow_machine(folder):
    plain, found = (
        estimate(ROOT / "examples/models/qwen3-32b", tp=2, calibration=each)["decode_seconds"]
        for each in (None, folder)
    )
    assert 1.2 < found / plain < 1.6


def test_calibrate_names_what_moved(foothill, tmp_path):
    sizes = [(rows, depth, depth) for rows in (1, 2, 4, 8) for depth in (8192, 12288, 16384)]
    seconds = times([linear(*each) for each in sizes], _core.CostModel(CHIP, {"matmul_bandwidth": 0.5}))
    path = profile(
        tmp_path, [matmul(rows, time * 1e6, *rest) for (rows, *rest), time in zip(sizes, seconds, strict=True)]
    )
    name, moved = next(iter(calibrate(path, out=tmp_path / "cal")["kernels"]["constants"].items()))
    assert (name, moved["fitted"]) == ("matmul_bandwidth", pytest.approx(0.5, rel=0.05))
    assert "matmul_bandwidth" in foothill("calibrate", path, "--out", "again").out
    assert compare(path, calibration=tmp_path / "cal")["summary"]["median_error"] < 1e-9


@pytest.mark.skipif(not SHARED.exists(), reason="needs the published measurements")
def test_half_of_each_published_benchmark_predicts_the_other_half(tmp_path):
    for path in (SHARED / "data/kernels/ascend_910b_microbench").glob("*.csv"):
        header, *lines = path.read_bytes().splitlines(keepends=True)
        for half, name in enumerate(("kept", "left out")):
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / path.name).write_bytes(b"".join([header, *lines[half::2]]))
    calibrate(tmp_path / "kept", out=tmp_path / "cal", device="910B2")
    families = compare(tmp_path / "left out", calibration=tmp_path / "cal")["summary"]["families"]
    assert len(families) == 5 and all(each["median_error"] < 0.05 for each in families.values()), families
