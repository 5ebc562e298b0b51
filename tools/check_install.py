"""Installs foothill as users do, in clean environments outside the checkout, and tries its main jobs there.

    python tools/check_install.py [CASE...]

oldest-wheel   uv, Python 3.10, g++ 11, torch 2.9, the lowest release of each dependency, and pytest 6
oldest-git     pip, Python 3.10, torch 2.9; then beside the vendor's torch-npu, removing each in turn
newest-wheel   pip, Python 3.13, the newest of everything
newest-git     uv, Python 3.13, the newest of everything
image          uv, Python 3.12 and g++ 11, as in vllm-ascend's image, from a git URL

A wheel is built from the sdist, and is first tried with neither torch nor a compiler. A git URL names the last commit.
Each case compiles the core and the device: allow ten minutes and 10 GB. The Pythons come from PATH or pyenv.
"""

import base64
import csv
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OLDEST_TORCH = "torch==2.9.0"
MODEL = "examples/models/qwen3-32b"
LOAD = ["--input-len", "512", "--output-len", "64", "--requests", "32", "--concurrency", "8"]

RACY = """
import torch, torch_npu
x = torch.ones(4, 4, device="npu")
with torch.npu.stream(torch.npu.Stream()):
    print((x @ x).sum().item())
"""


def check(holds, claim):
    print(f"{'ok    ' if holds else 'FAILED'}  {claim}", flush=True)
    if not holds:
        sys.exit(1)


def find_python(version):
    kept = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob(f"versions/{version}.*/bin/python")
    return next(kept, None) or shutil.which(f"python{version}") or check(False, f"Python {version} is installed")


class Environment:
    def __init__(self, folder, python, installer="pip", compiler=None):
        self.folder, self.python, self.installer = folder, python, installer
        self.variables = {
            name: text for name, text in os.environ.items() if not name.startswith(("FOOTHILL", "PYTHON"))
        }
        if compiler:
            subprocess.run([ROOT / "tools/need", compiler], check=True)
            self.variables["CXX"] = compiler
        subprocess.run([find_python(python), "-m", "venv", folder / "venv"], check=True)
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "racy.py").write_text(RACY)
        (folder / "test_racy.py").write_text("def test_racy():\n    import racy\n")
        (self.site,) = folder.glob("venv/lib/python*/site-packages")
        self.run("pip", "install", "--upgrade", installer)

    def run(self, program, *arguments, status=0, **variables):
        command = [self.folder / "venv/bin" / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.variables | variables, capture_output=True, text=True)
        if status is not None and done.returncode != status:
            print(done.stdout, done.stderr, sep="\n")
            check(False, f"{program} {' '.join(map(str, arguments))} exits with {status}, not {done.returncode}")
        return done

    def install(self, *requirements, **variables):
        if self.installer == "uv":
            self.run("uv", "pip", "install", "--python", "venv/bin/python", *requirements, **variables)
        else:
            self.run("pip", "install", "--no-compile", *requirements, **variables)

    def uninstall(self, name):
        self.run("pip", "uninstall", "--yes", name)

    def versions(self):
        return {each["name"]: each["version"] for each in json.loads(self.run("pip", "list", "--format=json").stdout)}

    def files(self, package):
        """What its installer recorded: the hash of each path."""
        (record,) = self.site.glob(f"{package}-*.dist-info/RECORD")
        return {self.site / path: digest for path, digest, _ in csv.reader(record.read_text().splitlines()) if digest}


def is_whole(files):
    def digest(path):
        return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode().rstrip("=")

    return bool(files) and all(path.exists() and digest(path) == recorded for path, recorded in files.items())


def check_run(place, when):
    output = place.run("foothill", "run", "--json", "run.json", "--html", "run.html", "racy.py", status=3).stdout
    races = json.loads((place.folder / "run.json").read_text())["races"]
    check(output == "64.0\n" and len(races) == 1, f"foothill run computes, and finds the race, {when}")


def check_sizing(place, **variables):
    place.run("foothill", "simulate", "--help", **variables)
    place.run("foothill", "estimate", MODEL, "--tp", "4", "--html", "estimate.html", **variables)
    place.run("foothill", "simulate", MODEL, "--tp", "4", *LOAD, "--html", "simulate.html", **variables)
    goal = ["--cards", "4", "--tpot-ms", "200", "--trials", "12", "--serve-command", f"vllm serve {MODEL}"]
    check(
        "vllm serve" in place.run("foothill", "tune", *goal, *LOAD, **variables).stdout,
        "estimate, simulate and tune work",
    )


