"""The language's values, against PyTorch on the CPU and against Triton's own interpreter."""

import math
import sys

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError
from triton.language.extra.cann import libdevice

from foothill._triton.language.table import meaning_of
from kernel_text import kernel_of
from support import execute, write

FLOATS = [torch.float32, torch.float16, torch.bfloat16]
INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8]
ROWS, COLUMNS = 5, 18


def sample(dtype, seed=0):
    generator = torch.Generator().manual_seed(seed)
    if dtype.is_floating_point:
        return (torch.rand(ROWS, COLUMNS, generator=generator) * 1.8 - 0.9).to(dtype)
    values = torch.randint(-100, 100, (ROWS, COLUMNS), generator=generator)
    return values > 0 if dtype is torch.bool else values.where(values != 0, 7).to(dtype)


def computed(expression, like, a, b=None, **names):
    """`a` and `b` are blocks in the expression, and the result has the shape and type of `like`."""
    body = f"""
        row, column = tl.arange(0, {ROWS})[:, None], tl.arange(0, {COLUMNS})[None, :]
        a, b = tl.load(x + row * {COLUMNS} + column), tl.load(y + row * {COLUMNS} + column)
        result = {expression}
        tl.static_assert(result.shape == {tuple(like.shape)})
        tl.store(out + tl.arange(0, {like.numel()}), tl.reshape(result, [{like.numel()}]))
    """
    out = torch.zeros_like(like, device="npu", memory_format=torch.contiguous_format)
    kernel_of("x, y, out", body, **names)[(1,)](a.npu(), (a if b is None else b).npu(), out)
    return out.cpu()


def check(expression, reference, dtype, **names):
    a, b = sample(dtype), sample(dtype, 1)
    expected = reference(*(each.float() if dtype.is_floating_point else each for each in (a, b)))
    expected = expected.to(dtype) if expected.is_floating_point() and dtype.is_floating_point else expected
    tolerance = (
        {"atol": 4 * torch.finfo(expected.dtype).eps, "rtol": 4 * torch.finfo(expected.dtype).eps}
        if expected.is_floating_point()
        else {}
    )
    torch.testing.assert_close(computed(expression, expected, a, b, **names), expected, equal_nan=True, **tolerance)


OF_ANY = {
    "a + b": torch.add,
    "a - b": torch.sub,
    "a * b": torch.mul,
    "a % b": torch.fmod,
    "-a": lambda a, b: -a,
    "a < b": torch.lt,
    "a >= b": torch.ge,
    "a != b": torch.ne,
    "tl.abs(a)": lambda a, b: a.abs(),
    "tl.maximum(a, b)": torch.maximum,
    "min(a, b)": torch.minimum,
    "tl.where(a > b, a, 3)": lambda a, b: a.where(a > b, 3),
    "tl.max(a, 0)": lambda a, b: a.amax(0),
    "a.min(1, keep_dims=True)": lambda a, b: a.amin(1, keepdim=True),
    "tl.max(a)": lambda a, b: a.max(),
    "tl.argmax(a, 1)": lambda a, b: a.argmax(1),
    "tl.min(a, 0, return_indices=True)[1]": lambda a, b: a.argmin(0),
    "tl.sum(a, 0)": lambda a, b: a.sum(0).to(a.dtype),
    "tl.sum(a, -1)": lambda a, b: a.sum(1).to(a.dtype),
    "tl.cumsum(a, 1)": lambda a, b: a.cumsum(1).to(a.dtype),
    "tl.cumsum(a, 0, reverse=True)": lambda a, b: a.flip(0).cumsum(0).flip(0).to(a.dtype),
    "tl.cumprod(a, 0)": lambda a, b: a.cumprod(0).to(a.dtype),
    "a.T": lambda a, b: a.T,
    "a.reshape(5, 3, 6).permute(2, 0, 1)": lambda a, b: a.view(5, 3, 6).permute(2, 0, 1),
    "tl.ravel(tl.trans(a))": lambda a, b: a.T.flatten(),
    "tl.flip(a, 1) + tl.flip(b, 0)": lambda a, b: a.flip(1) + b.flip(0),
    "tl.join(a, b)": lambda a, b: torch.stack([a, b], -1),
    "tl.interleave(a, b)": lambda a, b: torch.stack([a, b], -1).flatten(1),
    "tl.split(a.reshape(5, 9, 2))[1]": lambda a, b: a[:, 1::2],
    "tl.cat(a.ravel(), b.ravel(), can_reorder=True)": lambda a, b: torch.cat([a, b]).flatten(),
    "tl.sort(a, descending=True)": lambda a, b: a.sort(descending=True).values,
    "tl.topk(a, 3)": lambda a, b: a.topk(3).values,
    "tl.gather(a, (row * column) % 5, 0)": lambda a, b: a.gather(0, torch.arange(5)[:, None] * torch.arange(18) % 5),
    "al.extract_slice(a, (1, tl.program_id(0) + 2), (2, 5), (2, 3))": lambda a, b: a[1:4:2, 2:15:3],
    "tl.insert_slice(a, tl.extract_slice(b, (0, 0), (5, 9), (1, 1)), (0, 1), (5, 9), (1, 2))": lambda a, b: (
        a.slice_scatter(b[:, :9], 1, 1, None, 2)
    ),
    "tl.get_element(a, (3, 4))": lambda a, b: a[3, 4],
    "tl.broadcast_to(tl.expand_dims(a, 0), (2, 5, 18))": lambda a, b: a.expand(2, 5, 18),
}


