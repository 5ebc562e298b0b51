"""Declaring and calling kernels, and what their bodies mean."""

import dataclasses
import functools
import re

import pytest
import torch

import pypto
import torch_npu
from pypto import DT_FP16, DT_FP32, DT_INT32, DYNAMIC, STATIC, Tensor
from pypto.error import KernelWarning, PyptoError
from tile_support import launch

X = torch.arange(13 * 8.0).view(13, 8)
ROWS = Tensor([DYNAMIC, STATIC])
compilations = []


def tile():
    pypto.set_vec_tile_shapes(4, 16, 16)


def copier(annotation):
    @pypto.jit
    def copy(x: annotation, out: Tensor()):
        out[:] = x

    return copy


@pytest.mark.parametrize(
    ("annotation", "fits"),
    [
        (Tensor, True),
        (Tensor([13, 8], DT_FP32), True),
        (Tensor((13,), DT_FP32), False),
        (Tensor([DYNAMIC]), True),
        (Tensor([pypto.DYN, 9]), False),
        (Tensor([13, ...]), True),
        (Tensor([STATIC, STATIC, STATIC]), False),
        (pypto.tensor([], DT_FP16), False),
        (Tensor[...], True),
        (Tensor[DT_FP32, [...], "x", pypto.TileOpFormat.TILEOP_ND], True),
        (Tensor[[13, 8], {"dtype": DT_INT32}], False),
        (Tensor([pypto.frontend.dynamic("B"), 8]), True),
        (Tensor(format=pypto.TileOpFormat.TILEOP_NZ), False),
    ],
    ids=str,
)
def test_annotations_accept_only_what_fits(annotation, fits):
    if fits:
        assert torch.equal(launch(copier(annotation), X, X * 0), X)
    else:
        with pytest.raises(PyptoError, match="`x` is annotated"):
            launch(copier(annotation), X, X * 0)


def test_text_annotations_and_named_axes():
    batch = pypto.frontend.dynamic("B")

    @pypto.jit
    def count(x: "Tensor([batch, 8])", out: "Tensor([2], DT_INT32)"):
        out[0], out[1] = batch, x.shape[1]

    assert launch(count, X, torch.zeros(2).int()).tolist() == [13, 8]


def test_bad_signatures_and_calls():
    def misordered(n, x: Tensor()):
        pass

    with pytest.raises(ValueError, match="tensors come first"):
        pypto.jit(misordered)

    @pypto.jit(runtime_options={"run_mode": pypto.RunMode.NPU})
    def kernel(x: Tensor(), n=1):
        pass

    for arguments, message in [
        ((), "takes 1 tensors by position"),
        ((pypto.from_torch(X),), "must be a plain torch tensor"),
        ((X.npu(), X), "`n` is given a torch tensor"),
        ((X.npu(), 1, 2), "too many"),
        ((X,), "run_mode is NPU, but the tensors are on the CPU"),
    ]:
        with pytest.raises(PyptoError, match=message):
            kernel(*arguments)


@dataclasses.dataclass
class Scale:
    factor: float


def test_what_compiles_again_and_what_does_not():
    def make(offset):
        @pypto.jit
        def kernel(x: ROWS, out: ROWS, scale=None):
            compilations.append(x.shape[1])
            tile()
            for row in pypto.loop(x.shape[0]):
                out[row] = x[row] * (scale.factor if scale else 1) + offset

        return kernel

    def compiles(kernel, x, expected, **constants):
        compilations.clear()
        torch.testing.assert_close(launch(kernel, x, x * 0, **constants), expected)
        return bool(compilations)

    kernel = make(1)
    assert compiles(kernel, X, X + 1)
    assert not compiles(kernel, X[:5], X[:5] + 1)
    assert compiles(kernel, X.repeat(1, 2), X.repeat(1, 2) + 1)
    assert compiles(kernel, X.half(), X.half() + 1)
    assert compiles(kernel, X, X * 2 + 1, scale=Scale(2))
    assert not compiles(kernel, X, X * 2 + 1, scale=Scale(2))
    assert not compiles(make(1), X, X + 1)
    assert compiles(make(2), X, X + 2)


