"""Random index arithmetic, which the interpreter keeps symbolic where it can, against brute force."""

import collections
import random

import pytest
import torch

from kernel_text import kernel_of

ROWS, COLUMNS, PROGRAMS, LENGTH = 3, 7, 3, 150
TABLE = torch.tensor([4, 0, 9, 2, 2, 6, 1], dtype=torch.int32)
OPENING = f"""
p = tl.program_id(0)
r, c = tl.arange(0, {ROWS})[:, None], tl.arange(0, {COLUMNS})[None, :]
t, u, whole = tl.load(table + r), tl.load(table + c), tl.zeros(({ROWS}, {COLUMNS}), tl.int32)
"""
NAMES = {
    "p": torch.arange(PROGRAMS, dtype=torch.int32)[:, None, None],
    "r": torch.arange(ROWS, dtype=torch.int32)[None, :, None],
    "c": torch.arange(COLUMNS, dtype=torch.int32)[None, None, :],
    "t": TABLE[None, :ROWS, None],
    "u": TABLE[None, None, :],
}
JOINS = {
    "{} + {}": torch.add,
    "{} - {}": torch.sub,
    "{} * {}": torch.mul,
    "tl.minimum({}, {})": torch.minimum,
    "tl.maximum({}, {})": torch.maximum,
}
COMPARISONS = {"<": torch.lt, "<=": torch.le, ">": torch.gt, ">=": torch.ge, "==": torch.eq, "!=": torch.ne}


def integer(rng, depth, factors):
    """Its text, and its value in each program."""
    if depth == 0:
        name = rng.choice("pprrrccctu")
        return name, NAMES[name]
    text, value = integer(rng, depth - 1, factors)
    number, way = rng.choice(factors), rng.randrange(10)
    if way < 3:
        return f"({text} * {number})", value * number
    if way < 5:
        return f"({text} + {number})", value + number
    if way == 5:
        return rng.choice(
            [
                (f"({text} // {number})", value.div(number, rounding_mode="trunc")),
                (f"({text} % {number})", value.fmod(number)),
            ]
        )
    other_text, other = integer(rng, rng.randrange(depth), factors)
    form = rng.choice([*JOINS, "{} + {}", "{} + {}"])
    return f"({form.format(text, other_text)})", JOINS[form](value, other)


def mask(rng, depth, factors):
    if depth == 0:
        (left, a), (right, b) = integer(rng, rng.randrange(3), factors), integer(rng, rng.randrange(2), factors)
        number, sign = rng.randrange(-1, 8), rng.choice(list(COMPARISONS))
        right, b = rng.choice([(right, b), (number, number), (number, number)])
        return f"({left} {sign} {right})", COMPARISONS[sign](a, b)
    (left, a), (right, b) = mask(rng, depth - 1, factors), mask(rng, rng.randrange(depth), factors)
    return rng.choice(
        [(f"({left} & {right})", a & b)] * 3 + [(f"({left} | {right})", a | b), (f"({left} ^ ~{right})", a ^ ~b)]
    )


def whole(value):
    return value.expand(PROGRAMS, ROWS, COLUMNS)


@pytest.mark.parametrize("seed", range(4))
def test_integers_and_masks(seed):
    rng = random.Random(seed)
    for _ in range(100):
        factors = [1, 2, 3, -2, 5, 64, 2**30 + 7, -(2**31) + 1]
        (text, value), (condition, flags) = (
            integer(rng, rng.randint(1, 5), factors),
            mask(rng, rng.randrange(3), factors),
        )
        body = f"{OPENING}at = (p * {ROWS} + r) * {COLUMNS} + c\ntl.store(out + at, tl.where({condition}, {text}, -1))"
        out = torch.zeros(PROGRAMS, ROWS, COLUMNS, dtype=torch.int64, device="npu")
        kernel_of("table, out", body)[(PROGRAMS,)](TABLE.npu(), out)
        assert torch.equal(out.cpu(), whole(value.where(flags, -1)).long()), body


