"""Random Triton kernels of the forms that libraries have, at sizes around those that fill a core's memory.

    python tests/stacks/kernels/generated_kernels.py COUNT [FIRST_SEED]

compares foothill's verdicts on them with the vendor's compiler, which `make build/triton/ready` installs.
"""

import collections
import json
import os
import random
import runpy
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

ROOT = Path(__file__).parents[3]
DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "i32": "int32"}
OF_FLOATS = (
    *("{a} + {b}", "{a} * {b}", "{a} - {b}", "{a} * 0.5 + {b}", "{a} + 1.0") * 2,
    *("{a} / {b}", "1.0 / {a}", "-{a}", "tl.exp({a})", "tl.log({a})", "tl.sqrt({a})", "tl.rsqrt({a})", "tl.abs({a})"),
    *("tl.sigmoid({a})", "{a} * tl.sigmoid({a})", "tl.tanh({a})", "tl.erf({a})", "tl.sin({a})", "tl.exp2({a})"),
    *("tl.maximum({a}, {b})", "tl.minimum({a}, 0.0)", "tl.where({a} > {b}, {a}, {b})", "tl.where({a} > 0, {a}, 0.0)"),
    *("tl.where(inside, {a}, 0.0)", "{a}.to(tl.float32)", "{a}.to(tl.float16)", "tl.cumsum({a}, LAST)"),
    *("{a} - tl.max({a}, LAST, keep_dims=True)", "{a} / tl.sum({b}, LAST, keep_dims=True)") * 2,
)
OF_INTEGERS = ("{a} + {b}", "{a} * {b}", "{a} & {b}", "{a} // 3", "{a} >> 2", "tl.maximum({a}, {b})", "{a} + at")


def vector_kernel(rng):
    dtype = rng.choice(["fp32", "fp32", "fp16", "bf16", "bf16", "i32"])
    has_rows, loops = rng.random() < 0.4, rng.random() < 0.4
    if has_rows:
        body = ["row = (start + tl.arange(0, R))[:, None]", "column = tl.arange(0, B)[None, :]"]
        body += ["at = row * n + column", "inside = (row < n) & (column < n)"]
    else:
        body = ["at = start * B + tl.arange(0, B)", "inside = at < n"]
    mask = rng.choice(["", ", inside"])
    widens = ".to(tl.float32)" if dtype != "i32" and rng.random() < 0.5 else ""
    values = []

    def define(expression):
        values.append(f"v{len(values)}")
        body.append(f"{values[-1]} = {expression}")

    loads = [f"tl.load({pointer} + at{mask}){widens}" for pointer in "xyz"[: rng.randint(1, 3)]]
    if has_rows and len(loads) > 1 and rng.random() < 0.4:
        loads[-1] = f"tl.load(z + column){widens}"
    for load in loads:
        define(load)
    for _ in range(rng.randint(1, 7)):
        form = rng.choice(OF_INTEGERS if dtype == "i32" else OF_FLOATS)
        define(
            form.replace("LAST", str(int(has_rows))).format(
                a=rng.choice([values[-1]] * 3 + values), b=rng.choice(values)
            )
        )
    result = " + ".join(dict.fromkeys([values[-1], rng.choice([values[-1], *values])]))
    before, after = [], []
    if loops and dtype != "i32" and rng.random() < 0.4:
        before = [f"total = tl.zeros(({'R, B' if has_rows else 'B,'}), tl.float32)"]
        body.append(f"total += {result}")
        after = [f"tl.store(out + tl.arange(0, B), {'tl.sum(total, 0)' if has_rows else 'total'})"]
    else:
        body.append(f"tl.store(out + at, {result}{mask})")
    if loops:
        body = [*before, "for start in range(tl.program_id(0), n, 40):", *(f"    {line}" for line in body), *after]
    else:
        body.insert(0, "start = tl.program_id(0)")
    rows = rng.choice([2, 4, 8, 16, 32]) if has_rows else 1
    elements = 2 ** rng.uniform(12, 15.6)
    block = 2 ** round(elements / rows).bit_length() // 2 if rng.random() < 0.5 else round(elements / rows / 64) * 64
    return body, dtype, {"R": rows, "B": block}


def cube_kernel(rng):
    body = [
        "r, k = tl.arange(0, R), tl.arange(0, B)",
        "total = tl.zeros((R, R), tl.float32)",
        "for start in range(0, n, B):",
    ]
    body.append("    left = tl.load(x + r[:, None] * n + start + k[None, :])")
    if rng.random() < 0.3:
        body.append("    left = (left * 0.5).to(left.dtype)")
    right = rng.choice(
        [
            "tl.load(y + (start + k)[:, None] * n + r[None, :])",
            "tl.trans(tl.load(y + r[:, None] * n + start + k[None, :]))",
        ]
    )
    body.append(rng.choice(["    total += tl.dot(left, {})", "    total = tl.dot(left, {}, total)"]).format(right))
    result = rng.choice(
        ["total", "total * tl.sigmoid(total)", "total + tl.load(z + r)[None, :]", "tl.maximum(total, 0.0)"]
    )
    body.append(f"tl.store(out + r[:, None] * n + r[None, :], {result})")
    return (
        body,
        rng.choice(["fp16", "bf16", "fp32"]),
        {"R": rng.choice([32, 64, 128, 160, 192, 256]), "B": 2 ** rng.randint(6, 11)},
    )


def generate(seed, folder):
    rng = random.Random(seed)
    body, dtype, constants = (cube_kernel if rng.random() < 0.15 else vector_kernel)(rng)
    head = "import triton\nimport triton.language as tl\n\n\n@triton.jit\n"
    head += "def kernel(x, y, z, out, n, R: tl.constexpr, B: tl.constexpr):\n"
    file = Path(folder, f"kernel_{seed}.py")
    file.write_text(head + "".join(f"    {line}\n" for line in body))
    signature = {**dict.fromkeys(("x", "y", "z", "out"), f"*{dtype}"), "n": "i32"}
    return {"file": str(file), "name": "kernel", "signature": signature, "constants": constants}


def ask_vendor(kernels):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("vendor_triton.py")],
        input="".join(json.dumps(kernel) + "\n" for kernel in kernels),
        env=os.environ | {"PYTHONPATH": str(ROOT / "build/triton/vendor"), "FOOTHILL": "0"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def ask_foothill(kernel):
    """fits, doubted or refused, as a user would see it."""
    import torch
    from triton.compiler.errors import MLIRCompilationError

    import torch_npu  # noqa: F401

    dtype = getattr(torch, DTYPES[kernel["signature"]["x"][1:]])
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            runpy.run_path(kernel["file"])["kernel"].warmup(*[dtype] * 4, 1000, grid=(1,), **kernel["constants"])
        except MLIRCompilationError:
            return "refused"
    return "doubted" if any("probably overflows" in str(each.message) for each in said) else "fits"


def compare(seeds):
    """The seeds, by whether the vendor's compiler finds room and by foothill's verdict."""
    found = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        kernels = [generate(seed, folder) for seed in seeds]
        for seed, kernel, answer in zip(seeds, kernels, ask_vendor(kernels), strict=True):
            theirs = answer["verdict"] if answer["verdict"] in ("fits", "refused") else "overflows"
            found[theirs, ask_foothill(kernel)].append(seed)
    return found


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    print("vendor      foothill")
    for (theirs, ours), seeds in sorted(compare(range(first, first + count)).items()):
        print(f"{theirs:12}{ours:10}{len(seeds):6}")
