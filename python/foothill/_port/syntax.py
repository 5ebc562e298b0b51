"""Python source, and findings in it."""

import ast
import re
import warnings

from foothill import _core
from foothill._report.finding import Finding, Place
from foothill._report.places import place_at


def nodes_of(text: str, telltale: str) -> list[ast.AST]:
    """None unless the pattern is in the text, as parsing is slow. Raises SyntaxError."""
    if not re.search(telltale, text):
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are the program's to give
        try:
            return list(ast.walk(ast.parse(text)))
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "it is nested too deep") from None


def dotted(node: ast.AST) -> str:
    """Such as "torch.backends.cudnn". What is not a name or an attribute becomes "?"."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "?", *reversed(names)])


def string(node: ast.AST) -> str:
    """Its text, as far as that is fixed."""
    first = node.values[0] if isinstance(node, ast.JoinedStr) and node.values else node
    return first.value if isinstance(first, ast.Constant) and isinstance(first.value, str) else ""


def finding(kind: str, file: str, line: int, detail: str = "", fix: str = "") -> Finding:
    rule = next(rule for rule in _core.rules() if rule.id == kind)
    at = Place("at", place_at(file, line))
    return Finding(kind, rule.effect, [at], at, fix or rule.remedy, ": ".join(filter(None, (detail, rule.reason))))