def test_loops_carry_tensors_and_counters_and_swap_them_at_once():
    @pypto.jit
    def kernel(x: ROWS, out: Tensor()):
        tile()
        a, b = pypto.zeros(1, 8), pypto.ones(1, 8)
        count, last, first = 0, -1, True
        for row in pypto.loop(x.shape[0] - 1, -1, -2):
            a, b = b, a + x[row : row + 1]
            if row % 4 == 0 and not first:
                count += row
            last, first = count, False
        out[:] = pypto.concat([a, b + last])

    a, b = torch.zeros(1, 8), torch.ones(1, 8)
    for row in range(12, -1, -2):
        a, b = b, a + X[row]
    assert torch.equal(launch(kernel, X, torch.zeros(2, 8)), torch.cat([a, b + 12]))


class Total:
    def __init__(self):
        self.value, self.count = pypto.zeros(1, 8), 0

    def add(self, row):
        self.value, self.count = self.value + row, self.count + 1


def test_loops_and_branches_carry_what_is_inside_containers():
    @pypto.jit
    def kernel(x: ROWS, out: Tensor()):
        tile()
        first = state = [pypto.ones(1, 8), (0, "constant")]
        sides, total = {"even": pypto.zeros(1, 8), "odd": pypto.zeros(1, 8)}, Total()
        for index, count in pypto.loop_unroll(x.shape[0], unroll_list=[4]):
            row = x[index : index + count].sum(0, True)
            state = [state[0] + row, (state[1][0] + count, "constant")]
            if index % 8 == 0:
                sides["even"] += row
            else:
                sides["odd"] += row
                total.add(row)
        out[:] = pypto.concat([first[0], state[0] / state[1][0], *sides.values(), total.value / total.count])

    even, odd = X[:4].sum(0) + X[8:12].sum(0), X[4:8].sum(0) + X[12]
    expected = torch.stack([torch.ones(8), (X.sum(0) + 1) / 13, even, odd, odd / 2])
    assert torch.equal(launch(kernel, X, torch.zeros(5, 8)), expected)


def test_unrolling_takes_whole_groups_and_knows_its_ends():
    @pypto.jit
    def kernel(x: ROWS, out: Tensor()):
        for first, count in pypto.loop_unroll(x.shape[0], unroll_list=[4, 8, 4]):
            out[first] = count + 100 * pypto.is_loop_begin(first) + 1000 * pypto.is_loop_end(first)

    assert launch(kernel, X, torch.zeros(13).int()).tolist() == [108, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 1001]
    assert launch(kernel, X[:5], torch.zeros(5).int()).tolist() == [104, 0, 0, 0, 1001]


def test_a_name_may_be_reused_for_another_shape_in_nested_loops():
    @pypto.jit
    def kernel(x: ROWS, out: ROWS):
        tile()
        part = x[:2]
        for first, count in pypto.loop_unroll(x.shape[0], unroll_list=[4]):
            for column in pypto.loop(0, 8, 4):
                part = x[first : first + count, column : column + 4]
                if column > 0:
                    doubled = part * 2
                if column > 0:
                    out[first:, column:] = doubled

    assert torch.equal(launch(kernel, X, X), torch.cat([X[:, :4], X[:, 4:] * 2], 1))


def arithmetic(a, b):
    tests = [a < b, a >= b, a != b, not a, 0 < a < 5, a in (3, -7), a > 0 and b > 0, a > 0 or b > 0]
    return [a + b, 3 - a, a * b * 2, (a + 1) * b - a * b, min(a, b), max(a, 2), abs(a), b if a > 0 else 9, *tests]


