"""`foothill setup vllm DIR`: a virtual environment with vLLM and vllm-ascend from PyPI, and this foothill."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Literal

import pydantic

from foothill._install import build, compiler, decision
from foothill._io import progress, reading, secrets, terminal, writing
from foothill._io.documents import json_text
from foothill._io.errors import InputError
from foothill._io.reading import Json

FORMAT = 1
RELEASES = {"vllm": "0.35.0", "vllm-ascend": "0.35.0rc1"}
_PYTHONS = ((3, 11), (3, 12))  # for which vllm-ascend has wheels
_MARK = "foothill-vllm.json"
_LOG_LINES = 12

# Their own requirements cannot be met: they ask for two different torches, and for builds that PyPI lacks.
_ONLY_FOR_CUDA = re.compile(
    "torch|transformers|PyNvVideoCodec|flashinfer|apache-tvm|tilelang|nvidia|nvtx|fastsafetensors|instanttensor|quack"
    "|tokenspeed|humming"
)
_FOR_THE_PLUGIN = (
    "torch==2.13.0 torchvision==0.28.0 triton>=3.6 transformers==5.19.0 scipy pandas msgpack decorator quart "
    "concurrent-log-handler pytest pytest-mock pytest-timeout pytest-asyncio modelscope"
)
_NOT_HEEDED = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_LOG", "PYTHONPATH", "FOOTHILL_CACHE_DIR")


class _Mark(pydantic.BaseModel):
    format: Literal[1]
    is_ready: bool


def programs_of(folder: str) -> Path:
    """Of an environment that is ready."""
    mark = Path(folder, _MARK)
    if not (mark.is_file() and reading.validate(_Mark, reading.read_json(mark, 1 << 16), str(mark)).is_ready):
        raise InputError(f"{folder}: no engine is ready there; run `foothill setup vllm` with that folder")
    return Path(folder).absolute() / "bin"


class _Environment:
    def __init__(self, folder: Path, scratch: str) -> None:
        self._folder, self._scratch = folder, scratch
        self._python = str(folder / "bin/python")
        self._site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))

    def _run(self, *command: str) -> None:
        variables = {name: value for name, value in os.environ.items() if name not in _NOT_HEEDED}
        variables |= {decision.VARIABLE: "0", "TMPDIR": self._scratch, "PYTHONDONTWRITEBYTECODE": "1"}
        variables["RUSTUP_HOME"] = self._scratch  # pip asks rustc for its version, which may write its settings
        log = self._folder / "setup.log"
        with log.open("a") as output:
            status = subprocess.call(
                command, env=variables, cwd=self._scratch, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        if status:
            terminal.show(secrets.in_text("\n".join(log.read_text().splitlines()[-_LOG_LINES:])), sys.stderr)
            raise InputError(f"{self._folder}: that step failed, as {log.name} there shows; the same command goes on")

    def _install(self, *arguments: str) -> None:
        quietly = "--no-user", "--no-cache-dir", "--no-compile", "--no-input", "--disable-pip-version-check"
        self._run(self._python, "-m", "pip", "install", *quietly, *arguments)

    def create(self) -> None:
        self._run(sys.executable, "-m", "venv", str(self._folder))
        ours = str(importlib.metadata.distribution("foothill").locate_file(""))
        shared = dict.fromkeys(each for each in (ours, *site.getsitepackages()) if os.path.isdir(each))
        lines = "".join(f"import site; site.addsitedir({each!a})\n" for each in shared)
        (self._site / "foothill-shared.pth").write_text(lines)
        for name in ("foothill", "pytest"):  # pip makes no command for a package that it finds installed
            program = self._folder / "bin" / name
            program.write_text(f'#!/bin/sh\nexec "$(dirname "$(readlink -f "$0")")/python" -P -m {name} "$@"\n')
            program.chmod(0o755)

    def install_engine(self) -> None:
        releases = (f"{name}=={release}" for name, release in RELEASES.items())
        self._install("--ignore-installed", "--no-deps", "--only-binary", ":all:", *releases)
        # The vendor builds vLLM for no device. That is the Python of the wheel for CUDA.
        for binary in (*self._site.glob("vllm/**/*.so"), *self._site.glob("vllm/**/vllm-rs")):
            binary.unlink()

    def install_requirements(self) -> None:
        [vllm] = importlib.metadata.distributions(name="vllm", path=[str(self._site)])
        needed = [line for line in vllm.requires or () if "extra ==" not in line and not _ONLY_FOR_CUDA.match(line)]
        self._install("--no-warn-conflicts", *needed, *_FOR_THE_PLUGIN.split())

    def build_device(self) -> None:
        if importlib.util.find_spec("torch") and build.is_built():  # it will do, if the torch is the same
            built = build.backend()
            own = self._folder / "var/foothill" / built.parent.name
            own.mkdir(parents=True, exist_ok=True)
            if not (own / built.name).exists():
                shutil.copy(built, own)
        self._run(self._python, "-m", "foothill", "setup")


def _check(folder: Path) -> None:
    if sys.version_info[:2] not in _PYTHONS:
        raise InputError("vllm-ascend needs Python 3.11 or 3.12; install foothill for one of those")
    writing.check_folder(str(folder), "DIR")
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARK).exists():
        raise InputError(f"{folder}: it is not empty; name a new folder")
    compiler.check_tools()


def make(given: str) -> Json:
    folder = Path(given).absolute()
    _check(folder)
    writing.make_folder(str(folder))
    report = {"format": FORMAT, "kind": "setup", "folder": str(folder), "releases": RELEASES}
    writing.write_text(str(folder / _MARK), json_text(report | {"is_ready": False}))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        environment = _Environment(folder, scratch)
        steps = (
            ("making a virtual environment", environment.create),
            ("installing vLLM {vllm} and vllm-ascend {vllm-ascend}".format_map(RELEASES), environment.install_engine),
            ("installing what they need", environment.install_requirements),
            ("building the npu device", environment.build_device),
        )
        for number, (title, step) in enumerate(steps, 1):
            terminal.tell(f"{number} of {len(steps)}: {title}")
            with progress.shown(title):
                step()
    writing.write_text(str(folder / _MARK), json_text(report | {"is_ready": True}))
    return report
