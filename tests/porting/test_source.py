"""What is found by reading a program."""

import ast
import os
import random
import textwrap
from pathlib import Path

import pytest

from foothill._port import branches, clocks, project, settings
from foothill._port.syntax import nodes_of
from support import run_source, write


def lines_of(findings):
    return sorted(each.at.about["line"] for each in findings)


def marked(source):
    return [number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# found")]


@pytest.mark.parametrize(
    "source",
    [
        'os.environ["CUDA_VISIBLE_DEVICES"] = "2"  # found\nprint(os.environ["CUDA_VISIBLE_DEVICES"])',
        'environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "x")  # found',
        'os.environ.update(NCCL_P2P_DISABLE="1")  # found\nos.environ.update({"NCCL_DEBUG": "INFO"})  # found',
        'os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "2"',
        "torch.backends.cuda.matmul.allow_tf32 = True  # found\ntorch.backends.cuda.matmul.allow_tf32 = False",
        "cudnn.allow_tf32 = True\ncudnn.allow_tf32 = False  # found\ncudnn.benchmark = args.quick  # found",
        'torch.set_float32_matmul_precision("high")  # found\ntorch.set_float32_matmul_precision("highest")',
        'torch.set_float32_matmul_precision("high")\ntorch.npu.matmul.allow_hf32 = True',
        "args.allow_tf32 = True\nmy_cudnn.benchmark = True\n'cudnn.benchmark = True'",
    ],
)
def test_settings(source):
    assert lines_of(settings.in_python("a.py", nodes_of(source, settings.TELLTALE), source)) == marked(source)


def test_variables_from_outside():
    script = "export CUDA_VISIBLE_DEVICES=0  # found\n# NCCL_DEBUG=INFO\necho ${NCCL_DEBUG=x} MY_NCCL_DEBUG=1\n"
    assert lines_of(settings.in_shell_script("a.sh", script)) == marked(script)
    given = {"CUDA_VISIBLE_DEVICES": "2", "NCCL_BUFFSIZE": "1", "HCCL_BUFFSIZE": "1"}
    assert [each.fix for each in settings.in_environment(given, "a.py", 1)] == ["set ASCEND_RT_VISIBLE_DEVICES"]


@pytest.mark.parametrize(
    "source",
    [
        'x.device.type == "cuda"  # found\n"cuda" != self.weight.device.type  # found\nx.device.type == "cpu"',
        'x.device == torch.device("cuda:0")  # found\nx.device == torch.device(f"cuda:{rank}")  # found',
        '"cuda" in str(x.device)  # found\nstr(x.device).startswith("cuda")  # found',
        'x.device.type in ("cuda", "xpu")  # found\nx.device.type in ("cuda", "npu")',
        'device = torch.device("cuda" if a else "cpu")\ndevice.type == "cuda"\nx.device == device  # found',
        'device = next(model.parameters()).device\nkind = device.type\nkind == "cuda"  # found',
        'self.device = torch.device("cuda")\nself.device.type == "cuda"\nargs.device.type == "cuda"',
        'if x.device.type == "cuda":\n    a\nelif x.device.type == "npu":\n    b',
        'x.device.type == "cuda" or x.is_npu',
        'a = b\nb = a\na == "cuda"',
        "torch.version.cuda  # found",
    ],
)
def test_branches(source):
    assert lines_of(branches.in_python("a.py", nodes_of(source, branches.TELLTALE))) == marked(source)


def test_a_branch_is_reported_only_if_it_is_lost():
    """The reference is to evaluate it, with a tensor on CUDA and on the NPU."""
    import torch

    draw = random.Random(0)
    spellings = ["x.device", 'torch.device("cuda:0")', "device", "str(device)", "device.type", "x.device.type"]
    spellings += ['"cuda"', '"cuda:0"', '"cpu"', "str(x.device)"]
    reported = 0
    for _ in range(500):
        start, test = f"device = {draw.choice(spellings[:2])}", " == ".join(draw.sample(spellings, 2))
        results = []
        for kind in ("cuda", "npu"):
            names = {"torch": torch, "x": type("Tensor", (), {"device": torch.device(kind, 0)})}
            exec(start, names)
            results.append(eval(test, names))
        is_found = bool(list(branches.in_python("a.py", list(ast.walk(ast.parse(f"{start}\n{test}"))))))
        assert is_found if results == [True, False] else not (is_found and results[1]), (start, test)
        reported += is_found
    assert reported > 50


def test_clocks():
    source = textwrap.dedent("""
        import time as clock
        from datetime import datetime
        from time import perf_counter
        clock.time()  # found
        perf_counter()  # found
        clock.sleep(1), log(datetime.now()), scheduler.time()
        datetime.now() - start  # found
    """)
    assert [each["line"] for each in clocks.in_python("a.py", nodes_of(source, clocks.TELLTALE))] == marked(source)


def scanned(root):
    found, unread = project.scan(root)
    return {(Path(each.at.about["file"]).name, each.at.about["line"], each.kind) for each in found}, unread


def test_a_projects_packages_kernels_and_scripts(tmp_path):
    source = "import os, apex.amp\ndef f():\n    from numba import cuda\nfrom numba import jit\n'import cupy'"
    write(tmp_path / "a/model.py", f"{source}\nfrom . import apex\nimport nvtx")
    write(tmp_path / "a/nvtx.py", "")
    write(tmp_path / "csrc/scale.cu", "")
    write(tmp_path / "train.slurm", "CUDA_VISIBLE_DEVICES=1 python train.py")
    for folder in (".git", "env", "build", "site-packages"):
        write(tmp_path / folder / "other.py", "import cupy")
    write(tmp_path / "env/pyvenv.cfg", "")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.py")
    expected = {("model.py", 1, "cuda-package"), ("model.py", 3, "cuda-package"), ("scale.cu", 1, "cuda-kernel")}
    assert scanned(tmp_path) == ({*expected, ("train.slurm", 1, "cuda-setting")}, [])


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbf\r\nimport apex\r\n", "# coding: gbk\nimport apex  # 混合精度".encode("gbk"), b"\rimport apex\r"],
)
def test_python_is_read_as_python_reads_it(tmp_path, content):
    (tmp_path / "a.py").write_bytes(content)
    assert scanned(tmp_path) == ({("a.py", 2, "cuda-package")}, [])


