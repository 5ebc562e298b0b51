"""Tests for CUDA that are false on the NPU.

transfer_to_npu leaves torch.device alone. So a device that the program spelt out stays "cuda", and only one that came
from a tensor is "npu". A name counts as either if everything that its file assigns to it does.
"""

import ast
import collections
import enum
from collections.abc import Iterator

from foothill._port.syntax import dotted, finding, string
from foothill._report.finding import Finding

TELLTALE = "cuda"

# The `device` of these is an option of the program, and not a tensor's.
_OPTIONS = ("args", "cfg", "conf", "config", "flags", "hparams", "opt", "options", "opts", "settings")
_DEEPEST = 8  # names, each assigned from the next


class _Is(enum.Enum):
    NPU = enum.auto()  # a tensor's device
    NPU_TEXT = enum.auto()  # its type, or all of it as a string
    CUDA = enum.auto()
    CUDA_TEXT = enum.auto()
    CPU = enum.auto()
    OTHER = enum.auto()


_AS_TEXT = {_Is.NPU: _Is.NPU_TEXT, _Is.CUDA: _Is.CUDA_TEXT}


class _Values:
    def __init__(self, nodes: list[ast.AST]) -> None:
        self._assigned: dict[str, list[ast.AST]] = collections.defaultdict(list)
        for node in nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._assigned[dotted(target)].append(node.value)
        self._known: dict[str, _Is] = {}

    def _either(self, nodes: list[ast.AST], depth: int) -> _Is:
        kinds = {self.of(node, depth + 1) for node in nodes} - {_Is.CPU}
        return kinds.pop() if len(kinds) == 1 else _Is.OTHER if kinds else _Is.CPU

    def of(self, node: ast.AST, depth: int = 0) -> _Is:
        if depth > _DEEPEST:
            return _Is.OTHER
        if text := string(node):
            return _Is.CUDA_TEXT if text.partition(":")[0] == "cuda" else _Is.CPU if text == "cpu" else _Is.OTHER
        if "?" not in (name := dotted(node)) and name in self._assigned:
            if name not in self._known:
                self._known[name] = _Is.OTHER  # while it is being worked out
                self._known[name] = self._either(self._assigned[name], depth)
            return self._known[name]
        match node:
            case ast.IfExp():
                return self._either([node.body, node.orelse], depth)
            case ast.Tuple(elts) | ast.List(elts) | ast.Set(elts):
                has_cuda = any(self.of(item, depth + 1) is _Is.CUDA_TEXT for item in elts)
                return _Is.CUDA_TEXT if has_cuda else _Is.OTHER
            case ast.Attribute(attr="device"):
                return _Is.OTHER if dotted(node.value).rpartition(".")[2].lower() in _OPTIONS else _Is.NPU
            case ast.Attribute(inner, "type") | ast.Call(ast.Name("str"), [inner]):
                return _AS_TEXT.get(self.of(inner, depth + 1), _Is.OTHER)
            case ast.Call(function, [first, *_]) if dotted(function) == "torch.device":
                kind = self.of(first, depth + 1)
                return {_Is.CUDA_TEXT: _Is.CUDA, _Is.NPU_TEXT: _Is.NPU}.get(kind, kind)
        return _Is.OTHER


def _operands(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]):
            return [left, right]
        case ast.Call(ast.Attribute(text, "startswith"), [start]):
            return [text, start]
    return []


def _provided_for(nodes: list[ast.AST]) -> set[ast.AST]:
    """Those in a condition, or a chain of them, that asks for the NPU too."""
    found: set[ast.AST] = set()
    for node in nodes:
        tests: list[ast.AST] = [node] if isinstance(node, ast.BoolOp | ast.Compare | ast.Call) else []
        while isinstance(node, ast.If | ast.IfExp):
            tests.append(node.test)
            node = node.orelse if isinstance(node, ast.IfExp) else (node.orelse or [ast.Pass()])[0]
        if isinstance(node, ast.Call) and not _operands(node):
            continue
        inside = [part for test in tests for part in ast.walk(test)]
        if any(string(part).startswith("npu") or getattr(part, "attr", "") == "is_npu" for part in inside):
            found.update(inside)
    return found


def in_python(file: str, nodes: list[ast.AST]) -> Iterator[Finding]:
    values, provided_for = _Values(nodes), _provided_for(nodes)
    for node in nodes:
        if isinstance(node, ast.Attribute) and dotted(node) == "torch.version.cuda":
            fix = "test torch.cuda.is_available(), and drop what depends on CUDA's release"
            yield finding("cuda-branch", file, node.lineno, "torch.version.cuda is None", fix)
        if not isinstance(node, ast.expr) or node in provided_for:
            continue
        kinds = set(map(values.of, _operands(node)))
        if kinds == {_Is.NPU_TEXT, _Is.CUDA_TEXT}:
            fix = 'compare with "npu"'
            yield finding("cuda-branch", file, node.lineno, 'a tensor\'s device is "npu"', fix)
        elif kinds == {_Is.NPU, _Is.CUDA}:
            fix = 'compare with torch.device("npu", index)'
            yield finding("cuda-branch", file, node.lineno, 'a tensor\'s device is "npu"', fix)


def when_compiled(file: str, line: int) -> Finding:
    return finding("cuda-branch", file, line, "under torch.compile, is_cuda is false", 'test device.type == "npu"')
