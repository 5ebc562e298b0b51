"""What is wrong with a Triton kernel is a finding like any other, at the kernel's line."""

import re
import sys

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure, MLIRCompilationError

from kernel_text import kernel_of
from support import execute, run_source, write


def launch(body, programs=4, **options):
    kernel = kernel_of("x, out, n", "at, p = tl.arange(0, 16), tl.program_id(0)\n" + body, PLAIN=3)
    x, out = torch.ones(64, device="npu"), torch.zeros(64, device="npu")
    kernel[(programs,)](x, out, 64, **options)
    return out


def found(watch):
    return [(each.kind, each.at.key[1] - 2, each.detail) for each in watch.findings().shown]


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        (
            "tl.store(out + p * 20 + at, 1)",
            "triton-store-out-of-bounds",
            "program 3 stores 12 elements past the end of `out`, from offset 64",
        ),
        ("tl.atomic_add(out - 1 + p, 1)", "triton-store-out-of-bounds", "program 0 stores 1 element before the start"),
        (
            "tl.store((p + 8).to(tl.int64).to(out.dtype), 1)",
            "triton-store-out-of-bounds",
            "at address 0x8, where no tensor is",
        ),
        (
            "tl.store(out + p.to(tl.int64) * 2**61 + 99 + at.to(tl.int64) * 2**58, 1)",
            "triton-store-out-of-bounds",
            "program 0 stores 16",
        ),
        (
            "tl.store(out + p, tl.load(x + n + p))",
            "triton-load-out-of-bounds",
            "program 0 loads 1 element past the end of `x`",
        ),
        (
            "tl.store(out + p, tl.get_element(at, (p * 9,)))",
            "triton-load-out-of-bounds",
            "program 2 has an index outside the block",
        ),
        (
            "tl.store(out + p * 15 + at, p)",
            "triton-race",
            "program 1 stores to byte 60 of `out`, and program 0 stores to it",
        ),
        (
            "tl.store(out + p, tl.load(out + p + 1))",
            "triton-race",
            "program 1 stores to byte 4 of `out`, and program 0 loads it",
        ),
        ("tl.store(out, 0, p == 0); tl.atomic_add(out, 1)", "triton-race", "atomically updates it"),
        ("tl.store(out + at, 1, at % 4 == p)", "triton-whole-block", "writes back its whole block"),
        ("tl.store(out + p, tl.sum(tl.load(x + 56 + at, at * at < 64)))", "triton-whole-block", "reaches outside `x`"),
        ("tl.store(out + p, p > 0 and p > 1 and p > 2)", "triton-unverified", "chained boolean"),
        ("tl.store(out + p, not p)", "triton-unverified", "inverts its bits"),
        ("tl.store(out + p, p & 0xFFFFFFFF)", "triton-unverified", "wraps round"),
        ("tl.store(tl.where(p > 1, x, out) + p, 1)", "triton-unverified", "a pointer is chosen at run time"),
    ],
)
def test_kinds(body, kind, words, watch):
    launch(body)
    ((found_kind, line, detail),) = found(watch)
    assert (found_kind, line) == (kind, 1) and words in detail


@pytest.mark.parametrize(
    "body",
    [
        "tl.store(out + at, at)",
        "tl.store(out + p * 8 + at, p * 8 + at)",
        "tl.store(out + at * 4 + p, p)",
        "tl.atomic_add(out + at, 1.0)",
        "tl.store(out + p * 16 + at, tl.rand(n, at) + tl.randn(p, at.to(tl.int64)))",
        "tl.store(out + p * 16 + at, 1, at % 2 == 0)",
        "tl.store(out + p * 60 + at, 1, (p * 60 + at < n) & (at % 2 == 0))",
        "tl.store(out + p * 16 + at, tl.load(out + p * 16 + at) + tl.load(x + at))",
        "while tl.atomic_cas(x, 1.0, 0.0) == 0.0:\n    pass\ntl.store(out, tl.load(out) + 1)\ntl.atomic_xchg(x, 1.0)",
    ],
)
def test_what_is_safe_has_none(body, watch):
    assert launch(body).any()
    assert found(watch) == []


