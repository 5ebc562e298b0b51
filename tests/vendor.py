"""The vendor's wheel, as a reference. It is downloaded and unpacked, and never installed."""

import sys
import zipfile

import filelock

from support import ROOT, execute

RELEASE = "2.13.0"


def torch_npu_folder():
    """Its Python and its tables."""
    folder = ROOT / f"build/vendor/torch_npu-{RELEASE}"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock"):
        if not (folder / "unpacked").exists():
            kind = ["--only-binary=:all:", "--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
            done = execute(
                [sys.executable, "-m", "pip", "download", "--no-deps", *kind, f"torch-npu=={RELEASE}"], folder
            )
            assert done.returncode == 0, done.stderr
            (wheel,) = folder.glob("*.whl")
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(
                    folder,
                    [
                        name
                        for name in archive.namelist()
                        if name.endswith((".py", ".json", ".yaml", "aten/Functions.h"))
                    ],
                )
            wheel.unlink()
            (folder / "unpacked").touch()
    return folder / "torch_npu"
