"""Imports only go down. CMake does the same for the C++ layers."""

import ast

from support import ROOT

PACKAGE = ROOT / "python/foothill"
VENDOR_NAMES = {path.name for path in (ROOT / "python/compat").iterdir()}


def imports(path):
    found = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return found


def users_of(names):
    return {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py") if imports(path) & names}


def test_only_the_device_sees_torch():
    assert users_of({"torch"}) == {"_device", "compile.py"}


def test_the_core_does_not_lean_on_the_vendor_names():
    assert users_of(VENDOR_NAMES) == {"_pytest_checker.py"}  # which loads the device as a program would


def test_only_the_backend_includes_pytorch():
    including = {
        path.relative_to(ROOT / "src").parts[0]
        for path in (ROOT / "src").rglob("*.[ch]*")
        if any(f"#include <{library}/" in path.read_text() for library in ("ATen", "c10", "torch"))
    }
    assert including == {"backend"}
