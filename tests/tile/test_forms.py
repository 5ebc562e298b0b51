"""Less usual forms that the vendor's compiler takes, and its names besides the operators."""

import importlib
import os

import pytest
import torch

import pypto
from pypto import DT_BOOL, DT_FP16, DT_FP32, Tensor
from pypto.error import KernelWarning, PyptoError
from tile_support import launch

X = torch.arange(16 * 32.0).view(16, 32) - 100
TOP_DOUBLED = torch.cat([X[:8] * 2, X[8:]])
FORMS = []


def gives(expected):
    return lambda body: FORMS.append(pytest.param(body, expected, id=body.__name__))


@gives(X.clamp(min=0))
def a_bool_tensor_is_moved_into(x, out):
    flags = pypto.tensor([16, 32], DT_BOOL)
    if flags:
        flags.move(x > 0)
    out[:] = pypto.where(flags, +x, 0.0)


@gives(torch.ones(16, 32).tril(2).triu())
def methods_work_in_place(x, out):
    block = pypto.tensor([16, 32], DT_FP32)
    block.fill_(1.0).tril_(2)
    pypto.triu_(block[:])
    out[:] = block


@gives(X * 2)
def unwritten_scratch_is_moved_or_read_in_vain(x, out):
    total = pypto.tensor([16, 32], DT_FP32)
    total[:] = pypto.tensor([32, 16], DT_FP32).reshape([16, 32])
    pypto.tensor([16, 32], DT_FP32) + 1.0
    total[:] = x + x
    out[:] = total


@gives(X * 2)
def a_parameter_reshaped_in_place_is_moved_into_scratch(x, out):
    flat = pypto.tensor()
    flat[:] = pypto.reshape(out, [8, 64], inplace=True)
    flat[0:, :] = x.reshape([8, 64]) * 2


@gives(X * 2)
def an_earlier_body_wrote_what_is_updated(x, out):
    for row in pypto.loop(0, 16, 8):
        out[row:, :] = x[row : row + 8]
    for row in pypto.loop(0, 16, 8):
        out[row:, :] = out[row : row + 8] * 2


@gives(X)
def each_iteration_reshapes_and_casts_a_name(x, out):
    whole, moved = x.cast(DT_FP16).reshape([16, 1, 32]), x.cast(DT_FP16)
    for row, count in pypto.loop_unroll(16, unroll_list=[32, 6], idx="row"):
        whole = pypto.reshape(whole, [16, 32], inplace=True).cast(DT_FP32)
        moved.move(moved.cast(DT_FP32))
        out[row:, :] = (whole + moved)[row : row + count] / 2


@gives(torch.cat([X[:4] * 2, X[4:]]))
def the_sides_of_a_branch_disagree(x, out):
    for part in pypto.loop(2):
        rows, factor = 12, 1.0
        if part == 0:
            rows = 4
        block = x[part * 4 : part * 4 + rows]
        if part == 0:
            factor = 2.0
        out[part * 4 :, :] = block * factor


@gives(TOP_DOUBLED)
def each_side_moves_another_type_into_a_view(x, out):
    for row in pypto.loop(0, 16, 8):
        block = x[row : row + 8]
        if row == 0:
            block.move((block * 2).cast(DT_FP16))
        else:
            block.move(block.cast(DT_FP16))
        out[row:, :] = block.cast(DT_FP32)


@gives(TOP_DOUBLED)
def an_outer_loop_begins_where_the_inner_does(x, out):
    for half in pypto.loop(2):
        for row in pypto.loop(8):
            out[half * 8 + row] = x[half * 8 + row] * (1 + pypto.is_loop_begin(half))


@gives(X / 8)
def known_scalars_go_with_floats(x, out):
    count = pypto.min(x.shape[0], 4)
    out[:] = x * count**-0.5 * (1.0 / count)


@gives(X)
def a_scalar_with_only_a_name_guards_a_barrier(x, out):
    out[:] = x
    if pypto.SymbolicScalar("marker") + 1 > 0:
        for _ in pypto.loop(1, submit_before_loop=True):
            pass


@pypto.jit(pass_options={"pg_upper_bound": 1536}, runtime_options={"stitch_function_num_initial": 64})
def applies(x: Tensor(), out: Tensor(), body):
    pypto.set_options(vec_tile_shapes=[8, 32, 32])
    body(x, out)


@pytest.mark.parametrize(("body", "expected"), FORMS)
def test_a_form_is_right_and_draws_no_warning(body, expected):
    assert torch.equal(launch(applies, X, X * 0, body=body), expected)


def test_what_would_change_the_result_is_not_ignored_in_silence():
    def guarded(x, out):
        if pypto.SymbolicScalar("marker") == 0:
            out[:] = x

    with pytest.warns(KernelWarning, match="`marker`.*counts as 0"):
        assert torch.equal(launch(applies, X, X * 0, body=guarded), X)
    with pytest.warns(KernelWarning, match="did you mean 'unroll_list'"):
        pypto.loop(4, unroll=[2])
    with pytest.raises(PyptoError, match="`first` is read before any write"):
        launch(applies, X, X, body=lambda x, out: out.move(pypto.tensor([32, 32], DT_FP32, "first")[:16] + x))


def test_the_traced_form_gives_its_paths_and_carries_no_name(output):
    x, out = pypto.tensor([-1, 32], DT_FP32), pypto.tensor([16, 32], DT_FP32)
    with pypto.function("main", x, None, out) as paths:
        for _ in paths:
            pypto.set_vec_tile_shapes(8, 32)
            block = x[0:16] * (2 if pypto.cond(x.shape[0] > 16) else 3)
            for _ in pypto.loop(1):
                block = block + 1
            out.move(block)
    result = X * 0
    for given, factor in (X, 3), (X.repeat(2, 1), 2):
        pypto.cost_model._cost_model_run_once_data_from_host([pypto.from_torch(given)], [pypto.from_torch(result)])
        assert torch.equal(result, X * factor + 1)
    assert os.listdir(pypto.pypto_impl.LogTopFolder()) == ["CostModelSimulationOutput"]

    with pytest.warns(KernelWarning, match="cannot carry `row`"), pypto.function("counts", x, out):
        pypto.set_vec_tile_shapes(8, 32)
        row = 0
        for _ in pypto.loop(2):
            out[row:, :] = x[0:8]
            row += 8


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("symbolic_scalar", "SymbolicScalar", pypto.symbolic_scalar),
        ("tensor", "Tensor", pypto.tensor),
        ("config", "set_pass_options", pypto.set_pass_options),
        ("converter", "from_torch", pypto.from_torch),
        ("experimental.operation", "gather_in_ub", pypto.experimental.gather_in_ub),
        ("frontend.parser.error", "ParserError", pypto.error.ParserError),
    ],
)
def test_names_are_in_the_vendors_modules_too(module, name, expected):
    assert getattr(importlib.import_module(f"pypto.{module}"), name) is expected


def test_a_pass_has_the_default_switch_until_it_gets_its_own(monkeypatch):
    monkeypatch.setattr(pypto._switches, "_switches", {})
    key = pypto.PassConfigKey.KEY_DUMP_GRAPH
    pypto.set_pass_default_config(key, True)
    pypto.set_pass_config("strategy", "first", key, False)
    assert [pypto.get_pass_configs("strategy", name).dumpGraph for name in ("first", "second")] == [False, True]
    with pytest.raises(PyptoError, match="a bool"):
        pypto.set_pass_default_config(key, 1)
