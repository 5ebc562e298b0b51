"""Imports only go down. CMake does the same for the C++ layers."""

import ast
import graphlib
from functools import cache
from pathlib import Path

from support import ROOT

PACKAGE = ROOT / "python/foothill"
VENDOR_NAMES = {path.name for path in (ROOT / "python/compat").iterdir()}


@cache
def imports(path):
    """The modules that a file imports, and the packages that those are in."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return {name.rsplit(".", cut)[0] for name in found for cut in range(name.count(".") + 1)}


def users_of(names):
    return {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py") if imports(path) & names}


def test_no_two_parts_lean_on_each_other():
    parts = {path.stem for path in PACKAGE.iterdir() if path.stem != "__pycache__"}
    users = {part: {Path(user).stem for user in users_of({f"foothill.{part}"})} - {part} for part in parts}
    order = list(graphlib.TopologicalSorter(users).static_order())  # a CycleError names the parts
    assert order.index("_cli") < order.index("_serving") < order.index("_llm") < order.index("_files")


def test_only_the_device_sees_torch():
    assert users_of({"torch"}) == {"_device"}


def test_the_core_does_not_lean_on_the_vendor_names():
    assert users_of(VENDOR_NAMES) == set()


def test_only_the_backend_includes_pytorch():
    including = {
        path.relative_to(ROOT / "src").parts[0]
        for path in (ROOT / "src").rglob("*.[ch]*")
        if any(f"#include <{library}/" in path.read_text() for library in ("ATen", "c10", "torch"))
    }
    assert including == {"backend"}
