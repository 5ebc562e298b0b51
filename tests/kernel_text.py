"""Triton kernels from a few lines of text, for tests that vary the text."""

import itertools
import linecache
import textwrap

import triton
import triton.language as tl
from triton.language.extra.cann import extension, libdevice

_numbers = itertools.count()


def kernel_of(parameters, body, **names):
    """Line 1 of the body is line 2 of its file."""
    source = f"def kernel({parameters}):\n" + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"
    file = f"/kernels/{next(_numbers)}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"__name__": "kernels", "triton": triton, "tl": tl, "al": extension, "libdevice": libdevice, **names}
    exec(compile(source, file, "exec"), scope)
    return triton.jit(scope["kernel"])
