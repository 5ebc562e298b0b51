"""Gives the launches of a compiled graph the lines that they were traced from."""

import copy
import re
from collections.abc import Callable
from typing import Any

from torch.fx import GraphModule, Node

from foothill._install.owners import is_plumbing

Function = Callable[..., Any]


def frames_of(node: Node) -> list[tuple[str, int, str]]:
    """The file, line and function of each frame of the program, the innermost last."""
    found = re.findall(r'^\s*File "(.*)", line (\d+), in (.*)', node.meta.get("stack_trace") or "", re.MULTILINE)
    return [(file, int(line), function) for file, line, function in found if not is_plumbing(file)]


def _called_from(file: str, line: int, name: str, function: Function) -> Function:
    call = lambda *args, **kwargs: function(*args, **kwargs)  # noqa: E731 (on one line, which becomes that one)
    call.__code__ = call.__code__.replace(co_filename=file, co_firstlineno=line, co_name=name)
    call.__name__ = call.__qualname__ = "traced"
    return call


def _method(name: str) -> Function:
    return lambda self, /, *args, **kwargs: getattr(self, name)(*args, **kwargs)


def with_lines(module: GraphModule) -> Function:
    """Its forward, with each node called through frames that stand for the program's."""
    graph = copy.deepcopy(module.graph)
    for node in graph.nodes:
        if node.op in ("call_function", "call_method") and (frames := frames_of(node)):
            function = _method(node.target) if node.op == "call_method" else node.target
            for frame in reversed(frames):
                function = _called_from(*frame, function)
            node.op, node.target = "call_function", function
    return GraphModule(module, graph).forward
