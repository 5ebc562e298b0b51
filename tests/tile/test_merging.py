"""Subgraphs and their merging. Counts and times are those of the simulator in pypto 0.2.0, unless a test says so."""

import pytest
import torch

import pypto
from foothill import _device
from pypto import DT_BF16, DT_FP32, Tensor
from support import run_source
from tile_support import launch, marked

VECTOR, REUSE, CUBE = "vec_nbuffer_setting", "cube_l1_reuse_setting", "cube_nbuffer_setting"


def scheduled(function, shapes, options=(), dtype=torch.float32, **constants):
    kernel = pypto.jit(pass_options=dict(options))(function)
    launch(kernel, *(torch.ones(shape, dtype=dtype) for shape in shapes), **constants)
    return kernel.schedule(tasks=10_000)


def tasks(*arguments, **keywords):
    return scheduled(*arguments, **keywords)["tasks"]


def project(x: Tensor(), weight: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(4, 256)
    wide = pypto.cast(x, DT_FP32)  # first
    narrow = pypto.cast(wide - wide.sum(-1, keepdim=True), DT_BF16)
    pypto.set_cube_tile_shapes([128, 128], [64, 256], [256, 256])
    product = pypto.matmul(narrow, weight, DT_FP32)  # product
    pypto.set_vec_tile_shapes(32, 256)
    pypto.set_semantic_label("last")
    out[:] = pypto.cast(pypto.relu(product), DT_BF16)


def projected(options):
    return scheduled(project, [(512, 256), (256, 2048), (512, 2048)], options, torch.bfloat16)


@pytest.mark.parametrize(
    ("setting", "vector", "cube"),
    [({}, 64 + 64, 16), ({-1: 1}, 128 + 128, 8), ({-1: 1, 0: 8, 1: 2, 2: 4}, 16 + 32, 32)],
)
def test_vector_tasks_merge_and_then_cube_tasks_by_how_many_are_left(setting, vector, cube):
    cores = projected({VECTOR: setting})["cores"]
    assert [sum(core["tasks"] for core in cores if kind in core["name"]) for kind in ("AIV", "AIC")] == [vector, cube]


def test_a_label_names_a_group_and_a_key_that_names_none_is_listed():
    """The wheel has no labels."""
    labelled, numbered = (projected({VECTOR: {key: 4, 9: 2}}) for key in ("last", 2))
    assert labelled["tasks"] == numbered["tasks"] < projected({VECTOR: {-1: 1}})["tasks"]
    assert labelled["unused_keys"] == ["vec_nbuffer_setting[9]"]


def test_each_line_has_its_tasks_and_its_share_of_the_time():
    found = projected({VECTOR: {-1: 1}, REUSE: {-1: 1}})
    lines = {f"{line['file']}:{line['line']}": (line["tasks"], line["dependencies"]) for line in found["lines"]}
    assert [lines[marked(project, mark)] for mark in ("# first", "# product")] == [(128, 0), (32, 32 * 32)]
    busy = sum(task["seconds"] for task in found["first_tasks"])
    assert sum(line["busy_seconds"] for line in found["lines"]) == pytest.approx(busy)


def powers(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(1, 64)
    out[:] = pypto.exp(x)


@pytest.mark.parametrize(("setting", "count"), [({}, 200), ({-1: 4}, 200), ({-2: 0}, 50), ({-2: 1, -1: 8}, 25)])
def test_tasks_without_a_neighbour_merge_only_when_asked(setting, count):
    assert tasks(powers, [(200, 64)] * 2, {VECTOR: setting}) == count


def test_a_functions_number_chooses_one_loop_body():
    """The numbers are the wheel's, though it has no such keys."""

    def kernel(x: Tensor(), out: Tensor()):
        pypto.set_vec_tile_shapes(1, 64)
        for block in pypto.loop(3, unroll_list=[2]):  # 8 and 12
            out[block * 8 :, :] = pypto.exp(x[:8])
        for block in pypto.loop(3, 4):  # 16
            out[block * 8 :, :] = pypto.exp(x[:4])

    keys = ("func8_0", "func12_0", "func16_0", "func99_0")
    found = [scheduled(kernel, [(32, 64)] * 2, {CUBE: {"DEFAULT": 1}, VECTOR: {key: 2}}) for key in keys]
    assert [each["unused_keys"] for each in found] == [[], [], [], ["vec_nbuffer_setting['func99_0']"]]


def test_a_functions_key_leaves_the_other_bodies_alone():
    def kernel(a: Tensor(), out: Tensor()):
        pypto.set_cube_tile_shapes([16, 16], [16, 16], [16, 16])
        for _ in pypto.loop(1):
            out[0:, :] = a[:64] @ a[:16]
        for _ in pypto.loop(1):
            out[64:, :] = a[:128] @ a[:16]

    counts = [tasks(kernel, [(192, 16)] * 2, {CUBE: {key: 4}}) for key in ("func8_0", "func12_0", "DEFAULT")]
    assert counts == [1 + 8, 4 + 2, 1 + 2]


def product(a: Tensor(), b: Tensor(), out: Tensor(), tile=(128, 128), depth=256, split=False):
    pypto.set_cube_tile_shapes(tile, [64, depth], tile, split)
    out[:] = a @ b


@pytest.mark.parametrize(
    ("options", "tile", "count"),
    [
        ({}, (128, 128), 64),
        ({REUSE: {-1: 3}}, (128, 128), 22),
        ({CUBE: {-1: 4}}, (128, 128), 16),
        ({CUBE: {-1: 4}, REUSE: {-1: 2}}, (128, 128), 8),
        ({}, (64, 256), 52),
        ({REUSE: {-1: 0}}, (64, 64), 256),
    ],
)
def test_a_product_has_a_task_for_each_l0_block_until_they_share_l1(options, tile, count):
    assert tasks(product, [(1024, 64), (64, 1024), (1024, 1024)], options, tile=tile) == count


def test_a_split_product_is_added_up_by_vector_tasks():
    assert tasks(product, [(256, 1024), (1024, 256), (256, 256)], split=True) == 16 + 4


def softmax(x: Tensor(), out: Tensor(), tile):
    pypto.set_vec_tile_shapes(*tile)
    out[:] = pypto.softmax(x, -1)


def retiled(x: Tensor(), out: Tensor(), tiles, scope=-1):
    pypto.set_pass_options(sg_set_scope=scope)
    pypto.set_vec_tile_shapes(*tiles[0])
    y = pypto.exp(x)
    pypto.set_vec_tile_shapes(*tiles[1])
    out[:] = pypto.sqrt(y)


@pytest.mark.parametrize(
    ("function", "shape", "constants", "count"),
    [
        (softmax, (64, 4096), {"tile": (8, 64)}, 8),
        (softmax, (64, 4096), {"tile": (32, 256)}, 2 + 2 + 32),
        (retiled, (256, 256), {"tiles": [(8, 256), (16, 256)]}, 16),
        (retiled, (256, 256), {"tiles": [(8, 256), (32, 64)]}, 32 + 32),
        (retiled, (256, 256), {"tiles": [(8, 256), (32, 64)], "scope": 1}, 8),
    ],
)
def test_operators_share_a_task_where_their_tiles_nest_and_it_stays_small(function, shape, constants, count):
    assert tasks(function, [shape] * 2, **constants) == count


def test_a_tasks_cycles_are_near_the_vendors():
    clock = _device.machine.settings.chip.clock_hz
    narrow = scheduled(softmax, [(256, 128)] * 2, tile=(8, 64))
    deep = scheduled(product, [(256, 512), (512, 256), (256, 256)], dtype=torch.bfloat16, tile=(64, 64), depth=128)
    cycles = [each["first_tasks"][0]["seconds"] * clock for each in (narrow, deep)]
    assert cycles == pytest.approx([4270, 13553], rel=0.1)


ADVISED = """
import pypto, torch

@pypto.jit(OPTIONS)
def halve(x: pypto.Tensor(), out: pypto.Tensor()):
    pypto.set_vec_tile_shapes(1, 64)
    out[:] = x * 0.5

x = torch.ones(4096, 64, device="npu")
for _ in range(3):
    halve(x, x.clone())
"""


def test_the_advised_option_gains_what_was_predicted(tmp_path):
    source = ADVISED.replace("OPTIONS", 'pass_options={"vec_nbuffer_setting": {-1: 1, 7: 2}}')
    done = run_source(tmp_path, source, "--html", tmp_path / "report.html")
    report = done.report
    (kernel,) = report["tile_kernels"]
    (advice,) = [each for each in report["advice"] if each["kind"] == "tile-option"]
    assert (kernel["limit"], advice["line"], advice["count"]) == ("dispatch", 3, 3)
    assert kernel["remedy"]["setting"] in advice["fix"] and "4,096 of them for" in advice["problem"]
    assert "vec_nbuffer_setting[7]" in done.stderr and "out[:] = x * 0.5" in (tmp_path / "report.html").read_text()

    edited = {}
    exec(compile(ADVISED.replace("OPTIONS", kernel["remedy"]["setting"]), "edited", "exec"), edited)
    after = edited["halve"].schedule()["predicted_seconds"]
    assert after == pytest.approx(kernel["remedy"]["predicted_seconds"]) and after < kernel["predicted_seconds"] / 4
    assert advice["predicted_gain_seconds"] == pytest.approx(3 * (kernel["predicted_seconds"] - after), rel=0.2)
