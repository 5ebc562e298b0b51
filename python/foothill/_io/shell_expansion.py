"""Expands the words of a parsed script as bash would, as far as the script itself says what they are."""

import ast
import dataclasses
import fnmatch
import itertools
import operator
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tree_sitter import Node

from foothill._io.errors import InputError
from foothill._io.open_words import FIELD, as_written, left_open, parts_of

MAX_CHARACTERS = 1 << 16
# A <placeholder> has these for its brackets while it is parsed, or it would be a redirection.
BRACKETS = "\ue002", "\ue003"

_BACK = str.maketrans(dict(zip(BRACKETS, "<>", strict=True)))
_MOST_ITEMS = 4096
_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.LShift: lambda value, bits: value << min(bits, 63),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def text_of(node: Node) -> str:
    return (node.text or b"").decode().translate(_BACK)


def _evaluate(node: Any) -> int:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.UnaryOp):
        return _OPERATORS[type(node.op)](_evaluate(node.operand))
    kind, right = (node.ops[0], node.comparators[0]) if isinstance(node, ast.Compare) else (node.op, node.right)
    return int(_OPERATORS[type(kind)](_evaluate(node.left), _evaluate(right)))


def _counting(numbers: list[str]) -> list[str] | None:
    """From the first to the last, as `seq` and {a..b} do."""
    if not 0 < len(numbers) < 4 or not all(re.fullmatch(r"-?\d{1,9}", each) for each in numbers):
        return None
    first, step, last = map(
        int, [*["1"] * (len(numbers) == 1), *numbers[:-1], *["1"] * (len(numbers) < 3), numbers[-1]]
    )
    return list(map(str, range(first, last + 1, step or 1)[:_MOST_ITEMS]))