@pytest.mark.parametrize(
    "content",
    [b"import apex\nprint 'old'", b"\n\nimport apex # \xff", b"import apex\0", b"import apex\n" + b"#" * (4 << 20)],
    ids=["python 2", "not text", "binary", "too large"],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, content):
    (tmp_path / "bad.py").write_bytes(content)
    write(tmp_path / "good.py", "import apex")
    found, (why,) = scanned(tmp_path)
    assert found == {("good.py", 1, "cuda-package")} and "bad.py" in why


def test_where_a_project_begins(tmp_path, monkeypatch):
    script = write(tmp_path / "home/work/tools/train.py", "")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home/.git").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    assert project.root_of(script) == script.parent
    assert project.root_of(tmp_path / "home/alone.py") == tmp_path / "home/alone.py"
    write(tmp_path / "home/work/setup.py", "")
    assert project.root_of(script) == tmp_path / "home/work"


def test_a_run_reads_the_settings_of_imported_files_and_the_packages_of_all(tmp_path):
    write(tmp_path / "config.py", "import torch\ntorch.backends.cudnn.benchmark = True")
    write(tmp_path / "unused.py", "import torch, xformers.ops\ntorch.backends.cudnn.benchmark = True")
    write(tmp_path / "old.py", "import apex\nprint 'old'")
    write(tmp_path / "old/legacy.py", "import apex")
    write(tmp_path / "pyproject.toml", '[[tool.foothill.suppress]]\nfile = "old"\nreason = "unused"')
    source = """
        import torch, config
        from torch_npu.contrib import transfer_to_npu
        @torch.compile
        def double(x):
            return x * 2 if x.is_cuda else x
        double(torch.ones(2).cuda())
    """
    run = run_source(tmp_path, source, CUDA_VISIBLE_DEVICES="2")
    assert {(Path(each["file"]).name, each["line"], each["kind"]) for each in run.report["portability"]} == {
        ("config.py", 2, "cuda-setting"),
        ("program.py", 2, "cuda-setting"),
        ("program.py", 5, "cuda-branch"),
        ("unused.py", 1, "cuda-package"),
    }
    assert run.status == 0 and len(run.report["suppressed"]) == 1 and "old.py" in run.stderr


def test_a_program_for_the_npu_is_no_port(tmp_path):
    write(tmp_path / "gpu.py", "import apex")
    run = run_source(tmp_path, "import torch, torch_npu\ntorch.ones(1).npu().device.type == 'cuda'")
    assert (run.report["porting"], run.report["portability"]) == (False, [])
