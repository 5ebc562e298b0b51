"""Libraries of Triton kernels, other releases of Triton, and the vendor's compiler."""

import fnmatch
import os
import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import ROOT, execute

FOLDER = ROOT / "build/triton"
CACHE = os.environ.get("FOOTHILL_CACHE_DIR", f"{sys.prefix}/var/foothill")
KERNELS = Path(__file__).with_name("kernels")

LIGER = next(FOLDER.glob("lib/*/site-packages/liger_kernel/ops/backends/_ascend/ops"), FOLDER)
LIGERS_QUICKEST = ["attn_res", "dyt", "group_norm", "layer_norm", "poly_norm", "softmax", "sparsemax"]
KNOWN_FAILURES = {
    "test_correctness_backward[[]dtype?-*-40-1-32-128]": "the Ascend kernel stops at 32 of the 40 blocks",
    "test_grpo_loss_*luspo*": "the Ascend kernel loads past the end of DLOSS, which foothill reports",
    "test_functional_correctness[[]*": "the Ascend rope takes one argument fewer",
    "test_partial_rope_*": "the Ascend rope turns the whole head",
    "test_correctness_with_ties*": "the Ascend tvd gives a tie the gradient -0.5",
    "test_row_offset_does_not_wrap_int32*": "its grid is too large for an NPU",
    "test_correctness_*with_other_params*": "in fp32 the reference's own sums, on the CPU, are beyond the tolerance",
    "test_dtensor_*": "Liger picks nccl, as PyPI's torch has it",
}


def failures_and_passes(tmp_path, *arguments):
    """The names of the tests that fail under plain pytest, and how many pass."""
    results = tmp_path / "results.xml"
    plainly = ["-c", "/dev/null", "-p", "no:cacheprovider", "--rootdir", FOLDER, "--junitxml", results]
    command = [FOLDER / "bin/python", "-m", "pytest", "-q", *plainly, *arguments]
    changes = {"HOME": str(tmp_path), "FOOTHILL_CACHE_DIR": CACHE, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = execute(command, cwd=FOLDER, timeout=None, PYTHONPATH=str(KERNELS), **changes)
    assert done.returncode in (0, 1), done.stdout[-4000:] + done.stderr
    cases = [(case.get("name"), {each.tag for each in case}) for case in ElementTree.parse(results).iter("testcase")]
    return [name for name, tags in cases if tags & {"failure", "error"}], sum(not tags for _, tags in cases)


@pytest.mark.parametrize("is_whole", [False, pytest.param(True, marks=pytest.mark.long)], ids=["quickest", "whole"])
def test_ligers_own_tests(is_whole, tmp_path):
    names = sorted(path.stem for path in LIGER.glob("*.py")) if is_whole else LIGERS_QUICKEST
    files = [path for name in names if (path := FOLDER / f"test/transformers/test_{name}.py").exists()]
    # Five of these cases need more than 23 GB.
    sparingly = ["-p", "collecting", "-k", "not (tvd and none-1-4096-128256)"] if is_whole else []
    failures, passes = failures_and_passes(tmp_path, *files, *sparingly)
    print(f"{passes} pass, and {len(failures)} fail")
    assert [name for name in failures if not any(fnmatch.fnmatch(name, known) for known in KNOWN_FAILURES)] == []
    assert passes >= 0.9 * (passes + len(failures)) > 0


@pytest.mark.parametrize(("library", "count"), [("fla", 44), ("gems", 108)])
def test_ascend_kernels_match_their_references(library, count, tmp_path):
    assert failures_and_passes(tmp_path, "--noconftest", KERNELS / f"{library}_kernels.py") == ([], count)


@pytest.mark.parametrize("release", ["3.2.0", "3.9.0"])
def test_the_oldest_and_the_newest_triton(release):
    # Triton's own interpreter needs an older NumPy.
    chosen = ["tests/triton_kernels", "-k", "not (every_type or addresses or interpreter)"]
    done = execute([ROOT / ".venv/bin/pytest", "-q", *chosen], cwd=ROOT, PYTHONPATH=str(FOLDER / release))
    assert done.returncode == 0, done.stdout[-4000:]


@pytest.mark.parametrize("count", [80, pytest.param(1000, marks=pytest.mark.long)])
def test_the_memory_model_agrees_with_the_vendors_compiler(count):
    seeds = runpy.run_path(str(KERNELS / "generated_kernels.py"))["compare"](range(10_000, 10_000 + count))
    assert seeds["fits", "refused"] == []
    judged = sum(len(each) for (theirs, _), each in seeds.items() if theirs != "refused")
    agreed = len(seeds["overflows", "refused"]) + len(seeds["fits", "fits"]) + len(seeds["fits", "doubted"])
    assert agreed >= 0.9 * judged > 0.8 * count
