"""Reads the source of a program that has run."""

import contextlib
import dataclasses
import itertools
import linecache
import os
from collections.abc import Sequence
from pathlib import Path

from foothill._install import environment
from foothill._install.owners import Owner, owner
from foothill._io.reading import Json
from foothill._port import branches, clocks, project, settings
from foothill._port.syntax import nodes_of
from foothill._processes import facts
from foothill._report.finding import Finding
from foothill._report.record import Record


@dataclasses.dataclass
class Survey:
    is_port: bool
    keeps_going: bool
    findings: list[Finding] = dataclasses.field(default_factory=list)
    clocks: list[Json] = dataclasses.field(default_factory=list)
    unread: list[str] = dataclasses.field(default_factory=list)


def _texts(files: set[str]) -> dict[str, str]:
    return {file: "".join(linecache.getlines(file)) for file in sorted(files) if owner(file) is Owner.USER}


def survey(records: Sequence[Record], known: facts.Facts, variables: dict[str, str], script: str | None) -> Survey:
    """`variables` are those that the program was started with."""
    transfers = known[facts.TRANSFERRED]
    keeps_going = variables.get(environment.KEEP_GOING) == "1"
    found = Survey(bool(transfers) or keeps_going, keeps_going)
    on_stacks = {frame.file for record in records for frame in record.data.frames}
    launching = _texts(on_stacks)
    for file, text in launching.items():
        with contextlib.suppress(SyntaxError):  # such as a cell with a magic
            found.clocks += clocks.in_python(file, nodes_of(text, clocks.TELLTALE))

    if transfers:
        found.findings += settings.in_environment(variables, *transfers[0])
        traced = (place for place in known[facts.NOT_CUDA_IF_COMPILED] if owner(place[0]) is Owner.USER)
        found.findings += itertools.starmap(branches.when_compiled, traced)
        texts = _texts(on_stacks | {file for file, _ in (*transfers, *known[facts.IMPORTED])})
        program = "\n".join(texts.values())
        for file, text in texts.items():
            try:
                nodes = nodes_of(text, f"{settings.TELLTALE}|{branches.TELLTALE}")
            except SyntaxError as error:
                found.unread.append(f"{file}: {error}")
            else:
                found.findings += [*settings.in_python(file, nodes, program), *branches.in_python(file, nodes)]

    if found.is_port:
        starts = [script, *(file for file, _ in transfers if owner(file) is Owner.USER), *launching]
        start = next((file for file in starts if file and os.path.isfile(file)), "a module")
        elsewhere, unread = project.scan(project.root_of(Path(os.path.abspath(start))))
        found.findings += [each for each in elsewhere if transfers or each.kind != "cuda-setting"]
        found.unread += unread
    return found
