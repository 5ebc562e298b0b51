"""Follows a shell script to the commands that it would run. Nothing is ever run.

Where a condition cannot be decided from the script alone, it is followed both ways.
"""

import contextlib
import dataclasses
import fnmatch
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from tree_sitter import Node

from foothill._io import reading
from foothill._io.errors import InputError
from foothill._io.open_words import as_written, left_open, parts_of
from foothill._io.shell_expansion import Scope, text_of, truth
from foothill._io.shell_parsing import parse

_MOST_PATHS = 256
_MOST_STEPS = 50_000  # over all paths
_DEEPEST = 40
_SUCCEED = ("true", ":", "cd", "mkdir", "sleep", "echo", "set", "pushd", "popd", "ulimit")
# What is without these cannot change a command that starts a server.
_MATTERS = re.compile(
    r"[\w\]+]=|vllm|\b(source|eval|export|unset|read|shift)\b|(^|[;&|]|then|else|do)\s*(\.\s|\"?\$)", re.M
)
_SETS_UP_A_TOOL = re.compile(r"(set_?env\.(ba)?sh|activate|conda\.sh|bashrc|profile)$")


@dataclasses.dataclass
class Command:
    line: int
    words: list[str]
    exports: dict[str, str]
    sourced: list[str]  # files that were sourced before it, and not read
    has_further_lines: bool = False  # with no backslash before them

    @property
    def unread(self) -> list[str]:
        """Those that may set the script's own variables."""
        return [as_written(file) for file in self.sourced if not _SETS_UP_A_TOOL.search(file)]


@dataclasses.dataclass
class Path:
    """One way through a script."""

    commands: list[Command]
    choices: list[tuple[int, bool]]  # the line of each condition that is not known, and what it was taken for
    fails: bool = False  # it ends at an `exit` with an error


class _Leave(Exception):
    """By `exit`, `return`, `break` or `continue`."""


def _leaves(nodes: Iterable[Node]) -> Iterator[Node]:
    """Of a test, whose operators the parser does not group as bash does."""
    for node in nodes:
        yield from (
            _leaves(node.children) if re.fullmatch(r"(unary|binary|parenthesized)_expression", node.type) else [node]
        )


def _line(node: Node) -> int:
    return node.start_point[0] + 1


