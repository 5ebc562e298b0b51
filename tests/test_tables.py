import pytest

from foothill import _tables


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
    with _tables.read(tmp_path / "a.csv", ["time"]) as table:
        assert table.number(*next(iter(table)), 0) == first
