import pytest

from foothill import InputError
from foothill._io import tables


@pytest.mark.parametrize(
    ("rows", "first"),
    [
        (["1.234;1;x", "5.25;1;x"], 1.234),
        (["1.234;1;x", "5,25;1;x"], 1234),
        (["1.234;29,33;x"], 1234),
        (["1.234;1;64,1024"], 1.234),
        (["1,234;1;x"], 1.234),
        (["1,234;0.5;x"], 1234),
        (["1.234,5;1;x"], 1234.5),
        (["1 234.5;1;x"], 1234.5),
    ],
)
def test_the_decimal_mark_is_told_from_the_other_numbers(tmp_path, rows, first):
    (tmp_path / "a.csv").write_text("\n".join(["time;other;shapes", *rows]))
    with tables.read(tmp_path / "a.csv", ["time"]) as table:
        assert table.number(*next(iter(table)), 0) == first


def numbers(text):
    table = tables.parse("t.csv", [text], ["time"])
    return [table.number(line, cells, table.require("time")) for line, cells in table]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('id,time\na,"1,250"\nb,7\n', [1250, 7]),
        ("```csv\nid,time\na,1.5\n```\n", [1.5]),
        ("id,time\na,\uff11\uff0e\uff15\n", [1.5]),
    ],
)
def test_numbers_as_people_save_them(text, expected):
    assert numbers(text) == expected


def test_a_number_with_two_readings_is_refused():
    with pytest.raises(InputError, match=r"line 2: time: '1\.250' could be a fraction or thousands"):
        numbers("id;time\na;1.250\nb;7\n")
