"""Writes a setting into the source that makes it. All that need not change stays as it was typed."""

import ast
import difflib
import itertools
import json
import linecache
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from foothill._io import secrets
from foothill._io.reading import Json
from foothill._tile.overrides import OPTIONS
from foothill._tile_tuning.sites import Line

_Edit = tuple[int, int, str]  # from, to, and what goes there


class Uneditable(Exception):
    """Says why."""


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _is_written_out(items: Sequence[ast.expr]) -> bool:
    return not any(isinstance(item, ast.Starred) for item in items)


def _spelled(expression: str, wanted: Any) -> str:
    """A tile whose other parts are taken from the expression."""
    if isinstance(wanted, list):
        return f"[{', '.join(_spelled(f'{expression}[{at}]', each) for at, each in enumerate(wanted))}]"
    return expression if wanted is None else str(wanted)


def _nested(path: Sequence[str], value: str, rest: str = "") -> str:
    """Dicts that have the value at the end of these keys, and all else from the expression `rest`."""
    if not path:
        return value
    key, base = json.dumps(path[0]), f"({rest} or {{}})" if rest and len(path) == 1 else rest
    return f"{{{base and f'**{base}, '}{key}: {_nested(path[1:], value, base and f'{base}.get({key})')}}}"


class _Source:
    def __init__(self, text: str) -> None:
        self._bytes = text.encode()  # which is what a node's columns count
        self._starts = [0, *itertools.accumulate(map(len, self._bytes.splitlines(keepends=True)))]
        self._nodes = list(ast.walk(ast.parse(text)))
        self._aliases = {each.asname: each.name for each in self._nodes if isinstance(each, ast.alias) and each.asname}
        for each in self._nodes:
            if isinstance(each, ast.Assign) and isinstance(each.value, ast.Attribute):
                self._aliases.setdefault(_last_name(each.targets[0]), each.value.attr)

    def _span(self, node: Any) -> tuple[int, int]:
        return self._starts[node.lineno - 1] + node.col_offset, self._starts[node.end_lineno - 1] + node.end_col_offset

    def _text(self, node: ast.AST) -> str:
        return self._bytes[slice(*self._span(node))].decode()

    def _operand(self, node: ast.expr) -> str:
        is_plain = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call))
        return self._text(node) if is_plain else f"({self._text(node)})"

    def _name(self, node: ast.expr) -> str:
        name = _last_name(node.func if isinstance(node, ast.Call) else node)
        return self._aliases.get(name, name)

    def _call(self, number: int, names: Sequence[str]) -> ast.expr:
        """Or a decorator that has no brackets."""
        calls: list[ast.expr] = [each for each in self._nodes if isinstance(each, ast.Call)]
        calls += [each for node in self._nodes for each in getattr(node, "decorator_list", ()) if _last_name(each)]
        found = [
            each for each in calls if self._name(each) in names and each.lineno <= number <= (each.end_lineno or 0)
        ]
        if len(found) != 1:
            raise Uneditable("the line has several such calls" if found else "its call cannot be told in the source")
        return found[0]

    def _appended(self, whole: ast.expr, items: Sequence[ast.AST], text: str) -> _Edit:
        close = self._span(whole)[1] - 1
        if not items:
            return close, close, text
        end = max(self._span(item)[1] for item in items)
        end += len(re.findall(rb"^(?:\s*\))*", self._bytes[end:close])[0])  # the last item's own brackets
        is_listed = self._bytes[:close].rstrip(b" \t").endswith(b"\n")  # with an item to a line
        indent = re.findall(rb"\n([ \t]*)[^\n]*$", self._bytes[: self._span(items[-1])[0]]) if is_listed else None
        return end, end, f",\n{indent[0].decode()}{text}" if indent else f", {text}"

    def _sizes(self, node: ast.expr, wanted: Any) -> Iterator[_Edit]:
        if isinstance(wanted, list) and isinstance(node, (ast.List, ast.Tuple)) and _is_written_out(node.elts):
            for pair in zip(node.elts, wanted, strict=False):
                yield from self._sizes(*pair)
        elif wanted is not None:
            yield *self._span(node), _spelled(self._operand(node), wanted)

    def _tile(self, line: Line, wanted: list[Any]) -> Iterator[_Edit]:
        call = self._call(line.number, (f"set_{line.name}", "options", "set_options"))
        assert isinstance(call, ast.Call)
        keywords = {each.arg: each.value for each in call.keywords}
        if line.name in keywords:
            yield from self._sizes(keywords[line.name], wanted)
        elif None in keywords:
            raise Uneditable("its sizes come from a `**` argument")
        elif _is_written_out(call.args):
            for pair in zip(
                [*call.args, *(keywords[name] for name in "mkn" if name in keywords)], wanted, strict=False
            ):
                yield from self._sizes(*pair)
        elif keywords.keys() & set("mkn"):
            raise Uneditable("its sizes come from both `*` and keywords")
        else:
            first, last = call.args[0], call.args[-1]
            listed = f"[{', '.join(map(self._text, call.args))}]"
            whole = self._operand(first.value) if isinstance(first, ast.Starred) and first is last else listed
            wanted = wanted[:3] if "enable_split_k" in keywords else wanted
            yield self._span(first)[0], self._span(last)[1], _spelled(whole, wanted)[1:-1]

    def _put(self, node: ast.expr, path: Sequence[str], value: str) -> _Edit:
        """Sets a key, or a key's key, of the dict that the node makes."""
        if not path or isinstance(node, ast.Constant):
            return *self._span(node), _nested(path, value)
        if isinstance(node, ast.Call) and self._name(node) == "dict" and not node.args:
            return self._keyword(node, path, value)
        if isinstance(node, ast.Dict):
            for key, item in reversed(list(zip(node.keys, node.values, strict=True))):
                if not isinstance(key, ast.Constant):  # it may set this key too
                    break
                if key.value == path[0]:
                    return self._put(item, path[1:], value)
            if len(path) == 1 or all(isinstance(key, ast.Constant) for key in node.keys):
                return self._appended(node, node.values, _nested(path, value)[1:-1])
        return *self._span(node), _nested(path, value, self._operand(node))

    def _keyword(self, call: ast.Call, path: Sequence[str], value: str) -> _Edit:
        for each in call.keywords:
            if each.arg == path[0]:
                return self._put(each.value, path[1:], value)
        if len(spread := [each.value for each in call.keywords if each.arg is None]) > 1:
            raise Uneditable("it has several `**` arguments")
        if spread:
            return self._put(spread[0], path, value)
        return self._appended(call, [*call.args, *call.keywords], f"{path[0]}={_nested(path[1:], value)}")

    def _option(self, line: Line, value: str) -> _Edit:
        group = f"{OPTIONS[line.name]}_options"
        call = self._call(line.number, ("jit", "options", "set_options", f"set_{group}"))
        if not isinstance(call, ast.Call):
            return *self._span(call), f"{self._text(call)}({group}={_nested([line.name], value)})"
        return self._keyword(call, [line.name] if self._name(call) == f"set_{group}" else [group, line.name], value)

    def changed(self, line: Line, wanted: Any) -> str:
        edits = [self._option(line, repr(wanted))] if line.name in OPTIONS else list(self._tile(line, wanted))
        result = self._bytes
        for start, stop, text in sorted(edits, reverse=True):
            result = result[:start] + text.encode() + result[stop:]
        return result.decode()


