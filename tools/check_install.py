"""Installs foothill as users do, in clean environments outside the checkout, and tries its main jobs there.

    python tools/check_install.py [wheel] [git]

wheel   a wheel built from the sdist, beside torch 2.9; then beside the vendor's torch-npu, removing each in turn
git     the last commit by its git URL, beside the newest torch

Each case downloads a torch, and compiles the core and the device: allow ten minutes and 10 GB.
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
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OLD_RELEASE = "2.9.*"
MODEL = "examples/models/qwen3-32b"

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


class Environment:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "venv", with_pip=True)
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "racy.py").write_text(RACY)
        (self.site,) = folder.glob("venv/lib/python*/site-packages")

    def run(self, program, *arguments, status=0):
        variables = {name: text for name, text in os.environ.items() if not name.startswith(("FOOTHILL", "PYTHON"))}
        command = [self.folder / "venv/bin" / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)
        if status is not None and done.returncode != status:
            print(done.stdout, done.stderr, sep="\n")
            check(False, f"{program} {' '.join(map(str, arguments))} exits with {status}, not {done.returncode}")
        return done

    def install(self, *requirements):
        self.run("pip", "install", "--no-compile", *requirements)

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


def check_beside_torch(place, torch, foothill):
    place.install(torch)
    before = place.versions()
    place.install(foothill)
    changed = before.items() - place.versions().items()
    check(not changed and is_whole(place.files("torch")), f"torch {before['torch']} and all it needs are as they were")

    check_run(place, "on its first use")
    place.run("python", "racy.py")
    place.run("foothill", "run", "examples/moe_decoder.py")
    place.run("foothill", "diff", "run.json", "run.json", "--fail-above", "0", status=3)
    place.run("foothill", "estimate", MODEL, "--tp", "4", "--html", "estimate.html")
    load = ["--input-len", "512", "--output-len", "64", "--requests", "32", "--concurrency", "8"]
    place.run("foothill", "simulate", MODEL, "--tp", "4", *load, "--html", "simulate.html")
    place.run("python", "-c", "import mindiesd, ms_serviceparam_optimizer, pypto, tensor_cast, torchair")
    check("works" in place.run("foothill", "doctor").stdout, "the other commands and the vendor's names work")


def check_beside_vendor(place):
    def add_vendor():
        # It asks for a build of torch that is not on PyPI.
        place.install("--no-deps", f"torch-npu=={OLD_RELEASE}")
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


def wheel(place):
    builder = Environment(place.folder / "builder")
    builder.install("build")
    builder.run("python", "-m", "build", "--outdir", "dist", ROOT)  # an sdist, and the wheel from that
    (built,) = builder.folder.glob("dist/*.whl")
    check_beside_torch(place, f"torch=={OLD_RELEASE}", built)
    check_beside_vendor(place)


def git(place):
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    check_beside_torch(place, "torch", f"git+{ROOT.as_uri()}@{commit}")


CASES = {case.__name__: case for case in (wheel, git)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= CASES.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or CASES:
        print(f"{name}:", flush=True)
        scratch = Path(tempfile.mkdtemp(prefix="foothill-install-"))
        try:
            CASES[name](Environment(scratch))
        except SystemExit:
            sys.exit(f"the environment is left in {scratch}")
        shutil.rmtree(scratch)
