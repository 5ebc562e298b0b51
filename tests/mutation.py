"""Seeded damage to input files. FOOTHILL_MUTANTS=5000 makes a longer run."""

import contextlib
import json
import os
import random
import re

from foothill import InputError

PIECES = [b"", b"0", b"-", b",", b";", b'"', b"\n", b"\0", b"\xff", b"e400", b"[", b"{", b".", b"=", b" "]
WORDS = [b"", b"0", b"-1", b"1.5", b"1e30", b"1e-320", b"9" * 30, b"nan", b"inf", b"true", b'""', b"[]", b"{}", b"x"]
VALUES = [None, True, -1, 0, 1, 3, 2.5, 1 << 20, 1e-320, 1e29, 10**400, float("inf"), float("nan")]
VALUES += ["", "8", "/\0", "\ud800", [], [[]], [None], {}, {"name": []}]


def _splice(data, draw):
    place = draw.randrange(len(data))
    return data[:place] + draw.choice(PIECES) + data[place + draw.randrange(4) :]


def _cut(data, draw):
    return data[: draw.randrange(len(data))]


def _move_line(data, draw):
    lines = data.splitlines(keepends=True)
    lines[draw.randrange(len(lines))] = draw.choice([b"", draw.choice(lines)])
    return b"".join(lines)


def _reword(data, draw):
    word = draw.choice(list(re.finditer(rb'[-\d][\d.e-]*|"[\w./]*"|true|false', data)))
    return data[: word.start()] + draw.choice(WORDS) + data[word.end() :]


def _slots(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node[:2]):
        yield node, key
        if isinstance(value, dict | list):
            yield from _slots(value)


def _revalue(data, draw):
    document = json.loads(data)
    node, key = draw.choice(list(_slots(document)))
    if draw.random() < 0.15:
        del node[key]
    else:
        node[key] = draw.choice(VALUES)
    return json.dumps(document).encode()


def survives(path, read, count=150, refusal=InputError):
    """Damages the file in many ways. `read()` must return or raise the refusal, and do each at least once."""
    original, draw, outcomes = path.read_bytes(), random.Random(0), set()
    ways = [_splice, _splice, _cut, _move_line, _reword, _reword]
    with contextlib.suppress(ValueError):
        json.loads(original)
        ways += [_revalue] * len(ways)
    for _ in range(int(os.environ.get("FOOTHILL_MUTANTS", count))):
        path.write_bytes(draw.choice(ways)(original, draw))
        try:
            read()
            outcomes.add("result")
        except refusal as error:
            assert str(error)
            outcomes.add("error")
    path.write_bytes(original)  # after a failure, the file that caused it stays
    assert outcomes == {"result", "error"}
