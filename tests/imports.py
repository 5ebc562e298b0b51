"""Who imports or includes whom, read from the source."""

import ast
import re
from functools import cache

from support import ROOT


def _name_of(path, root):
    return ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


@cache
def python_modules():
    """By dotted name."""
    found = {_name_of(path, ROOT / "python"): path for path in (ROOT / "python/foothill").rglob("*.py")}
    return found | {_name_of(path, ROOT / "python/compat"): path for path in (ROOT / "python/compat").rglob("*.py")}


def _imported(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0, "imports are absolute"
        return [f"{node.module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
        return [name.value for name in node.args[:1] if isinstance(name, ast.Constant)]
    return []


def _module_with(name):
    while "." in name and name not in python_modules() and not re.fullmatch(r"foothill\._(\w+_)?core", name):
        name = name.rpartition(".")[0]
    return name


def imports_of(source):
    """Those inside functions and those by name count too. Another project goes by its top package."""
    return {_module_with(name) for node in ast.walk(ast.parse(source)) for name in _imported(node)}


@cache
def python_graph():
    return {name: imports_of(path.read_text()) - {name} for name, path in python_modules().items()}


@cache
def cpp_graph():
    """A header and its source file are one unit."""
    graph = {}
    for path in (ROOT / "src").rglob("*.[ch]*"):
        name = _name_of(path, ROOT / "src")
        headers = re.findall(r'#include "(.+)\.h"', path.read_text())
        graph.setdefault(name, set()).update({header.replace("/", ".") for header in headers} - {name})
    return graph


def between_folders(graph):
    """Each edge, drawn between the two siblings where its ends part. A package's own file is one of its members."""
    edges = {}
    for user, used in graph.items():
        for other in used & graph.keys():
            ours, theirs = [*user.split("."), "__init__"], [*other.split("."), "__init__"]
            depth = next(at for at, (one, two) in enumerate(zip(ours, theirs, strict=False), 1) if one != two)
            edges.setdefault(".".join(ours[:depth]), set()).add(".".join(theirs[:depth]))
    return edges
