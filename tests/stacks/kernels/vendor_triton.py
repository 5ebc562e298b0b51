"""Asks the vendor's compiler how much on-chip memory kernels need. It runs with triton-ascend in Triton's place.

Each line of its input is a JSON object: the `file` that defines a jit function `name`, its `signature` and its
`constants`. Each line of its output has a `verdict` (fits, ub, cbuf, cc or refused) and, of an overflow, its `bits`.
"""

import importlib.util
import json
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from triton._C.libtriton import ir
from triton.backends.ascend import compiler
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import ASTSource

CHIP = "Ascend910B3"
BISHENGIR = Path(importlib.util.find_spec("ascendnpuir").submodule_search_locations[0], "bin/bishengir-compile")
SWITCHES = ("auto-multi-buffer", "auto-bind-sub-block", "hfusion-compile", "hivm-compile", "triton-kernel-compile")


def linalg_of(kernel, signature, constants):
    backend = compiler.AscendBackend(GPUTarget("npu", CHIP, 0))
    options, context = backend.parse_options({}), ir.context()
    ir.load_dialects(context)
    module = ASTSource(kernel, signature, constants).make_ir(options, backend.get_codegen_implementation(), {}, context)
    facts = dict(vars(options))
    return compiler.ttir_to_linalg(str(compiler.make_ttir(module, facts, options)), facts, options, named_ops=True)


def judge(file, name, signature, constants):
    try:
        text = linalg_of(runpy.run_path(file)[name], signature, constants)
    except Exception as error:
        return {"verdict": "refused", "why": str(error)[-200:]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.mlir").write_text(text)
        switches = [f"--enable-{switch}=true" for switch in SWITCHES]
        command = [BISHENGIR, "kernel.mlir", f"--target={CHIP}", "--mlir-disable-threading", *switches, "-o", "kernel"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300, check=False)
    # It always ends for want of CANN's last stage, which comes after memory is planned.
    errors = [error for error in re.findall("error: (.*)", done.stdout + done.stderr) if "hivmc" not in error]
    if overflows := re.findall(r"(\w+) overflow, requires (\d+) bits", "\n".join(errors)):
        return {"verdict": overflows[-1][0], "bits": int(overflows[-1][1])}
    return {"verdict": "refused", "why": str(errors)[:200]} if errors or done.returncode < 0 else {"verdict": "fits"}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(judge(**json.loads(line))), flush=True)
