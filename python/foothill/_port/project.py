"""The CUDA-only packages, kernels and launch settings in a project's folder, whether or not they ran."""

import ast
import itertools
import os
import tempfile
import tokenize
from collections.abc import Iterator
from pathlib import Path

from foothill._io.errors import InputError
from foothill._io.reading import read_text, too_large
from foothill._port import settings
from foothill._port.syntax import finding, nodes_of
from foothill._report.finding import Finding

_MOST_ENTRIES = 100_000
_MAX_FILE_BYTES = 4 << 20
_READ = (".py", ".cu", ".sh", ".slurm", ".sbatch")
_MARKS = (".git", "pyproject.toml", "setup.py")
_NOT_ITS_OWN = ("__pycache__", "build", "dist-packages", "node_modules", "site-packages")
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")

_KERNELS = "use PyTorch's operators, or write the kernel in Triton (triton-ascend), PyPTO or Ascend C"
_GROUPS = {
    "flash_attn flash_attn_3 flash_attn_interface sageattention xformers": "use "
    "torch.nn.functional.scaled_dot_product_attention, or torch_npu.npu_fusion_attention",
    "flash_mla flashinfer": "use torch_npu.npu_fused_infer_attention_score",
    "amp_C apex": "use torch.autocast, torch_npu.optim.NpuFusedAdamW and torch_npu.npu_rms_norm",
    "auto_gptq awq bitsandbytes exllamav2": "quantise with msModelSlim, and multiply with torch_npu.npu_quant_matmul "
    "or npu_weight_quant_batchmatmul",
    "deep_gemm grouped_gemm": "use torch_npu.npu_grouped_matmul",
    "deep_ep": "use torch.distributed.all_to_all_single",
    "causal_conv1d mamba_ssm": "use the model's path in plain PyTorch",
    "transformer_engine": "use torch.nn's layers, or MindSpeed's",
    "tensorrt torch_tensorrt": "use torch.compile with torchair's backend",
    "tensorrt_llm": "serve with vllm-ascend or MindIE",
    "GPUtil gpustat nvidia_smi nvitop pynvml": "use torch.npu.mem_get_info() and utilization(), or `npu-smi info`",
    "nvtx": "use torch.profiler.record_function",
    "nvidia.dali": "use torch.utils.data.DataLoader",
    "cudf cuml": "use pandas and scikit-learn, on the CPU",
    "cuda cupy cupyx cutlass numba.cuda pycuda spconv tinycudann": _KERNELS,
}
_COUNTERPARTS = {package: fix for packages, fix in _GROUPS.items() for package in packages.split()}
_TELLTALE = rf"(?m)\b(import|from)\b.*\b({'|'.join(package.rpartition('.')[2] for package in _COUNTERPARTS)})\b"


def root_of(script: Path) -> Path:
    """The nearest folder above it that is marked as a project; or else the working folder, if that holds it.

    A script that lies right in the home folder or the temporary one is all of its project.
    """
    shared = {Path.home(), Path(tempfile.gettempdir()), Path(script.anchor)}
    folders = list(itertools.takewhile(lambda folder: folder not in shared, script.parents))
    marked = (folder for folder in folders if any(os.path.exists(folder / mark) for mark in _MARKS))
    return next(marked, Path.cwd() if Path.cwd() in folders else script.parent if folders else script)


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return []


def _imports_in(file: str, text: str, root: Path) -> Iterator[Finding]:
    for node in nodes_of(text, _TELLTALE):
        prefixes = (".".join(name.split(".")[:depth]) for name in _imported(node) for depth in (1, 2))
        for package in dict.fromkeys(prefix for prefix in prefixes if prefix in _COUNTERPARTS):
            if not any((folder / f"{package}.py").exists() for folder in (root, Path(file).parent)):
                detail = f"{package} is made for NVIDIA's GPUs"
                yield finding("cuda-package", file, getattr(node, "lineno", 0), detail, _COUNTERPARTS[package])


def _in_file(file: str, root: Path) -> Iterator[Finding]:
    if file.lower().endswith(".cu"):
        yield finding("cuda-kernel", file, 1)
    elif not file.lower().endswith(".py"):
        yield from settings.in_shell_script(file, read_text(file, _MAX_FILE_BYTES))
    elif os.path.getsize(file) > _MAX_FILE_BYTES:
        raise too_large(file, _MAX_FILE_BYTES)
    else:
        with tokenize.open(file) as source:
            yield from _imports_in(file, source.read(), root)


def _files(root: Path, unread: list[str]) -> Iterator[str]:
    if root.is_file():
        yield str(root)
        return
    entries = 0
    for folder, inner, names in os.walk(root, onerror=lambda error: unread.append(str(error))):
        if (entries := entries + len(inner) + len(names)) > _MOST_ENTRIES:
            unread.append(f"{root}: all after its first {_MOST_ENTRIES:,} files")
            return
        if folder != str(root) and set(_ENVIRONMENTS) & {*inner, *names}:
            inner.clear()
            continue
        inner[:] = sorted(name for name in inner if name[0] != "." and name not in _NOT_ITS_OWN)
        yield from filter(
            os.path.isfile, (os.path.join(folder, name) for name in sorted(names) if name.lower().endswith(_READ))
        )


def scan(root: Path) -> tuple[list[Finding], list[str]]:
    """With what could not be read, and why."""
    found: list[Finding] = []
    unread: list[str] = []
    for file in _files(root, unread):
        try:
            found += _in_file(file, root)
        except InputError as error:
            unread.append(str(error))
        except (OSError, SyntaxError, UnicodeError) as error:
            unread.append(f"{file}: {error}")
    return found, unread