def access(rng):
    factors = [1, 2, 3, -1, 7, 21, 40]
    text, places = integer(rng, rng.randint(1, 3), factors)
    stride = rng.choice([0, 1, 21, 50])
    condition, flags = mask(rng, rng.randrange(2), factors) if rng.random() < 0.7 else ("(p >= 0)", NAMES["p"] >= 0)
    places, flags = whole(places + NAMES["p"] * stride), whole(flags)
    return f"whole + {text} + p * {stride}", condition, places, flags


def programs_by_place(places, flags):
    found = collections.defaultdict(set)
    for program in range(PROGRAMS):
        for place in places[program][flags[program]].tolist():
            found[place].add(program)
    return found


@pytest.mark.parametrize("seed", range(4))
def test_accesses_their_faults_and_their_footprints(seed, watch):
    rng = random.Random(seed)
    side = torch.npu.Stream()
    for _ in range(100):
        (source, load_mask, read, is_read), (target, store_mask, written, is_written) = access(rng), access(rng)
        in_place, stores_alike = rng.random() < 0.3, rng.random() < 0.3
        body = f"""{OPENING}\
tl.store(seen + (p * {ROWS} + r) * {COLUMNS} + c, tl.load(x + ({source}), {load_mask}, -1.0))
tl.store(out + ({target}), {"-5" if stores_alike else "-2 - p"}, {store_mask})"""
        dtype = rng.choice([torch.float32, torch.float16])
        x = torch.arange(LENGTH, dtype=dtype).npu()
        out, seen = x if in_place else x.clone(), torch.zeros(PROGRAMS, ROWS, COLUMNS, device="npu")
        table = TABLE.npu()
        torch.npu.synchronize()
        watch.restart()
        kernel_of("table, x, out, seen", body)[(PROGRAMS,)](table, x, out, seen)

        readers, writers = programs_by_place(read, is_read), programs_by_place(written, is_written)
        inside = range(LENGTH)
        touched = rng.choice([place for place in [*readers, *writers] if place in inside] + [rng.choice(inside)] * 9)
        with torch.npu.stream(side):
            x[touched].mul_(1)
            out[touched].clone()
        torch.npu.synchronize()
        kinds = {each.kind for each in watch.findings().shown}

        def is_raced(place):
            is_read_by_another = in_place and len(readers.get(place, set()) | writers[place]) > 1 and place in readers  # noqa: B023
            return place in inside and (is_read_by_another or (len(writers[place]) > 1 and not stores_alike))  # noqa: B023

        assert ("triton-load-out-of-bounds" in kinds) == any(place not in inside for place in readers), body
        assert ("triton-store-out-of-bounds" in kinds) == any(place not in inside for place in writers), body
        assert ("triton-race" in kinds) == any(map(is_raced, writers)), body
        assert any("-after-" in kind for kind in kinds) == (touched in readers or touched in writers), body
        if not in_place:
            expected = read.float().where((read >= 0) & (read < LENGTH), torch.nan).where(is_read, -1)
            torch.testing.assert_close(seen.cpu(), expected, equal_nan=True, msg=body)
        stored = [(-5 if stores_alike else -2 - max(writers[place])) if place in writers else place for place in inside]
        assert out.tolist() == stored, body


@pytest.mark.filterwarnings("ignore:.*outside the block")
@pytest.mark.parametrize("offset", [-20, -3, 0, 5, 9, 10, 1 << 40])
def test_a_slice_that_reaches_outside_its_block_is_right_inside(offset):
    lines = (
        "block, part = tl.arange(0, 10).to(tl.float32), tl.arange(100, 104).to(tl.float32)",
        "tl.store(taken + tl.arange(0, 4), tl.extract_slice(block, (offset,), (4,), (2,)))",
        "tl.store(put + tl.arange(0, 10), tl.insert_slice(block, part, (offset,), (4,), (2,)))",
    )
    kernel = kernel_of("taken, put, offset", "\n".join(lines))
    taken, put = torch.zeros(4, device="npu"), torch.zeros(10, device="npu")
    kernel[(1,)](taken, put, offset)
    places = [offset + 2 * at for at in range(4)]
    assert taken.nan_to_num(-1).tolist() == [at if 0 <= at < 10 else -1 for at in places]
    assert put.tolist() == [100 + places.index(at) if at in places else at for at in range(10)]