def truth(words: list[str]) -> bool | None:
    """Of the words of a test, if the script alone decides it."""
    for signs, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
        if any(sign in words[1:] for sign in signs) and "(" not in words:
            truths = [
                truth(list(part)) for is_sign, part in itertools.groupby(words, signs.__contains__) if not is_sign
            ]
            return decisive if decisive in truths else None if None in truths else not decisive
    if any(map(parts_of, words)):
        return None
    match words:
        case ["!", _, *_]:
            inner = truth(words[1:])
            return None if inner is None else not inner
        case [word] | ["-n", word]:
            return bool(word)
        case ["-z", word]:
            return not word
        case [left, "=" | "==" | "!=" as sign, right]:
            return fnmatch.fnmatchcase(left, right) == (sign != "!=")
        case [left, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge" as sign, right] if (left + right)[:40].isdecimal():
            return bool(getattr(operator, sign[1:])(int(left[:20] or 0), int(right[:20] or 0)))
    return None


@dataclasses.dataclass
class Scope:
    """Every variable is a list, most of them of one item. `@` has the arguments."""

    where: str
    variables: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def assign(self, name: str, items: list[str]) -> None:
        if sum(map(len, items)) + len(items) > MAX_CHARACTERS:
            raise InputError(f"{self.where}: its variables come to more than {MAX_CHARACTERS:,} characters")
        self.variables[name] = items

    def value(self, node: Node | None) -> str:
        """As in an assignment, where nothing is split."""
        return "" if node is None else "".join(" " if text is None else text for text, _ in self._pieces(node, True))

    def _all_pieces(self, nodes: Iterable[Node]) -> Iterator[tuple[str | None, bool]]:
        end = None
        for node in (node for node in nodes if node.type != "comment"):
            # The parser takes some words for two, as where an escape follows a quotation.
            yield from [(None, False)] * (node.start_byte != end or (node.text or b"")[:1].isspace())
            yield from self._pieces(node, False)
            end = node.end_byte

    def words(self, nodes: Iterable[Node]) -> list[str]:
        words: list[str | None] = []
        for text, splits in self._all_pieces(nodes):
            if text is None:
                words.append(None)
            elif not splits:
                words[-1] = (words[-1] or "") + text
            else:
                for match in FIELD.finditer(text):
                    words += [None] * (match.start() > 0)
                    words[-1] = (words[-1] or "") + match[0]
                words += [None] * text[-1:].isspace()
        return [word for word in words if word is not None]

    def number(self, expression: str) -> int | None:
        def value(match: re.Match[str]) -> str:
            if match["count"]:
                return str(len(self.variables.get(match["count"], [])))
            return "".join(self._items(match["name"]) or ["?"])

        try:
            names = r"\$\{#(?P<count>\w+)\[[@*]\]\}|(?:\$(\{)?|(?=[A-Za-z_]))(?P<name>\w+|#)(?(2)\})"
            return _evaluate(ast.parse(re.sub(names, value, expression).strip(), mode="eval").body)
        except (SyntaxError, ValueError, AttributeError, KeyError, ZeroDivisionError, RecursionError, MemoryError):
            return None

    def _items(self, name: str) -> list[str] | None:
        arguments = self.variables.get("@")
        if name.isdecimal() and name != "0":
            return (arguments and arguments[int(name[:9]) - 1 :][:1]) or None
        if name == "#":
            return [str(len(arguments or []))]
        return self.variables.get({"*": "@", "BASH_SOURCE": "0"}.get(name, name))

    def _open(self, node: Node) -> list[str]:
        """With the script's own variables that it needs, so that it can be pasted by itself."""
        source = text_of(node).strip()
        names = [name for name in dict.fromkeys(re.findall(r"\$\{?#?([A-Za-z_]\w*)", source)) if name in self.variables]
        settings = "".join(f"{name}={shlex.quote(as_written(' '.join(self.variables[name])))}; " for name in names)
        is_plain = not settings and source.startswith("$")
        return [left_open(source if is_plain else f'$({settings}echo "{source}")')]

    def _expansion(self, node: Node, is_quoted: bool) -> list[str]:
        subject, *rest = node.named_children or [node]
        index = subject.child_by_field_name("index")
        name = text_of(subject.child_by_field_name("name") or subject)
        items = self._items(name)
        is_list = name in "@*" or (index is not None and text_of(index) in "@*")
        if items is not None and not is_list:
            position = 0 if index is None else self.number(text_of(index))
            items = self._open(node) if position is None else items[position:][:1] or None
        signs = "".join(text_of(sign) for sign in node.children if not sign.is_named).strip("${} \t\n")
        is_set = items is not None and (":" not in signs or any(items))
        if signs == "#" and is_list and text_of(node).startswith("${#"):
            return [str(len(items or []))]
        if signs.lstrip(":") == "+":
            return self._operand(rest, is_quoted) if is_set else []
        if signs.lstrip(":") in ("-", "=") and not is_set:
            default = self._operand(rest, is_quoted)
            if signs.endswith("="):
                self.assign(name, [" ".join(default)])
            return default
        if items is None or signs.lstrip(":") not in ("", "-", "=", "?"):
            return self._open(node)
        return [" ".join(items)] if "*" in (name, index and text_of(index)) else items

    def _operand(self, nodes: list[Node], is_quoted: bool) -> list[str]:
        if len(nodes) == 1 and nodes[0].type == "string":
            return self.words(nodes)
        return ["".join(map(self.value, nodes))] if nodes or is_quoted else []

    def _here_document(self, statement: Node) -> str | None:
        parts = {child.type: child for child in statement.named_children[-1].named_children}
        if not {"heredoc_start", "heredoc_body"} <= parts.keys() <= {"heredoc_start", "heredoc_body", "heredoc_end"}:
            return None
        body = parts["heredoc_body"]
        source = body.text or b""
        for child in reversed([child for child in body.named_children if child.type != "heredoc_content"]):
            start, end = child.start_byte - body.start_byte, child.end_byte - body.start_byte
            source = source[:start] + self.value(child).encode() + source[end:]
        return source.decode().translate(_BACK).rstrip("\n")

    def _substitution(self, node: Node) -> list[str]:
        (command, *others) = node.named_children or [node]
        if re.match(r"cat\s*<<", text_of(command)) and (document := self._here_document(command)) is not None:
            return [document]
        if command.type == "command" and not others:
            name, *words = self.words(command.named_children) or [""]
            if name == "echo" and not "".join(words[:1]).startswith("-"):
                return [" ".join(words)]
            if name == "printf" and words and len(texts := re.split("%[sd]", words[0])) == len(words):
                return ["".join(map(operator.add, texts, [*words[1:], ""])).replace("\\n", "\n").rstrip("\n")]
            if name == "seq" and (numbers := _counting(words)) is not None:
                return [" ".join(numbers)]
            if name == "dirname" and len(words) == 1 and not parts_of(words[0]):
                return [words[0].rpartition("/")[0] or "."]
        return self._open(node)

    def _pieces(self, node: Node, is_quoted: bool) -> Iterator[tuple[str | None, bool]]:
        """Texts, each with whether it is split at white space. None is the end of a word."""
        kind, text = node.type, text_of(node)
        if kind == "raw_string":
            yield text[1:-1], False
        elif kind == "ansi_c_string":
            yield text[2:-1].encode("latin-1", "backslashreplace").decode("unicode_escape", "backslashreplace"), False
        elif kind == "string":
            yield from self._string(node)
        elif kind in ("concatenation", "command_name"):
            for child in node.children:
                yield from self._pieces(child, is_quoted)
        elif (items := self._substituted(node, is_quoted)) is not None:
            keeps_words = kind == "expansion" and any(child.type == "string" for child in node.named_children)
            for at, item in enumerate(items):
                yield from [(None, False)] * (at > 0)
                yield item, not (is_quoted or keeps_words)
        else:
            word = re.sub(r"\\(.)", lambda match: match[1].strip("\n"), (node.text or b"").decode(), flags=re.DOTALL)
            word = word.replace(BRACKETS[0], "\ue000<").replace(BRACKETS[1], ">\ue001")
            is_first = node.parent is None or node.parent.type != "concatenation" or node.prev_sibling is None
            yield re.sub(r"^~\w*(?=/|$)", lambda match: left_open(match[0]), word) if is_first else word, False

    def _substituted(self, node: Node, is_quoted: bool) -> list[str] | None:
        """None for plain text."""
        if node.type in ("simple_expansion", "expansion"):
            return self._expansion(node, is_quoted)
        if node.type == "command_substitution":
            return self._substitution(node)
        if node.type == "arithmetic_expansion":
            number = self.number(text_of(node).removeprefix("$").strip("[]"))
            return self._open(node) if number is None else [str(number)]
        if node.type == "brace_expression":
            return _counting(text_of(node).strip("{}").split("..")) or self._open(node)
        return self._open(node) if node.type == "process_substitution" else None

    def _string(self, node: Node) -> Iterator[tuple[str | None, bool]]:
        source, position = node.text or b"", 1
        expansions = [child for child in node.named_children if child.type != "string_content"]
        for child in [*expansions, None]:
            # The parser may count the white space before an expansion as a part of it.
            start = len(source) - 1
            if child is not None:
                start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
            literal = source[position:start].decode().translate(_BACK)
            if literal or not (expansions and "@" in text_of(node)):
                yield re.sub(r'\\([$`"\\\n])', lambda match: match[1].strip("\n"), literal), False
            if child is not None:
                yield from self._pieces(child, True)
                position = child.end_byte - node.start_byte