def _read(file: str) -> str:
    if not (lines := linecache.getlines(file)):
        raise Uneditable("its source is in no file")
    return "".join(lines)


def check(line: Line, wanted: Any) -> None:
    """Raises Uneditable."""
    _Source(_read(line.file)).changed(line, wanted)


def changed_lines(changes: Mapping[Line, Any]) -> Iterator[Json]:
    """`old` starts at `line`. Either text may have several lines, and neither ends in a newline."""
    for file in sorted({line.file for line in changes}):
        old = new = _read(file)
        # From the end, so that the lines which are still to be changed keep their numbers.
        for line in sorted((line for line in changes if line.file == file), key=lambda line: -line.number):
            new = _Source(new).changed(line, changes[line])
        before, after = old.split("\n"), new.split("\n")
        for kind, start, stop, first, last in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
            if start == stop or first == last:  # so that both sides have a line to show
                start, first = start - 1, first - 1
            pairs = [(before[start:stop], after[first:last])]
            if stop - start == last - first:
                pairs = [([one], [other]) for one, other in zip(*pairs[0], strict=True)]
            for number, (was, becomes) in enumerate(pairs if kind != "equal" else (), start + 1):
                shown = ["\n".join(map(secrets.in_code, lines)) for lines in (was, becomes)]
                yield {"file": file, "line": number, "old": shown[0], "new": shown[1]}
