"""CUDA's variables and switches, which the NPU ignores."""

import ast
import re
from collections.abc import Iterator, Mapping

from foothill._port.syntax import dotted, finding, string
from foothill._report.finding import Finding

# With the NPU's own, where it has one.
_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "ASCEND_RT_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING": "ASCEND_LAUNCH_BLOCKING",
    "PYTORCH_CUDA_ALLOC_CONF": "PYTORCH_NPU_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "PYTORCH_NO_NPU_MEMORY_CACHING",
    "TORCH_CUDA_SANITIZER": "TORCH_NPU_SANITIZER",
    "NCCL_SOCKET_IFNAME": "HCCL_SOCKET_IFNAME",
    "NCCL_BUFFSIZE": "HCCL_BUFFSIZE",
    "NCCL_DEBUG": "ASCEND_GLOBAL_LOG_LEVEL",
    "NCCL_BLOCKING_WAIT": "TORCH_HCCL_BLOCKING_WAIT",
    "TORCH_NCCL_BLOCKING_WAIT": "TORCH_HCCL_BLOCKING_WAIT",
    **dict.fromkeys(("CUBLAS_WORKSPACE_CONFIG", "CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_DEVICE_ORDER"), ""),
    **dict.fromkeys(("NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL"), ""),
}
_SETTERS = ("setdefault", "putenv")

_MATMUL = ("matmul.allow_hf32", "set torch.npu.matmul.allow_hf32 = True")
_CONVOLUTION = ("conv.allow_hf32", "set torch.npu.conv.allow_hf32 = False")
_DETERMINISM = ("use_deterministic_algorithms", "call torch.use_deterministic_algorithms(True)")
# By the end of its name: the value that the NPU has anyway; what mends it, if the program has that; and the fix.
_SWITCHES: dict[str, tuple[object, str, str]] = {
    "matmul.allow_tf32": (False, *_MATMUL),
    "matmul.fp32_precision": ("ieee", *_MATMUL),
    "backends.fp32_precision": ("ieee", *_MATMUL),
    "set_float32_matmul_precision": ("highest", *_MATMUL),
    "cudnn.allow_tf32": (True, *_CONVOLUTION),
    "cudnn.fp32_precision": ("tf32", *_CONVOLUTION),
    "conv.fp32_precision": ("tf32", *_CONVOLUTION),
    "cudnn.deterministic": (False, *_DETERMINISM),
    "cudnn.benchmark": (False, "", "remove it"),
    "matmul.allow_fp16_accumulation": (False, "", "remove it"),
    "matmul.allow_fp16_reduced_precision_reduction": (True, "", "remove it"),
    "matmul.allow_bf16_reduced_precision_reduction": (True, "", "remove it"),
}
TELLTALE = "|".join([*_VARIABLES, *(name.rpartition(".")[2] for name in _SWITCHES)])


def _variable(name: str, file: str, line: int, where: str = "") -> Finding:
    own = _VARIABLES[name]
    return finding("cuda-setting", file, line, name + where, f"set {own}" if own else "remove it")


def in_environment(variables: Mapping[str, str], file: str, line: int) -> Iterator[Finding]:
    for name, own in _VARIABLES.items():
        if name in variables and own not in variables:
            yield _variable(name, file, line, ", in the environment")


def in_shell_script(file: str, text: str) -> Iterator[Finding]:
    for line, source in enumerate(re.split(r"\r\n?|\n", text), 1):
        for name in re.findall(r"(?<![\w{$])(\w+)=", source.partition("#")[0]):
            if name in _VARIABLES and not (_VARIABLES[name] and _VARIABLES[name] in text):
                yield _variable(name, file, line)


def _names_set(node: ast.AST) -> list[str]:
    match node:
        case ast.Subscript(ctx=ast.Store()):
            return [string(node.slice)]
        case ast.Dict():
            return [string(key) for key in node.keys if key]
        case ast.Call():
            first = node.args[:1] if dotted(node.func).endswith(_SETTERS) else []
            return [*map(string, first), *(keyword.arg or "" for keyword in node.keywords)]
    return []


def _switches_set(node: ast.AST) -> list[tuple[str, ast.AST]]:
    if isinstance(node, ast.Assign):
        return [(dotted(target), node.value) for target in node.targets]
    if isinstance(node, ast.Call) and (values := [*node.args, *(keyword.value for keyword in node.keywords)]):
        return [(dotted(node.func), values[0])]
    return []


def in_python(file: str, nodes: list[ast.AST], program: str) -> Iterator[Finding]:
    """`program` is all of its text. A setting beside which it has the NPU's own needs no change."""
    for node in nodes:
        line = getattr(node, "lineno", 0)
        for name in _names_set(node):
            if name in _VARIABLES and not (_VARIABLES[name] and _VARIABLES[name] in program):
                yield _variable(name, file, line)
        for target, value in _switches_set(node):
            if name := next((name for name in _SWITCHES if f".{target}".endswith(f".{name}")), ""):
                anyway, cure, fix = _SWITCHES[name]
                if not (isinstance(value, ast.Constant) and value.value == anyway) and not (cure and cure in program):
                    yield finding("cuda-setting", file, line, name, fix)