class _Walk:
    def __init__(self, where: str, planned: Sequence[bool], steps: Iterator[int], may_fail: bool) -> None:
        self.scope = Scope(where, {"0": [os.path.abspath(where)]} if os.path.isfile(where) else {})
        self.path = Path([], [])
        self._planned, self._steps, self._may_fail = planned, steps, may_fail
        self._defaulted: dict[str, int] = {}  # how many commands came before each NAME=${NAME:-default}
        self._exported: dict[str, None] = {}
        self._exports_all = False
        self._functions: dict[str, Node] = {}
        self._sourced: list[str] = []
        self._shadowed: list[dict[str, list[str] | None]] = []  # by the locals of each function under way
        self._depth = 0

    def _error(self, node: Node, problem: str) -> InputError:
        return InputError(f"{self.scope.where}: line {_line(node)}: {problem}")

    def _decide(self, node: Node, status: bool | None) -> bool:
        if status is None:
            made = len(self.path.choices)
            status = self._planned[made] if made < len(self._planned) else True
            self.path.choices.append((_line(node), status))
        return status

    def _matters(self, node: Node) -> bool:
        text = text_of(node)
        return bool(_MATTERS.search(text) or self._functions.keys() & set(re.findall(r"[\w.:-]+", text)))

    def run_all(self, nodes: Iterable[Node]) -> bool | None:
        """Whether the last succeeds, if that is known."""
        status: bool | None = True
        for node in nodes:
            status = status if node.type == "comment" else self._run(node)
        return status

    def _run(self, node: Node) -> bool | None:
        if next(self._steps, None) is None or self._depth > _DEEPEST:
            raise self._error(node, "the script loops or nests too much to be followed; paste its command alone")
        handler = getattr(self, f"_{node.type}", None)
        if node.is_error or (node.has_error and node.type in ("command", "variable_assignment", "declaration_command")):
            raise self._error(node, "this is no shell syntax; look for an open quotation mark or bracket")
        self._depth += 1
        try:
            return handler(node) if handler else self.run_all(node.named_children)
        finally:
            self._depth -= 1

    def _nested(self, text: str, node: Node) -> None:
        """A script that another shell runs."""
        first, saved = len(self.path.commands), dict(self.scope.variables)
        with contextlib.suppress(_Leave):
            self.run_all([parse(as_written(text), self.scope.where)])
        self.scope.variables = saved
        for command in self.path.commands[first:]:
            command.line = _line(node)

    def _subshell(self, node: Node) -> bool | None:
        saved = dict(self.scope.variables), dict(self._exported)
        try:
            return self.run_all(node.named_children)
        except _Leave:
            return None
        finally:
            self.scope.variables, self._exported = saved

    def _function_definition(self, node: Node) -> bool:
        self._functions[text_of(node.named_children[0])] = node.child_by_field_name("body") or node.named_children[-1]
        return True

    def _variable_assignment(self, node: Node) -> bool:
        target, value = node.named_children[0], node.child_by_field_name("value")
        name = text_of(target.child_by_field_name("name") or target)
        if value is not None and re.match(rf'"?\$\{{{re.escape(name)}:?-', text_of(value)):
            self._forget_default(name)
        adds = any(child.type == "+=" for child in node.children)
        before = self.scope.variables.get(name, [left_open(f"${name}")]) if adds else []
        if target.type == "subscript":
            items = [left_open(f"${{{name}[@]}}")]
        elif value is not None and value.type == "array":
            items = self.scope.variables.get(name, []) * adds + self.scope.words(value.named_children)
        else:
            items = ["".join(before[:1]) + self.scope.value(value)]
        self.scope.assign(name, items)
        if self._exports_all:
            self._exported[name] = None
        return True

    def _forget_default(self, name: str) -> None:
        """Where several servers' scripts are pasted together, each has its own defaults."""
        since = self.path.commands[self._defaulted.get(name, len(self.path.commands)) :]
        if any("serve" in command.words for command in since):
            self.scope.variables.pop(name, None)
        if name not in self.scope.variables:
            self._defaulted[name] = len(self.path.commands)

    def _declaration_command(self, node: Node) -> bool:
        keyword = text_of(node.children[0])
        exports = keyword == "export" or any(re.fullmatch(r"-\w*x\w*", text_of(each)) for each in node.named_children)
        for child in node.named_children:
            name = text_of(child).partition("=")[0].strip("+\"'")
            if keyword in ("local", "declare") and self._shadowed:
                self._shadowed[-1].setdefault(name, self.scope.variables.get(name))
            if child.type == "variable_assignment":
                self._variable_assignment(child)
            elif "=" in text_of(child):
                self.scope.assign(name, [self.scope.value(child).partition("=")[2]])
            if exports and name.isidentifier():
                self._exported[name] = None
        return True

    def _unset_command(self, node: Node) -> bool:
        for name in map(text_of, node.named_children):
            self.scope.variables[name] = []
            self._exported.pop(name, None)
        return True

    def _negated_command(self, node: Node) -> bool | None:
        status = self.run_all(node.named_children)
        return None if status is None else not status

    def _pipeline(self, node: Node) -> None:
        self.run_all(node.named_children)

    def _compound_statement(self, node: Node) -> bool | None:
        return (
            self._arithmetic(text_of(node)[2:-2])
            if text_of(node).startswith("((")
            else self.run_all(node.named_children)
        )

    def _arithmetic(self, expression: str) -> bool | None:
        step = re.fullmatch(r"\s*(?:(\+\+|--)(\w+)|(\w+)\s*(?:(\+\+|--)|([-+*]?)=(?!=)(.+)))\s*", expression)
        if step:
            name, sign = step[2] or step[3], (step[1] or step[4] or step[5])[:1]
            expression = f"{name}{sign}({step[6] or 1})" if sign else step[6]
        number = self.scope.number(expression)
        if step:
            self.scope.assign(name, [left_open(f"${name}") if number is None else str(number)])
        return None if number is None else number != 0

    def _list(self, node: Node) -> bool | None:
        left, *_, right = node.named_children
        status = self._run(left)
        if status is None and not self._matters(right):
            return None
        status = self._decide(left, status)
        return self._run(right) if status == any(child.type == "&&" for child in node.children) else status

    def _test_command(self, node: Node) -> bool | None:
        if text_of(node).startswith("(("):
            return self._arithmetic(text_of(node)[2:-2])
        words = [self.scope.value(leaf) if leaf.is_named else text_of(leaf) for leaf in _leaves(node.children[1:-1])]
        # As in [ -z "$TP" ] && TP=2, which is a way to give a default.
        unset = re.fullmatch(r"-z \$\{?(\w+)\}?", as_written(" ".join(words)))
        if unset and parts_of(words[1]) and node.parent and f"{unset[1]}=" in text_of(node.parent):
            return True
        return truth(words)

    def _if_statement(self, node: Node) -> bool | None:
        if not self._matters(node):
            return None
        others = [child for child in node.named_children if child.type in ("elif_clause", "else_clause")]
        for clause in (node, *others):
            then = next((child.start_byte for child in clause.children if child.type == "then"), 0)
            parts = [child for child in clause.named_children if child not in others]
            if self._decide(clause, self.run_all(part for part in parts if part.start_byte < then)):
                return self.run_all(part for part in parts if part.start_byte > then)
        return True

    def _case_statement(self, node: Node) -> bool | None:
        value = self.scope.value(node.child_by_field_name("value"))
        for item in (child for child in node.named_children if child.type == "case_item" and self._matters(node)):
            patterns = item.children_by_field_name("value")
            texts = list(map(self.scope.value, patterns))
            matches = "*" in texts or (None if parts_of(value) else any(fnmatch.fnmatchcase(value, t) for t in texts))
            if self._decide(item, matches):
                return self.run_all(child for child in item.named_children if child not in patterns)
        return None

    def _turn(self, loop: Node, is_known: bool = True) -> bool:
        """Runs a loop's body, and says whether the loop goes on."""
        first = len(self.path.commands)
        try:
            self.run_all(loop.children_by_field_name("body"))
        except _Leave as leave:
            if leave.args[0] not in ("break", "continue"):
                raise
            return bool(leave.args[0] == "continue") and is_known
        finally:
            if not is_known and any("vllm" in word for each in self.path.commands[first:] for word in each.words[:3]):
                raise self._error(loop, "it cannot be told how many servers this loop starts; paste the commands")
        return is_known

    def _for_statement(self, node: Node) -> None:
        values = node.children_by_field_name("value")
        items = self.scope.words(values) if values else self.scope.variables.get("@")
        for item in (items or []) if self._matters(node) else []:
            self.scope.assign(text_of(node.named_children[0]), [item])
            if item != left_open("$@") and not self._turn(node, not (parts_of(item) or "*" in item)):
                break

    def _c_style_for_statement(self, node: Node) -> None:
        start, condition, step = [*text_of(node).partition("((")[2].partition("))")[0].split(";"), "", ""][:3]
        self._arithmetic(start)
        while self._matters(node) and (goes_on := self._arithmetic(condition)) is not False:
            if not self._turn(node, goes_on is not None):
                break
            self._arithmetic(step)

    def _while_statement(self, node: Node) -> None:
        conditions = [each for each in node.children_by_field_name("condition") if each.is_named]
        # Such a loop starts a server again once it has ended.
        is_endless = [text_of(each) for each in conditions] in (["true"], [":"])
        while self._matters(node):
            status = self.run_all(conditions)
            if self._decide(node, status) == (node.children[0].type == "until"):
                break
            if not self._turn(node, status is not None) or is_endless:
                break

    def _redirected_statement(self, node: Node) -> bool | None:
        body, first = node.child_by_field_name("body"), len(self.path.commands)
        redirects = [child for child in node.named_children if child != body]
        status = self._run(body) if body else None
        # The parser takes the words after a redirection for more files.
        further = [each for redirect in redirects for each in redirect.children_by_field_name("destination")[1:]]
        if further and self.path.commands:
            self.path.commands[-1].words += self.scope.words(further)
        texts = [part for redirect in redirects for part in redirect.named_children if part.type == "heredoc_body"]
        words = [word for command in self.path.commands[first:] for word in command.words]
        is_script = re.search(r"sh\b", " ".join([*words, text_of(node).partition("\n")[0]]))
        for text in texts if is_script else ():
            self._nested(text_of(text), node)
        return status

    def _command(self, node: Node) -> bool | None:
        settings = [child for child in node.named_children if child.type == "variable_assignment"]
        parts = [child for child in node.named_children if child not in settings and "redirect" not in child.type]
        words = self.scope.words(parts)
        if not words:
            return True
        name, commands = words[0], self.path.commands
        is_value = bool(commands) and commands[-1].words[-1].startswith("-") and re.match(r"[{\[\d]", name)
        if commands and (re.match(r"--?[A-Za-z]", name) or is_value):
            commands[-1].words += words
            commands[-1].has_further_lines = True
            return None
        if name in self._functions:
            return self._call(self._functions[name], words[1:])
        if (status := self._built_in(node, words)) is not None:
            return status
        own = {
            text_of(each.named_children[0]): self.scope.value(each.child_by_field_name("value")) for each in settings
        }
        exports = {
            name: " ".join(self.scope.variables[name]) for name in self._exported if name in self.scope.variables
        }
        commands.append(Command(_line(node), words, exports | own, list(self._sourced)))
        for before, word in itertools.pairwise(words):
            if "vllm" in word and " " in word and (re.fullmatch(r"-\w*c", before) or name in ("ssh", "tmux", "screen")):
                saved = dict(self.scope.variables), self._exported
                self.scope.variables |= {name: [value] for name, value in own.items()}
                self._exported = self._exported | dict.fromkeys(own)
                self._nested(word, node)
                self.scope.variables, self._exported = saved
        if name == "exec" and len(words) > 1 and node.next_named_sibling is None:
            raise _Leave("exit")
        return True if name in _SUCCEED else None

    def _built_in(self, node: Node, words: list[str]) -> bool | None:
        """None for any other command."""
        name, *rest = words
        is_failure = name == "exit" and bool(re.fullmatch(r"-?[1-9]\d*", "".join(rest)))
        if is_failure and not self._may_fail:
            return False
        if name in ("exit", "return", "break", "continue"):
            raise _Leave(name, is_failure)
        if name in ("false", "getopts"):  # the script is taken to have no arguments
            return False
        if name == "eval":
            self.run_all([parse(as_written(" ".join(rest)), self.scope.where)])
        elif name in ("source", ".") and rest:
            self._source(rest[0])
        elif name == "shift" and "@" in self.scope.variables:
            self.scope.assign("@", self.scope.variables["@"][self.scope.number("".join(rest) or "1") or 0 :])
        elif name == "set" and "--" in rest:
            self.scope.assign("@", rest[rest.index("--") + 1 :])
        elif name == "set" and (switch := next((each for each in rest if re.fullmatch(r"[-+]\w*a\w*", each)), None)):
            self._exports_all = switch.startswith("-")
        else:
            for variable in filter(str.isidentifier, rest) if name in ("read", "mapfile", "readarray") else ():
                self.scope.assign(variable, [left_open(f"$({name} {variable})")])
            return None
        return True

    def _source(self, file: str) -> None:
        beside = os.path.join(os.path.dirname("".join(self.scope.variables.get("0", []))), file)
        path = next(filter(os.path.isfile, (file, beside)), None)
        if path is None or _SETS_UP_A_TOOL.search(file):
            self._sourced.append(file)
        else:
            self._call(parse(reading.read_text(path, 1 << 20), path), self.scope.variables.get("@"))

    def _call(self, body: Node, arguments: list[str] | None) -> bool | None:
        self._shadowed.append({"@": self.scope.variables.pop("@", None)})
        self.scope.variables |= {} if arguments is None else {"@": arguments}
        try:
            return self._run(body)
        except _Leave as leave:
            if leave.args[0] == "exit":
                raise
            return None
        finally:
            for name, items in self._shadowed.pop().items():
                self.scope.variables.pop(name, None)
                self.scope.variables |= {} if items is None else {name: items}


def paths(text: str, where: str) -> list[Path]:
    """In order, from the one on which every condition that is not known holds. A script passes its own checks."""
    root, steps = parse(text, where), iter(range(_MOST_STEPS))
    return [path for path in _paths(root, where, steps, True) if not path.fails] or list(
        _paths(root, where, steps, False)
    )


def _paths(root: Node, where: str, steps: Iterator[int], may_fail: bool) -> Iterator[Path]:
    planned: list[bool] = []
    for _ in range(_MOST_PATHS):
        walk = _Walk(where, planned, steps, may_fail)
        try:
            walk.run_all([root])
        except _Leave as leave:
            walk.path.fails = leave.args[1:] == (True,)
        yield walk.path
        planned = [choice for _, choice in walk.path.choices]
        while planned and not planned[-1]:
            planned.pop()
        if not planned:
            return
        planned[-1] = False
    raise InputError(f"{where}: it has too many conditions that depend on its machine; paste its command alone")
