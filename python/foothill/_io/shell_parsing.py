"""Parses a pasted shell script."""

import functools
import re

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from foothill._io.errors import InputError
from foothill._io.shell_expansion import BRACKETS, MAX_CHARACTERS


@functools.cache
def _parser() -> tree_sitter.Parser:
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def parse(text: str, where: str) -> Node:
    """After mending what pasting does to a script. Lines keep their numbers."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{where}: a command may have at most {MAX_CHARACTERS:,} characters")
    text = re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")
    text = re.sub(r"(?m)^[ \t]*(```\w*$|\$ )", "", re.sub(r"\\[ \t]+(#.*)?\n", "\\\\\n", text))
    text = re.sub(r"(?<!<)<((?:\d+_)?[^\W\d](?:[\w .,:/|-]{0,60}\w)?)>", rf"{BRACKETS[0]}\1{BRACKETS[1]}", text)
    # The parser would go on past an empty line after a backslash, and bash does not.
    text = re.sub(r"\\\n(?=[ \t]*(\n|#|\Z))", "\n", text + "\n")
    source = text.encode(errors="backslashreplace")
    root = _parser().parse(source).root_node
    # It also misses the variable in some words, such as x$A-$B, unless that has braces.
    for name in reversed(list(re.finditer(rb"\$(\w+)", source))):
        dollar = root.descendant_for_byte_range(name.start(), name.start() + 1)
        if dollar and dollar.type == "$" and dollar.parent and dollar.parent.type != "simple_expansion":
            source = b"%s${%s}%s" % (source[: name.start()], name[1], source[name.end() :])
    return _parser().parse(source).root_node