def test_races_are_found_among_threads_too(watch):
    body = (
        "at = tl.program_id(0) * 8000 + tl.arange(0, 8192)\ntl.store(out + at, at + tl.program_id(0) // 90 * DIFFERS)"
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        for differs in (0, 1):
            kernel_of("out, DIFFERS: tl.constexpr", body)[(179,)](torch.zeros(180 * 8000, device="npu"), differs)
            assert [detail[:10] for _, _, detail in found(watch)] == ["program 89"] * differs
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("tl.store(out, p.to(tl.float64))", "fp64"),
        ("tl.store(out, p.to(tl.float8e5))", "fp8 needs a 950"),
        ("tl.dot(tl.zeros((16, 16), tl.float32), tl.zeros((16, 16), tl.float32), allow_tf32=True)", "hf32"),
        ("tl.dot(at[:, None], at[None, :])", "not int32"),
        ("for i in range(n): break", "Break"),
        ("for i in range(n): return", "Cannot have `return`"),
        ("for i in range(n): p += at", r"p is int32 on one path and int32\[16\] on another"),
        ("if p > 0: p = 1.5", "must keep one type"),
        ("if at > 0: pass", "tl.where"),
        ("tl.arange(0, n)", "tl.constexpr"),
        ("tl.arange(0, 2**20 + 1)", "exceeds"),
        ("at + tl.arange(0, 8)", "cannot broadcast"),
        ("at[0]", "extract_slice"),
        ("tl.exp(at)", "Expected dtype"),
        ("tl.store(out, at)", "cannot be block type"),
        ("tl.store(out, PLAIN)", "Cannot access global variable PLAIN"),
        ("tl.store(out, missing)", "missing is not defined"),
        ("tl.make_block_ptr(x, (n,), (1,), (p.to(tl.int64),), (16,), (0,))", "32 bit"),
        ("tl.static_assert(at.shape[0] > 16, 'too short')", "too short"),
    ],
)
def test_refusals(body, words, watch):
    with pytest.raises(CompileTimeAssertionFailure if "static_assert" in body else CompilationError, match=words):
        launch(body)
    assert [each[:2] for each in found(watch)] == [("triton-refused", 1)]


@pytest.mark.parametrize(
    "call",
    [
        "al.sync_block_all('all', 0)",
        "libdevice.byte_perm(p, p, p)",
        "tl.inline_asm_elementwise('', '', [], tl.int32, True, 1)",
    ],
)
def test_what_foothill_lacks_is_named_as_its_own_limit(call, watch):
    with pytest.raises(NotImplementedError, match=f"foothill does not support .*{re.split('[.(]', call)[1]}"):
        launch(call)
    assert found(watch) == []


def test_a_kernel_that_cannot_end_says_so():
    with pytest.raises(RuntimeError, match="program 0 waits for a later program"):
        launch("tl.atomic_add(out, 1)\nwhile tl.atomic_add(out, 0) < 4:\n    pass")
    with pytest.raises(RuntimeError, match="never ends"):
        launch("for i in range(0, n, p):\n    tl.store(out, i)")


def test_assertions_hold_only_when_debugging():
    launch("assert p < 2, 'too far'")
    with pytest.raises(RuntimeError, match="fails in program 2: too far"):
        launch("assert p < 2, 'too far'", debug=True)


def test_bad_launches(watch, monkeypatch):
    kernel, out = kernel_of("out, n", "tl.store(out, n)"), torch.zeros(1, device="npu")
    for error, words, grid, arguments in [
        (ValueError, r"\(at 0\) cannot be accessed from Triton \(cpu tensor\?\)", (1,), (out.cpu(), 2)),
        (TypeError, "missing the argument 'n'", (1,), (out,)),
        (TypeError, "Unsupported type str for the argument `n`", (1,), (out, "2")),
        (ValueError, "1 to 3 axes", (1, 1, 1, 1), (out, 2)),
        (RuntimeError, "grid should be less than 65536", (256, 256), (out, 2)),
    ]:
        with pytest.raises(error, match=words):
            kernel[grid](*arguments)
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
    kernel[(256, 257)](out, 2)
    elsewhere = torch.zeros(1, device="npu:1")
    torch.npu.synchronize(1)
    watch.restart()
    kernel[(0,)](out, 3, no_such_option=True)
    kernel[(1,)](elsewhere, 3)
    assert out.item() == 2 and [kind for kind, _, _ in found(watch)] == ["triton-unverified", "triton-other-device"]


