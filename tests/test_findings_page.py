"""The manual has an example of every kind of finding. As written it gives that finding, and with its fix none."""

import contextlib
import gc
import re
import runpy
import warnings

import pytest
import torch
from triton import TritonError

from foothill import _core
from foothill._tile.errors import PyptoError
from support import ROOT, run_source, torchrun, write

PAGE = (ROOT / "docs/reference/findings.md").read_text()
# They change the process for good.
APART = re.compile(r"init_process_group|os\.environ|allow_hf32|import mindiesd|cuda|torchair")
FLAGS = {"capability-needed": ["--keep-going"], "skipped-branch": ["--no-values"], "out-of-memory": ["--ranks=1"]}


def entries():
    """By kind: its words, with its section's; the code that it shares; and its example."""
    start, *sections = re.split(r"^## ", PAGE, flags=re.MULTILINE)
    for section in sections:
        opening, *kinds = re.split(r"^### ", section, flags=re.MULTILINE)
        shared = "".join(
            re.findall(r"```python\n(.*?)```", ("" if "instead" in opening else start) + opening, re.DOTALL)
        )
        for entry in kinds:
            kind, words, diff = re.match(r"`(.+?)`(.*?)```diff\n(.*?)```", entry, re.DOTALL).groups()
            yield kind, (opening.partition("\n")[0] + words, "" if "whole program" in words else shared, diff)


ENTRIES = dict(entries())


@pytest.mark.parametrize("is_fixed", [False, True], ids=["as written", "fixed"])
@pytest.mark.parametrize("kind", ENTRIES)
def test_example(kind, is_fixed, tmp_path, watch):
    _, shared, diff = ENTRIES[kind]
    source = shared + "".join(line[1:] + "\n" for line in diff.splitlines() if line[0] != "+-"[is_fixed])
    if APART.search(source) or kind in FLAGS:
        flags = FLAGS.get(kind, [])
        run = (torchrun if "dist.get_rank()" in source else run_source)(tmp_path, source, *flags)
        found = [each["kind"] for key in ("races", "errors", "warnings", "portability") for each in run.report[key]]
        assert run.status == 0 or not is_fixed, run.stderr
    else:
        gc.collect()
        torch.npu.empty_cache()
        import mindiesd  # noqa: F401

        watch.restart()
        with (
            warnings.catch_warnings(),
            contextlib.suppress(*() if is_fixed else (RuntimeError, PyptoError, TritonError)),
        ):
            warnings.simplefilter("ignore")
            names = runpy.run_path(str(write(tmp_path / "example.py", source)))
            torch.npu.synchronize()
            names.clear()
        found = [each.kind for each in watch.findings().shown]
    assert found == [] if is_fixed else kind in found


def test_every_rule_has_one_with_its_effect():
    effects = {rule.id: rule.effect.replace("race", "error") for rule in _core.rules()}
    assert ENTRIES.keys() == effects.keys()
    for kind, (words, _, _) in ENTRIES.items():
        assert effects[kind] in words.lower().split(".")[0].split(), kind


def test_it_names_the_unlisted_operators():
    kind = "unlisted-operator"
    names = [name for row in _core.rows() if kind in row.rules for name in row.names.removeprefix("aten::").split()]
    named = re.findall("`([a-z_2]+)`", ENTRIES[kind][0])
    assert all(any(word in name for word in named) for name in names)
    assert all(any(word in name for name in names) for word in named)
