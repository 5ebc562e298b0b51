"""Operators that a program or a plugin defines."""

import itertools

import pytest
import torch
from torch.nn import functional

import foothill
import torch_npu
from foothill._ops import calls
from support import run_source

NUMBERS = itertools.count()


@pytest.fixture
def define():
    libraries = []

    def define(space, schema, function):
        name = f"own{next(NUMBERS)}"
        libraries.append(torch.library.Library(space, "FRAGMENT"))
        libraries[-1].define(name + schema)
        libraries[-1].impl(name, function, "CPU")
        return f"{space}::{name}", getattr(getattr(torch.ops, space), name)

    yield define
    for library in libraries:
        library._destroy()


def randn(*shape):
    return torch.randn(shape).bfloat16().npu()


def block(x, weight):
    hidden = functional.linear(x, weight).relu().view(2, 4, 32, 64)
    attended = functional.scaled_dot_product_attention(hidden, hidden, hidden)
    return functional.conv2d(attended, attended[:, :, :3, :3])


@pytest.mark.parametrize("space", ["npu", "atb", "_C_ascend", "declared"])
def test_without_a_formula_the_work_is_what_ran_inside(space, define, watch):
    name, op = define(space, "(Tensor x, Tensor weight) -> Tensor", block)
    if space == "declared":
        foothill.declare_operator(name)
    x, weight = randn(64, 128), randn(256, 128)
    watch.restart()
    expected = block(x, weight)
    flops = sum(watch.ops("cube_flops").values())
    watch.restart()
    result = op(x, weight)
    assert watch.ops("cube_flops") == {name: flops}
    assert watch.ops("error_seconds")[name] >= 0.4999e-12 * watch.ops("time")[name]
    assert watch.findings().shown == []
    assert calls.work_of(op.default, (x.to("meta"), weight.to("meta")), {}, result).cube_flops == flops
    torch.testing.assert_close(result.cpu(), expected.cpu(), rtol=0.05, atol=20)


def test_a_declaration_ends_the_fallback_and_names_hidden_writes(define, watch):
    name, op = define("declared", "(Tensor x, Tensor cache) -> Tensor", lambda x, cache: cache.copy_(x) + 1)
    x, cache = randn(8, 64), randn(8, 64)
    op(x, cache)
    assert [each["kind"] for each in watch.findings().portability] == ["cpu-fallback"]

    foothill.declare_operator(name, like="npu::npu_rms_norm", writes=["cache"])
    torch.npu.synchronize()
    watch.restart()
    with torch.npu.stream(torch.npu.Stream()):
        op(x, cache)
    torch_npu.npu_rms_norm(cache, x[0])
    assert [each.kind for each in watch.findings().shown] == ["read-after-write"]
    assert watch.ops("vector_ops")[name] == watch.ops("vector_ops")["npu::npu_rms_norm"]
    assert watch.ops("time")[name] < 2 * watch.ops("time")["npu::npu_rms_norm"]
    torch.npu.synchronize()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ffn", {}, "'ffn': name an operator of your own"),
        ("aten::mm", {}, "of your own"),
        ("mine::ffn", {"like": "npu::npu_nothing"}, "like='npu::npu_nothing'"),
        ("mine::ffn", {"writes": "cache"}, "writes must be a list"),
    ],
)
def test_a_bad_declaration_is_refused(name, options, message):
    with pytest.raises(foothill.InputError, match=message):
        foothill.declare_operator(name, **options)


def test_one_that_is_defined_again_has_its_new_arguments(tmp_path):
    source = """
        import torch, torch_npu
        x = torch.ones(4, device="npu")
        for names in ("x", "abcd"):
            library = torch.library.Library("mine", "DEF")
            library.define(f"f({', '.join('Tensor ' + name for name in names)}) -> Tensor")
            library.impl("f", lambda *tensors: sum(tensors), "CPU")
            with torch.npu.stream(torch.npu.Stream()):
                y = torch.ones(4, device="npu")
            torch.ops.mine.f(*[x] * (len(names) - 1), y)
            if names == "x":
                library._destroy()
        torch.ops.mine.f(x, x, x, torch.ones(4))
    """
    run = run_source(tmp_path, source)
    assert "argument d of mine::f" in run.stderr
    assert [race["count"] for race in run.report["races"]] == [2]