def check_with_torch(place, pytest="pytest"):
    print(f"        Python {place.python}, torch {place.versions()['torch']}")
    check_run(place, "on its first use")
    place.run("python", "racy.py")
    for example in ("moe_decoder.py", "tile/softmax.py"):
        place.run("foothill", "run", f"examples/{example}")
    place.run("foothill", "diff", "run.json", "run.json", "--fail-above", "0", status=3)
    place.run("python", "-c", "import mindiesd, ms_serviceparam_optimizer, pypto, tensor_cast, torchair")
    check("works" in place.run("foothill", "doctor").stdout, "the other commands and the vendor's names work")
    place.install(*pytest.split())
    place.variables["PYTEST_ADDOPTS"] = "-p no:anyio"  # which comes with httpx, and needs pytest 7
    place.run("pytest", "test_racy.py")
    failure = place.run("pytest", "--foothill", "test_racy.py", status=1).stdout
    check(
        "read-after-write" in failure, f"pytest {place.versions()['pytest']} passes, and with --foothill finds the race"
    )


def check_beside_vendor(place):
    def add_vendor():
        # It asks for a build of torch that is not on PyPI.
        place.install("--no-deps", "torch-npu==2.9.*")
        return place.files("torch_npu")

    ours = place.files("foothill")
    check(not ours.keys() & add_vendor().keys(), "foothill and the vendor's torch-npu share no file")
    check(place.run("python", "-c", "import torch_npu", status=None).returncode, "the vendor's package cannot load")
    check_run(place, "beside it")
    check("`import torch` fails" in place.run("foothill", "doctor").stdout, "foothill doctor tells of the clash")

    place.uninstall("torch-npu")
    check(is_whole(ours), "removing the vendor's package leaves foothill whole")
    check(place.run("python", "racy.py").stdout == "64.0\n", "and plain Python has the device again")

    theirs = add_vendor()
    place.uninstall("foothill")
    check(is_whole(theirs), "removing foothill leaves the vendor's package whole")
    check(not place.run("python", "-c", "pass").stderr, "and Python starts without a word")


def from_wheel(place, torch, pytest="pytest", lowest=False):
    builder = Environment(place.folder / "builder", place.python)
    builder.install("build")
    builder.run(
        "python", "-m", "build", "--outdir", "dist", ROOT, **place.variables
    )  # an sdist, and the wheel from that
    (wheel,) = builder.folder.glob("dist/*.whl")
    no_compiler = {"PATH": str(place.folder / "venv/bin"), "CXX": "false"}
    start = time.monotonic()
    place.install(*(["--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml"] * lowest), wheel, **no_compiler)
    check("torch" not in place.versions(), f"the wheel installs in {time.monotonic() - start:.0f} s, without torch")
    check_sizing(place, **no_compiler)
    check("pip install torch" in place.run("foothill", "run", "racy.py", status=2).stderr, "run asks for torch")
    place.install(torch)
    check_with_torch(place, pytest)


def from_git(place, torch):
    place.install(torch)
    before = place.versions()
    place.install(
        f"git+{ROOT.as_uri()}@{subprocess.check_output(['git', 'rev-parse', 'HEAD'], cwd=ROOT, text=True).strip()}"
    )
    changed = before.items() - place.versions().items()
    check(not changed and is_whole(place.files("torch")), "torch and all it needs are as they were")
    check_sizing(place)
    check_with_torch(place)
    return place


CASES = {
    "oldest-wheel": lambda folder: from_wheel(
        Environment(folder, "3.10", "uv", "g++-11"), OLDEST_TORCH, "pytest==6.2.5 pluggy==0.13.1", lowest=True
    ),
    "oldest-git": lambda folder: check_beside_vendor(from_git(Environment(folder, "3.10"), OLDEST_TORCH)),
    "newest-wheel": lambda folder: from_wheel(Environment(folder, "3.13"), "torch"),
    "newest-git": lambda folder: from_git(Environment(folder, "3.13", "uv"), "torch"),
    "image": lambda folder: from_git(Environment(folder, "3.12", "uv", "g++-11"), "torch"),
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= CASES.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or CASES:
        print(f"{name}:", flush=True)
        scratch = Path(tempfile.mkdtemp(prefix="foothill-install-"))
        try:
            CASES[name](scratch)
        except SystemExit:
            sys.exit(f"the environment is left in {scratch}")
        shutil.rmtree(scratch)