@pytest.mark.filterwarnings("ignore:Triton-Ascend 3.2.0 gathers")
@pytest.mark.parametrize("expression", OF_ANY)
def test_operators_of_every_type(expression):
    for dtype in FLOATS + INTEGERS:
        check(expression, OF_ANY[expression], dtype)


OF_INTEGERS = {
    "a // b": lambda a, b: a.div(b, rounding_mode="trunc"),
    "a / b": torch.div,
    "(a & b) | (a ^ 5)": lambda a, b: (a & b) | (a ^ 5),
    "~a": lambda a, b: ~a,
    "(a << 3) >> 2": lambda a, b: (a << 3) >> 2,
    "a and (b - b)": lambda a, b: a.logical_and(b - b),
    "tl.xor_sum(a.reshape(45, 2), 1)": lambda a, b: a.view(45, 2)[:, 0] ^ a.view(45, 2)[:, 1],
    "tl.histogram(a.ravel(), 50)": lambda a, b: a[(a >= 0) & (a < 50)].long().bincount(minlength=50),
    "libdevice.pow(a.to(tl.int64), row + 5)": lambda a, b: a.long() ** torch.arange(5, 10)[:, None],
    "tl.dot(a.to(tl.int8), b.to(tl.int8).T)": lambda a, b: a.char().long() @ b.char().long().T,
    "tl.dot(a.to(tl.int8).T, b.to(tl.int8))": lambda a, b: a.char().long().T @ b.char().long(),
    "a < 1000": lambda a, b: a.long() < 1000,
}


@pytest.mark.parametrize("expression", OF_INTEGERS)
def test_integers(expression):
    for dtype in INTEGERS:
        check(expression, OF_INTEGERS[expression], dtype)


ALIKE = "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt erf erfinv lgamma "
ALIKE += "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
OF_FLOATS = {
    **{f"libdevice.{name}(a)": lambda a, b, name=name: getattr(torch, name)(a) for name in ALIKE.split()},
    **{
        f"libdevice.{name}(a * 8)": lambda a, b, name=name: getattr(torch, name)(a * 8)
        for name in ("floor", "ceil", "trunc", "relu", "signbit")
    },
    **{f"libdevice.{name}(a, b)": getattr(torch, name) for name in ("atan2", "hypot", "copysign", "fmod", "pow")},
    "libdevice.rint(a * 8)": lambda a, b: (a * 8).round(),
    "libdevice.cyl_bessel_i0(a)": lambda a, b: a.i0(),
    "libdevice.gamma(tl.abs(a))": lambda a, b: a.abs().lgamma().exp(),
    "libdevice.ldexp(a, row)": lambda a, b: a * 2 ** torch.arange(5)[:, None],
    "libdevice.isnan(tl.log(a))": lambda a, b: a < 0,
    "tl.math.isinf(a / 0.0)": lambda a, b: a != 0,
    "tl.sigmoid(a)": lambda a, b: a.sigmoid(),
    "tl.softmax(a)": lambda a, b: a.softmax(0),
    "tl.clamp(a, -0.5, b)": lambda a, b: a.clamp_min(-0.5).minimum(b),
    "tl.fma(a, b, a)": lambda a, b: a * b + a,
    "tl.maximum(tl.sqrt(a), b)": lambda a, b: a.sqrt().fmax(b),
    "tl.minimum(tl.sqrt(a), b, propagate_nan=tl.PropagateNan.ALL)": lambda a, b: a.sqrt().minimum(b),
    "tl.dot(a, b.T)": lambda a, b: a @ b.T,
    "tl.dot(a.T, b, tl.full((18, 18), 1, tl.float32))": lambda a, b: a.T @ b + 1,
    "tl.dot(a.reshape(5, 3, 6), b.reshape(5, 6, 3))": lambda a, b: a.view(5, 3, 6) @ b.view(5, 6, 3),
    "tl.dot(tl.max(a, 1)[:, None], tl.max(b, 0)[None, :])": lambda a, b: a.amax(1)[:, None] * b.amax(0),
}