def test_run_time_integers_behave_as_in_c():
    @pypto.jit
    def kernel(given: Tensor(), out: Tensor()):
        a, b = given[0], given[-1]
        for at, value in enumerate([a // b, a / b, a % b, *arithmetic(a, b)]):
            out[at] = value

    for a, b in [(3, 2), (-7, 2), (7, -2), (0, 5)]:
        quotient = int(a / b)
        found = launch(kernel, torch.tensor([a, b]), torch.zeros(19, dtype=torch.int64))
        assert found.tolist() == [quotient, quotient, a - quotient * b, *arithmetic(a, b)]


class Shift:
    def __call__(self, x, by):
        return x + by


def signed(x, index):
    if index < 2:
        return x * -1, 0
    if index == 5:
        return x * 0, 1
    return x, 2


def plain_python(x):
    def quadruple():
        nonlocal x
        x = x + x * 3

    quadruple()
    return x


def test_helpers_of_every_kind_are_inlined():
    @pypto.jit
    def kernel(x: ROWS, out: ROWS):
        tile()
        sizes = {name: size + 0 for name, size in zip("ab", [1, 2], strict=True)}

        def twice(value, *, by=sizes["b"]):
            return value * by

        for row in pypto.loop(x.shape[0]):
            value, kind = signed(x[row], row)
            steps = 0
            while True:
                steps += 1
                if steps < 2:
                    continue
                break
            out[row] = functools.partial(Shift(), by=kind)(twice(plain_python(value))) + (lambda n: n + steps)(1)

    index = torch.arange(13)[:, None]
    expected = torch.where(index < 2, -8 * X, torch.where(index == 5, 1, 8 * X + 2)) + 3
    assert torch.equal(launch(kernel, X, X * 0), expected)


def test_a_helper_that_rebinds_a_parameter_rebinds_the_callers_variable():
    def bump(value):
        value = value + 1

    @pypto.jit
    def kernel(x: Tensor(), out: Tensor()):
        tile()
        y = x * 2
        bump(y)
        out[:] = y

    assert torch.equal(launch(kernel, X, X * 0), X * 2 + 1)


def ragged_sums(x, starts, out):
    tile()
    for group in pypto.loop(out.shape[0]):
        low, high = starts[group], starts[group + 1]
        total = pypto.tensor([4, 4], DT_FP16, "total")  # a move replaces its type too
        for row in pypto.loop(low, high, 4):
            part = pypto.view(x, [4, 8], [row, 0], valid_shape=[(high - row).min(4), 8]).sum(0, True)
            if pypto.cond(pypto.is_loop_begin(row)):
                total[:] = part
            else:
                total[:] = total + part
            if pypto.cond(pypto.is_loop_end(row)):
                pypto.assemble(total, [group, 0], out)


def test_an_accumulator_over_ragged_groups_under_jit_and_traced():
    @pypto.jit
    def kernel(x: ROWS, starts: Tensor([DYNAMIC]), out: ROWS):
        ragged_sums(x, starts, out)

    starts = torch.tensor([0, 1, 10, 13], dtype=torch.int32)
    expected = torch.stack([part.sum(0) for part in X.split([1, 9, 3])])
    assert torch.equal(launch(kernel, X, starts, torch.zeros(3, 8)), expected)

    placeholders = pypto.tensor([-1, 8], DT_FP32), pypto.tensor([4], DT_INT32), pypto.tensor([3, 8], DT_FP32)
    with pypto.function("sums", *placeholders):
        ragged_sums(*placeholders)
    out = torch.zeros(3, 8)
    pypto.runtime._device_init()
    pypto.runtime._device_run_once_data_from_host(*map(pypto.from_torch, (X, starts, out)))
    pypto.runtime._device_fini()
    assert torch.equal(out, expected)


def test_each_traced_path_stores_only_once():
    out = torch.zeros(1, 8)
    x, total = pypto.from_torch(X), pypto.from_torch(out)
    with pypto.function("paths", x, total):
        tile()
        for row in pypto.loop(13):
            pypto.atomic_add(x[row : row + 1], [0, 0], total)
            for _ in pypto.loop(2):
                pypto.atomic_add(pypto.ones(1, 8), [0, 0], total)
            factor = (2 if pypto.cond(row < 3) else 1) * (10 if pypto.cond(row % 2 == 0) else 1)
            pypto.atomic_add(pypto.ones(1, 8) * factor, [0, 0], total)
    pypto.runtime._device_run_once_data_from_host(x, total)
    assert torch.equal(out[0], X.sum(0) + 26 + sum((1 + (row < 3)) * (1 if row % 2 else 10) for row in range(13)))


def test_a_view_is_a_value_and_an_inplace_reshape_is_an_alias():
    @pypto.jit
    def kernel(cache: Tensor([DYNAMIC, 2, 4]), out: Tensor()):
        tile()
        flat = pypto.reshape(cache, [cache.shape[0] * 2, 4], inplace=True)
        before = flat[0:2]
        flat[0:, :] = pypto.full([2, 4], -1.0, DT_FP32)
        out[:] = before

    cache, out = X.view(13, 2, 4).npu(), torch.zeros(2, 4).npu()
    kernel(cache, out)
    assert torch.equal(out.cpu().flatten(), X[0])
    assert torch.equal(cache.cpu().view(13, 8), torch.cat([-torch.ones(1, 8), X[1:]]))


@pytest.mark.parametrize("inplace", [False, True])
def test_scratch_may_become_the_output_before_it_is_complete(inplace):
    @pypto.jit
    def kernel(x: ROWS, out: Tensor([DYNAMIC, 2, 4])):
        tile()
        flat = pypto.tensor([13, 8], DT_FP32)
        for row in pypto.loop(0, x.shape[0], 4):
            flat[row:, :] = x[row : row + 4] * 2
            out[:] = pypto.reshape(flat, [13, 2, 4], inplace=inplace)

    assert torch.equal(launch(kernel, X, torch.zeros(13, 2, 4)).flatten(1), X * 2)
    assert ("move" in kernel.ir()) != inplace


def test_traced_scratch_from_outside_the_function_outlives_its_loop():
    out, scratch = torch.zeros(13 * 8), pypto.tensor([13, 8], DT_FP32)
    x, result = pypto.from_torch(X), pypto.tensor([13, 8], DT_FP32)
    with pypto.function("copy", x, result):
        for row in pypto.loop(13):
            scratch[row] = x[row if pypto.cond(row < 5) else 0]
        result[:] = scratch
    pypto.runtime._device_run_once_data_from_host(x, pypto.from_torch(out))
    assert torch.equal(out.view(13, 8), X[[0, 1, 2, 3, 4] + [0] * 8])


def test_valid_shapes_follow_views_reshapes_and_products():
    @pypto.jit
    def kernel(x: ROWS, out: Tensor()):
        tile()
        pypto.set_cube_tile_shapes([16, 16], [16, 16], [16, 16])
        tail = x[8:24]
        sizes = [
            *tail.valid_shape,
            *tail.reshape([16, 2, 4]).valid_shape,
            *pypto.matmul(tail, x[0:16], DT_FP32, b_trans=True).valid_shape,
        ]
        for at, size in enumerate(sizes):
            out[at] = size

    assert launch(kernel, X, torch.zeros(7).int()).tolist() == [5, 8, 5, 2, 4, 5, 13]


def test_iterations_that_store_to_one_place_keep_their_order_on_threads():
    @pypto.jit
    def kernel(x: ROWS, places: Tensor(), out: ROWS):
        pypto.set_vec_tile_shapes(4096)
        for row in pypto.loop(x.shape[0]):
            out[places[row]] = x[row] + 1

    x = torch.arange(64.0)[:, None].repeat(1, 4096)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert torch.equal(launch(kernel, x, torch.arange(64).flip(0), x * 0), x.flip(0) + 1)
        assert torch.equal(launch(kernel, x, torch.arange(64) % 4, x[:4] * 0), x[-4:] + 1)
    finally:
        torch.set_num_threads(threads)


def test_settings_end_with_their_loop_and_their_scope():
    seen = []

    @pypto.options(pass_options={"sg_set_scope": 3}, vec_tile_shapes=[1, 8])
    def helper():
        seen.append((pypto.get_vec_tile_shapes(), pypto.get_pass_options()["sg_set_scope"]))

    @pypto.jit(pass_options={"sg_set_scope": 2})
    def kernel(x: Tensor()):
        pypto.set_vec_tile_shapes(2, 8)
        for _ in pypto.loop(2):
            pypto.set_vec_tile_shapes(4, 8)
        helper()
        helper.__wrapped__()

    kernel(X.npu())
    assert seen == [([1, 8], 3), ([2, 8], 2)]
    assert (pypto.get_vec_tile_shapes(), pypto.get_pass_options()["sg_set_scope"]) == ([], -1)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"runtime_options": {"device_sched_mode": 4}}, r"F00002.*device_sched_mode.*\[0, 3\]"),
        ({"runtime_options": {"stitch_function_max_num": "8"}}, "F00001.*stitch_function_max_num.*int.*str"),
        ({"pass_options": {"vec_nbuffer_setting": {-1: 2, "DEFAULT": 2}}}, "cannot mix"),
        ({"pass_options": {"cube_l1_reuse_setting": {-1: (2, "up")}}}, "'left'"),
        ({"pass_options": {"ooo_sched_mode": "FAST"}}, "GAPMIN"),
        ({"host_options": {"compile_monitor_enable": 3}}, r"\[0, 2\]"),
        ({"codegen_options": {"soc_version": 910}}, "str.*int"),
        ({"verify_options": {"pass_verify_error_tol": 0.1}}, "list.*float"),
        ({"debug_options": {"runtime_debug_mode": -1}}, r"\[0, 4\]"),
    ],
)
def test_bad_options_fail_at_the_first_call(groups, message):
    kernel = pypto.jit(**groups)(copier(Tensor).__wrapped__)
    with pytest.raises(PyptoError, match=message):
        launch(kernel, X, X)


