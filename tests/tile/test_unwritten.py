"""Memory that nothing wrote, on its way through a kernel."""

import pytest
import torch

import pypto
from pypto import Tensor


@pypto.jit
def double(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    out[0:, 0:] = x + x


@pypto.jit
def masked(x: Tensor(), keep: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    out[:] = pypto.where(keep, x, 0.0)


@pypto.jit
def cut(x: Tensor(), length: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    out[:] = pypto.sum(pypto.view(x, [16, 64], [0, 0], valid_shape=[length[0], 64]), 0, keepdim=True)


@pypto.jit
def update(cache: Tensor(), rows: Tensor(), x: Tensor(), same: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    same[:] = pypto.scatter_update(cache, -2, rows, x)


@pypto.jit
def through(x: Tensor(), work: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    for _ in pypto.loop(1):
        work[0:, 0:] = x + x
    for _ in pypto.loop(1):
        out[:] = work + 1.0


@pypto.jit
def half_scratch(x: Tensor(), out: Tensor()):
    pypto.set_vec_tile_shapes(8, 64)
    scratch = pypto.tensor([16, 64], pypto.DT_FP32)
    scratch[0:, 0:] = x + x
    out[:] = scratch + 1.0


def empty(rows=16, written=0):
    tensor = torch.empty(rows, 64, device="npu")
    tensor[:written] = 1
    return tensor


def kinds(watch):
    return [each.kind for each in watch.findings().shown]


@pytest.mark.parametrize("rows", [8, 16], ids=["a tail is left", "padding is passed on"])
def test_only_the_undefined_rows_of_an_output_are_an_error(rows, watch):
    double(empty(rows, 8), out := empty())
    assert out[:8].cpu().eq(2).all() and not kinds(watch)
    out[8:9].cpu()
    assert kinds(watch) == ["unwritten-memory"]


def test_what_is_masked_cut_or_written_first_is_no_finding(watch):
    masked(empty(16, 8), (torch.arange(16)[:, None] < 8).repeat(1, 64).npu(), out := empty())
    assert out.cpu().sum() == 8 * 64
    cut(empty(16, 5), torch.tensor([5]).npu(), out := empty(1))
    assert out.cpu().eq(5).all()
    through(empty(16, 16), empty(), out := empty())
    assert out.cpu().eq(3).all()
    update(cache := empty(), torch.tensor([[2, 3]]).npu(), empty(2, 2), cache)
    assert cache[2:4].cpu().eq(1).all() and not kinds(watch)
    cache[4:5].cpu()
    assert kinds(watch) == ["unwritten-memory"]


def test_a_length_that_nothing_wrote_is_an_error_at_the_kernels_line(watch):
    cut(empty(16, 16), torch.empty(1, dtype=torch.int64, device="npu"), empty(1))
    (found,) = watch.findings().shown
    assert found.kind == "unwritten-memory" and "length[0]" in found.at.about["source"]


def test_unwritten_scratch_is_a_warning_until_it_reaches_the_host(watch):
    with pytest.warns(pypto.error.KernelWarning, match="undefined data"):
        half_scratch(empty(8, 8), out := empty())
    assert out[:8].cpu().eq(3).all() and kinds(watch) == ["tile-undefined-data"]
    out.cpu()
    (found,) = watch.findings().shown
    assert (found.kind, found.places[0].about["source"]) == ("unwritten-memory", "out[:] = scratch + 1.0")
