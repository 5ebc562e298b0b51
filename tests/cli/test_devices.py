import json

import pytest

from foothill import _chips, _core, estimate
from foothill._chips.device_file import _ChipFile
from foothill._io.errors import InputError
from foothill._serving.options import given_by
from foothill._serving.readers.context import Context
from mutation import survives
from support import FOOTHILL, ROOT, execute


def test_listing():
    devices = {
        device["name"]: device
        for device in json.loads(execute([*FOOTHILL, "devices", "--json", "-"]).stdout)["devices"]
    }
    assert [round(devices[f"Ascend910B{n}"]["cube_bf16_flops"] / 1e12, 1) for n in (2, 3, 4)] == [353.9, 294.9, 245.8]
    table = execute([*FOOTHILL, "devices"]).stdout
    assert all(name in table for name in devices)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("910B4", "910B4"),
        ("ascend 910b4", "910B4"),
        ("Ascend910_9391", "910_9391"),
        ("910-9362", "910_9362"),
        ("9382", "910_9382"),
        ("Ascend910B4-1", "910B4-1"),
        ("ASCEND910B4_1", "910B4-1"),
        ("910b2c", "910B2C"),
        ("ascend910_9363", "910_9363"),
        ("310p", "310P3"),
    ],
)
def test_spellings(spelling, name):
    assert _chips.resolve(spelling).name == f"Ascend{name}"


@pytest.mark.parametrize(
    ("hardware", "gib", "name"),
    [
        ("910B4", None, "910B4"),
        ("910B4", 64, "910B4-1"),
        ("Ascend 910B4 (64GB)", None, "910B4-1"),
        ("8 x Ascend910B4-1", None, "910B4-1"),
        ("910B4-16 cards", 32, "910B4"),
        ("Atlas 200T A2 Box16, 910B2C", None, "910B2C"),
        ("910_9363", None, "910_9363"),
    ],
)
def test_hardware_as_a_table_of_runs_names_it(hardware, gib, name):
    context = Context(None, str(ROOT / "examples/models/qwen3-32b"), None, given_by({}))
    assert context.simulator("runs.csv", "", hardware, gib).costs.chip.name == f"Ascend{name}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_device_file_changes_its_base(tmp_path, encoding):
    path = tmp_path / "half.toml"
    path.write_bytes('format = 1\r\nbase = "910B2"\r\ncube_cores = 12\r\nmemory_bytes = 1e9\r\n'.encode(encoding))
    chip, base = _chips.resolve(str(path)), _chips.resolve("910B2")
    assert (chip.cube_fp16_flops, chip.vector_fp16_ops, chip.memory_bytes) == (
        base.cube_fp16_flops / 2,
        base.vector_fp16_ops,
        10**9,
    )


def test_device_file_can_set_every_figure():
    assert set(_ChipFile.model_fields) - {"base"} == set(_chips.FIELDS)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("cube_cores = 1", "format"),
        ("format = 2", "format 2"),
        ("format = 1\ncores = 1", "cores: unknown key"),
        ("format = 1\nclock_hz = nan", "clock_hz"),
        ("format = 1\nbase = 'x'", "base"),
        ("format = 1\n\nclock_hz =", "line 3"),
        ("#" * (2 << 20), "1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_device_file(tmp_path, text, named):
    (path := tmp_path / "bad.toml").write_text(text + "\n")
    with pytest.raises(InputError, match=f"bad.toml.*{named}"):
        _chips.resolve(str(path))


def test_mutated_device_files_give_a_time_or_a_clear_error(tmp_path):
    chip = _chips.resolve("910B2")
    lines = [f"{field} = {json.dumps(getattr(chip, field))}\n" for field in _chips.FIELDS]
    (path := tmp_path / "chip.toml").write_text('format = 1\nbase = "910B2"\n' + "".join(lines))
    survives(path, lambda: json.dumps(estimate(ROOT / "examples/models/qwen3-32b", device=path, tp=4), allow_nan=False))


@pytest.mark.parametrize(("text", "ids"), [("", []), ("3,1", []), ("1,1", []), ("0,2,8,3", [0, 2]), ("7", [7])])
def test_visible_devices(monkeypatch, text, ids):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", text)
    assert _core.visible_devices(8) == ids