def test_a_bad_run_mode_fails_at_once_and_an_unknown_key_warns():
    copy = copier(Tensor).__wrapped__
    with pytest.raises(PyptoError, match="run_mode"):
        pypto.jit(runtime_options={"run_mode": 2})(copy)
    with pytest.warns(KernelWarning, match="did you mean 'device_sched_mode'"):
        assert torch.equal(launch(pypto.jit(runtime_options={"device_shed_mode": 1})(copy), X, X * 0), X)


def test_only_matmul_reads_the_nz_format(monkeypatch):
    @pypto.jit
    def kernel(a: Tensor(), b: Tensor(), out: Tensor(), multiply):
        tile()
        pypto.set_cube_tile_shapes([16, 16], [16, 16], [16, 16])
        out[:] = a @ b if multiply else a + b

    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    a, out = torch.eye(16).half().npu() * 2, torch.zeros(16, 16).half().npu()
    kernel(a, torch_npu.npu_format_cast(a, 29), out, True)
    assert torch.equal(out, a * 2)
    kernel(a, a, out, False)
    with pytest.raises(PyptoError, match="only matmul reads"):
        kernel(a, torch_npu.npu_format_cast(a, 29), out, False)


def test_the_ir_prints_with_its_lines_and_chains():
    @pypto.jit
    def kernel(x: ROWS, out: ROWS):
        tile()
        for row in pypto.loop(0, x.shape[0], 4):
            unused = x[0:4] * 3  # noqa: F841
            out[row:, :] = pypto.exp(x[row : row + 4]) + 1

    launch(kernel, X, X * 0)
    line = kernel.__wrapped__.__code__.co_firstlineno + 5
    assert re.search(rf"= exp %\d+  ; line {line}, tile \[4, 16\], chain of 2", kernel.ir())
    assert "independent" in kernel.ir()
    assert "mul" not in kernel.ir()


@pytest.mark.parametrize("change", ["total = total + x[row]", "count += 1", "part = x[row] * 2"])
def test_a_kernel_without_source_is_right_or_refused(change):
    names = {"pypto": pypto, "ROWS": ROWS, "tile": tile}
    exec(
        "def kernel(x: ROWS, out: ROWS):\n"
        "    tile()\n"
        "    total = part = x[0] * 0\n"
        "    count = 0\n"
        "    for row in pypto.loop(x.shape[0]):\n"
        f"        {change}\n"
        "        out[row] = total + part + count\n",
        names,
    )
    kernel, name = pypto.jit(names["kernel"]), change.split()[0]
    if name == "part":
        assert torch.equal(launch(kernel, X, X * 0), X * 2)
    else:
        with pytest.raises(PyptoError, match=f"cannot carry `{name}`"):
            launch(kernel, X, X * 0)