@pytest.mark.parametrize("expression", OF_FLOATS)
def test_floats(expression):
    for dtype in FLOATS:
        check(expression, OF_FLOATS[expression], dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_step_rounds_as_pytorch_does(dtype):
    a, b = sample(dtype), sample(dtype, 1)
    assert torch.equal(computed("a * b + a", a, a, b), a * b + a)
    a[0, :3] = torch.tensor([0, math.inf, 1])
    assert torch.equal(computed("libdevice.nextafter(a, b)", a, a, b), a.nextafter(b))


@pytest.mark.parametrize("source", [*FLOATS, *INTEGERS, torch.bool], ids=str)
def test_casts(source):
    a = (sample(source) * 100).to(source).abs() if source is not torch.bool else sample(source)
    for dtype in [*FLOATS, *INTEGERS, torch.bool]:
        assert torch.equal(computed("a.to(out.dtype.element_ty)", a.to(dtype), a), a.to(dtype)), dtype


def test_other_casts():
    a, whole = sample(torch.float32), sample(torch.int32) * 3
    assert torch.equal(computed("a.to(tl.int32, bitcast=True)", whole, a), a.view(torch.int32))
    assert torch.equal(computed("tl.cast(a, tl.int8, overflow_mode='saturate')", whole, whole), whole.clamp(-128, 127))
    towards_zero = (a.view(torch.int32) & -65536).view(torch.float32)
    assert torch.equal(computed("a.to(tl.bfloat16, fp_downcast_rounding='rtz')", a, a), towards_zero)
    assert torch.equal(computed("a.to(tl.uint32) // 7", whole.long(), whole), whole.long() % 2**32 // 7)
    assert torch.equal(computed("a.to(tl.uint64) >> 60", whole.long(), whole), (whole < 0) * 15)


def test_hf32_rounds_the_operands():
    a, ones = torch.full((ROWS, COLUMNS), 1 + 2**-13), torch.ones(ROWS, ROWS)
    assert torch.equal(computed("tl.dot(a, b.T, input_precision='hf32') + 1", ones, a), ones * (COLUMNS + 1))
    assert (computed("tl.dot(a, b.T)", ones, a) > COLUMNS).all()


def test_masks_from_memory():
    a, b = sample(torch.bool), sample(torch.bool, 1)
    for expression, expected in {
        "a & ~b": a & ~b,
        "a + b": a | b,
        "not a": ~a,
        "a or b": a | b,
        "tl.max(a, 0)": a.any(0),
        "tl.sum(a, 1)": a.sum(1),
    }.items():
        assert torch.equal(computed(expression, expected, a, b), expected), expression


@triton.jit
def _affine(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def _larger_size(a, b):
    if tl.abs(a) > tl.abs(b):
        return a
    return b


def test_combiners_of_the_kernels_own():
    def recurrence(a, b):
        states = [b[:, 0]]
        for step in range(1, COLUMNS):
            states.append(states[-1] * a[:, step] + b[:, step])
        return torch.stack(states, 1)

    check("tl.associative_scan((a, b), 1, affine)[1]", recurrence, torch.float32, affine=_affine)
    check(
        "tl.reduce(a, 0, larger)",
        lambda a, b: a.gather(0, a.abs().argmax(0)[None])[0],
        torch.float32,
        larger=_larger_size,
    )


CONTROL = """
    import sys, torch, triton, triton.language as tl

    @triton.jit
    def collatz(n):
        steps = 0
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    @triton.jit
    def kernel(out, noise, n, seed, N: tl.constexpr):
        p = tl.program_id(0) + tl.num_programs(0) * tl.program_id(1)
        if p == 4:
            return
        low, high = 0, 1
        pointers = out + p * 4 * N + tl.arange(0, N)
        total = tl.zeros((N,), tl.int32)
        for i in range(n, p, -2):
            low, high = high, low + high
            for j in tl.static_range(3):
                if i % 3 == j:
                    total += tl.arange(0, N) * j + low
                elif i > 7:
                    total -= 1
        row, column = tl.swizzle2d(p // 3, p % 3, 2, 3, 2)
        for k in range(2):
            tl.store(pointers, total * k + collatz(p + 5) + row * 10 + column)
            pointers += N
        tl.store(pointers, tl.randint(seed, p * N + tl.arange(0, N)))
        tl.store(noise + p * N + tl.arange(0, N), tl.rand(seed, tl.arange(0, N)) + tl.randn(seed + p, tl.arange(0, N)))

    out, noise = torch.zeros(6, 4, 8, dtype=torch.int32, device=sys.argv[1]), torch.zeros(6, 8, device=sys.argv[1])
    kernel[(3, 2)](out, noise, 11, 1234, 8)
    torch.save((out.cpu(), noise.cpu()), sys.argv[1])
"""


def test_control_flow_and_random_numbers_are_those_of_tritons_interpreter(tmp_path):
    program = write(tmp_path / "program.py", CONTROL)
    for device, changes in {"cpu": {"TRITON_INTERPRET": "1"}, "npu": {"FOOTHILL": "1"}}.items():
        done = execute([sys.executable, program, device], cwd=tmp_path, **changes)
        assert done.returncode == 0, done.stderr
    torch.testing.assert_close(torch.load(tmp_path / "npu"), torch.load(tmp_path / "cpu"))


@pytest.mark.parametrize(
    ("name", "combine"),
    [
        ("add", torch.add),
        ("max", torch.maximum),
        ("min", torch.minimum),
        ("xor", torch.bitwise_xor),
        ("xchg", lambda old, new: new),
    ],
)
def test_atomics_take_effect_in_turn(name, combine):
    body = f"""
        at = tl.arange(0, {COLUMNS})
        first = tl.program_id(0) * {COLUMNS}
        tl.store(seen + first + at, tl.atomic_{name}(out + at // 2, tl.load(x + first + at), at < 15), at < 15)
    """
    for dtype in INTEGERS if name == "xor" else FLOATS + INTEGERS:
        x = sample(dtype)
        out, seen = torch.ones(9, dtype=dtype), torch.zeros_like(x)
        there = out.npu(), seen.npu()
        kernel_of("x, out, seen", body)[(ROWS,)](x.npu(), *there)
        for row in range(ROWS):
            for at in range(15):
                seen[row, at], out[at // 2] = out[at // 2], combine(out[at // 2], x[row, at])
        assert torch.equal(there[0].cpu(), out) and torch.equal(there[1].cpu(), seen), dtype


def test_block_pointers_and_descriptors_pad_and_clip():
    body = """
        block = tl.make_block_ptr(x, (18, 5), (1, 18), (-2, 0), (8, 8), (0, 1))
        target = tl.make_tensor_descriptor(out, [24, 7], [7, 1], [8, 8])
        for start in range(0, 24, 8):
            target.store([start, 0], tl.load(block, boundary_check=(0, 1), padding_option="nan"))
            block = block.advance((8, 0))
    """
    x, out = sample(torch.float16), torch.zeros(24, 7, dtype=torch.float16, device="npu")
    kernel_of("x, out", body)[(1,)](x.npu(), out)
    torch.testing.assert_close(out.cpu(), torch.nn.functional.pad(x.T, (0, 2, 2, 4), value=math.nan), equal_nan=True)


def test_pointers_made_from_integers_find_their_tensors():
    body = """
        source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
        tl.store(out + tl.program_id(0) * 4 + tl.arange(0, 4), tl.load(source + tl.arange(0, 4)))
    """
    parts, out = [torch.randn(4).npu() for _ in range(3)], torch.zeros(3, 4, device="npu")
    kernel_of("table, out", body)[(3,)](torch.tensor([part.data_ptr() for part in parts]).npu(), out)
    assert torch.equal(out, torch.stack(parts))


def test_a_load_keeps_its_value_when_memory_changes():
    body = """
        at = tl.arange(0, 8)
        first, second = tl.load(x + at), tl.load(y + at)
        tl.store(y + at, first)
        tl.store(y + 8 + at, first * 10 + second)
    """
    both = torch.arange(16.0).npu()
    kernel_of("x, y", body)[(1,)](both[1:], both)
    assert both.tolist() == [*range(1, 9), *(11 * at + 10 for at in range(8))]


def test_arguments_of_every_kind():
    body = """
        tl.store(out, pair[0] + tl.load(pair[1]) + (0 if absent is None else 9))
        tl.store(out + 1, large // 2**40 + flag + ratio)
        tl.store(out + 2, FUNCTION(tl.full((), -3, DTYPE), tl.full((), 2, DTYPE)) + tl.load(bits))
    """
    kernel = kernel_of(
        "out, pair, absent, large, flag, ratio, bits, FUNCTION: tl.constexpr, DTYPE: tl.constexpr = tl.float16", body
    )
    out, one = torch.zeros(3, device="npu"), torch.ones(1, device="npu")
    bits = triton.reinterpret(torch.tensor([0x40000000], dtype=torch.int32).npu(), tl.float32)
    kernel[(1,)](out, (5, one), None, 3 * 2**40, True, ratio=0.5, bits=bits, FUNCTION=_larger_size)
    assert out.tolist() == [6, 4.5, -1]


def test_dead_branches_may_name_anything():
    kernel = kernel_of("out, CUDA: tl.constexpr", "if CUDA:\n    tl.extra.cuda.no_such_thing()\ntl.store(out, 1)")
    out = torch.zeros(1, device="npu")
    kernel[(1,)](out, False)
    assert out.item() == 1
    with pytest.raises(CompilationError, match="no_such_thing"):
        kernel[(1,)](out, True)


def test_the_vendors_hints_change_nothing():
    body = """
        with al.scope(core_mode="vector"):
            total = tl.zeros((4,), tl.int32)
            for i in al.parallel(0, 3, bind_sub_block=True):
                total += tl.multiple_of(i, 1)
                al.compile_hint(total, "hint")
        tl.store(out + tl.arange(0, 4), total)
    """
    out = torch.zeros(4, device="npu")
    kernel_of("out", body)[(1,)](out)
    assert out.tolist() == [3] * 4


def test_tuples_pass_through_loops():
    body = """
        pair = (tl.program_id(0), tl.zeros((2,), tl.int32))
        for i in range(4):
            pair[1] = pair[1] + i + pair[0]
        tl.store(out + tl.arange(0, 2), pair[1])
    """
    out = torch.zeros(2, device="npu")
    kernel_of("out", body)[(1,)](out)
    assert out.tolist() == [6, 6]


def test_printing(capfd):
    kernel_of("", "tl.device_print('at', tl.arange(0, 3) + tl.program_id(0), 0.5)")[(2,)]()
    assert capfd.readouterr().out == "program 0: at [0, 1, 2] 0.5\nprogram 1: at [1, 2, 3] 0.5\n"


def test_the_950_has_fp8(tmp_path):
    source = """
        import torch, torch_npu, triton, triton.language as tl

        @triton.jit
        def convert(x, out):
            at = tl.arange(0, 4096)
            tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))

        x = (torch.randn(4096) * 2.0 ** torch.randint(-18, 7, (4096,)))
        for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
            small, back = torch.empty(4096, dtype=dtype, device="npu"), torch.empty(4096, device="npu")
            convert[(1,)](x.npu(), small)
            convert[(1,)](small, back)
            assert torch.equal(small.cpu().view(torch.uint8), x.to(dtype).view(torch.uint8))
            assert torch.equal(back.cpu(), x.to(dtype).float())
    """
    done = execute([sys.executable, write(tmp_path / "program.py", source)], FOOTHILL_DEVICE="950")
    assert done.returncode == 0, done.stderr


def test_every_function_that_is_offered_has_a_meaning():
    offered = [value for name, value in vars(libdevice).items() if not name.startswith("_")]
    assert len(offered) > 60 and all(map(meaning_of, offered))