def test_what_is_made_from_unwritten_memory_is_unwritten(watch):
    kernel = kernel_of(
        "x, out",
        "at = tl.arange(0, 8)\nvalue = tl.load(x + at)\ntl.store(out + at, tl.where(at < 6, value + 1, 0), at < 7)",
    )
    x, out = torch.empty(8, device="npu"), torch.empty(8, device="npu")
    x[:4] = 1
    kernel[(1,)](x, out)
    assert out[:4].tolist() == [2] * 4 and out[6].item() == 0 and found(watch) == []
    for place in (4, 7):
        out[place].item()
        assert [each.kind for each in watch.findings().shown] == ["unwritten-memory"]


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        left, right = tl.load(x + at, at < n), tl.load(y + at, at < n)
        tl.store(out + at, left + right, at < n)


def test_an_overflow_names_what_is_live_and_what_fits(watch):
    x = torch.ones(10, device="npu")
    with pytest.raises(MLIRCompilationError, match="ub overflow, requires 1573376 bits while 1572864") as raised:
        add[(1,)](x, x, x, 10, 24577, multibuffer=False)
    line = add.fn.__code__.co_firstlineno + 4
    assert f"`left` (96.03 KiB, line {line}), `right` (96.03 KiB, line {line})" in str(raised.value)
    assert "BLOCK=24576 (16384 as a power of two)" in str(raised.value)
    watch.restart()
    add[(1,)](x, x, x, 10, 24576, multibuffer=False)
    add[(1,)](x, x, x, 10, 12288)
    assert found(watch) == []
    add[(1,)](x, x, x, 10, 16384)
    ((kind, _, detail),) = found(watch)
    assert kind == "triton-memory" and "requires 2097152 bits" in detail and "BLOCK=12288" in detail


# As the vendor's compiler reports them.
@pytest.mark.parametrize(
    ("expression", "dtype", "size"),
    [
        ("a", torch.bfloat16, 2),
        ("a + b", torch.float16, 4),
        ("a + b", torch.bfloat16, 12),
        ("a + b", torch.int64, 16),
        ("a * tl.sigmoid(a) * b", torch.float32, 12),
        ("a * 0.5 * (1 + tl.erf(a))", torch.float32, 16),
        ("tl.cumsum(a, 0)", torch.float32, 8),
        ("tl.load(x + 2 * at) * 2", torch.float32, 12),
        ("tl.load(x + n * at) * 2", torch.float16, 32),
    ],
)
def test_bytes_for_each_element(expression, dtype, size):
    kernel = kernel_of(
        "x, y, n", f"at = tl.arange(0, 2**17)\na, b = tl.load(x + at), tl.load(y + at)\ntl.store(x + at, {expression})"
    )
    with pytest.raises(MLIRCompilationError, match=f"requires {size * 2**20} bits"):
        kernel.warmup(dtype, dtype, 5, grid=(1,))


@pytest.mark.parametrize(
    ("side", "depth", "words"),
    [(176, 64, None), (192, 64, "cc overflow, requires 1179648"), (128, 2048, "cbuf overflow, requires 8388608")],
)
def test_the_cubes_buffers(side, depth, words):
    body = f"""
        r, k = tl.arange(0, {side}), tl.arange(0, {depth})
        total = tl.zeros(({side}, {side}), tl.float32)
        for start in range(0, n, {depth}):
            left = tl.load(x + r[:, None] * n + start + k[None, :])
            total += tl.dot(left, tl.load(x + (start + k)[:, None] * n + r[None, :]))
        tl.store(x + r[:, None] * n + r[None, :], total)
    """
    if words is None:
        assert "dot" in kernel_of("x, n", body).warmup(torch.float16, 4096, grid=(1,)).asm["foothill"]
        return
    with pytest.raises(MLIRCompilationError, match=words):
        kernel_of("x, n", body).warmup(torch.float16, 4096, grid=(1,))


FAULTY = """
    import triton, triton.language as tl
    from triton.language.extra.cann import extension
    import torch

    @triton.jit
    def fill(out, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), 1.0)

    out = torch.zeros(50_000, device="npu")
    fill[(1,)](out[-2:], 3)
    fill[(1,)](out, 50_000)
    print(out.sum().item())
"""


def test_one_run_lists_all_that_can_be_computed(tmp_path):
    run = run_source(tmp_path, FAULTY, "--keep-going")
    assert run.status == 3 and run.stdout.startswith("50000.0")
    listed = [(each["kind"], each["line"]) for each in run.report["errors"] + run.report["portability"]]
    assert listed == [("triton-store-out-of-bounds", 7), ("triton-refused", 11)]


def test_plain_python_warns(tmp_path):
    done = execute([sys.executable, write(tmp_path / "program.py", FAULTY)], FOOTHILL="")
    assert "program.py:7: KernelWarning: program 0 stores 1 element" in done.stderr and "ub overflow" in done.stderr
