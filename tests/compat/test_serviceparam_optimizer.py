import json
import math

import pytest

from ms_serviceparam_optimizer.config.config import PerformanceIndex
from ms_serviceparam_optimizer.inference.data_format_v1 import HardWare, ModelOpField, ModelStruct
from ms_serviceparam_optimizer.inference.file_reader import FileHanlder, StaticFile
from ms_serviceparam_optimizer.optimizer.performance_tunner import PerformanceTuner
from mutation import survives

HEADER = ",".join(["batch_size", "max_seq_len", *ModelOpField._fields])
REST = '2,1,half,"1,8",1,half,"1,8",1,2,3,0,9'


def written(folder, text):
    (folder / "file").write_text(text)
    return folder / "file"


def test_only_the_files_that_exist_are_read(tmp_path):
    (tmp_path / "hardware.json").write_text('{"npu_mem": 7, "unknown": 1}')
    limits = dict.fromkeys(
        [
            "cache_block_size",
            "cpu_mem_size",
            "npu_mem_size",
            "max_prefill_tokens",
            "max_prefill_batch_size",
            "max_batch_size",
        ],
        1,
    )
    elsewhere = written(tmp_path, json.dumps(limits | {"max_seq_len": 99, "world_size": [2]}))
    handler = FileHanlder(StaticFile(tmp_path, mindie_config_path=elsewhere))
    handler.load_static_data()
    assert handler.hardware == HardWare(0, 0, "", 7)
    assert (handler.mindie_info.mindie__max_seq_len, handler.mindie_info.world_size) == (99, (2,))
    assert handler.env_info is None and handler.decode_op_data is None
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "hardware.json"]


def test_the_folder_must_exist(tmp_path):
    with pytest.raises(FileNotFoundError):
        StaticFile(tmp_path / "absent")


def test_the_last_row_of_the_structure_wins(tmp_path):
    rows = [ModelStruct._fields[::-1], "123456789", "abcdefghi"]
    assert FileHanlder.load_model_struct(written(tmp_path, "\n".join(map(",".join, rows)))) == tuple("ihgfedcba")


def test_operators_are_found_by_the_nearest_batch_and_then_length(tmp_path):
    keys = [(1, 100), (8, 10), (8, 30), (16, 20)]
    table = FileHanlder.load_op_data(
        written(tmp_path, "\n".join([HEADER, *(f"{a},{b},op{a}-{b},{REST}" for a, b in keys)]))
    )
    assert list(table) == keys and table[1, 100] == (
        ("op1-100", "2", "1", "half", "1,8", "1", "half", "1,8", "1", "2", "3", "0", "9"),
    )
    found = [
        FileHanlder.get_op_field("decode", *key, decode_op_data=table)[0][0] for key in [(7, 100), (12, 20), (2, 0)]
    ]
    assert found == ["op8-30", "op8-10", "op1-100"]
    assert FileHanlder.get_op_field("prefill", 1) is None
    assert list(FileHanlder.load_op_data(written(tmp_path, f"{HEADER.replace('max_seq_len,', '')}\n4,op,{REST}"))) == [
        (4,)
    ]


@pytest.mark.parametrize(
    ("loader", "text", "error", "words"),
    [
        ("load_hardware_data", "{", AssertionError, "Data is None"),
        ("load_hardware_data", "{}", AssertionError, "Data is None"),
        ("load_env_data", '{"bind_cpu": 1}', TypeError, "lccl_deterministic"),
        ("load_model_struct", "total_param_num\n1", ValueError, "total_param_size"),
        ("load_model_struct", ",".join(ModelStruct._fields), ValueError, "model_struct is None"),
        ("load_op_data", "op_name,batch_size\nx,1", AssertionError, "columns must be"),
        ("load_op_data", HEADER, ValueError, "all_op_data is None."),
        ("load_op_data", f"{HEADER}\n1,1,,{REST}", ValueError, "all_op_data is None.*line 2"),
    ],
)
def test_errors_have_the_vendors_types(tmp_path, loader, text, error, words):
    with pytest.raises(error, match=words):
        getattr(FileHanlder, loader)(written(tmp_path, text))


@pytest.mark.parametrize(
    ("loader", "text"),
    [
        ("load_hardware_data", '{"npu_mem": 7, "soc_name": "x"}'),
        ("load_model_struct", ",".join(ModelStruct._fields) + "\n1,2,3,4,5,6,7,8,9"),
        ("load_op_data", f"{HEADER}\n1,1,op,{REST}"),
    ],
    ids=["json", "structure", "operators"],
)
def test_damaged_files_are_read_or_refused(tmp_path, loader, text):
    path = written(tmp_path, text)
    survives(path, lambda: getattr(FileHanlder, loader)(path), refusal=(ValueError, AssertionError))


def test_fitness():
    figures = {"generate_speed": 2000, "time_to_first_token": 0.4, "time_per_output_token": 0.06, "success_rate": 1}

    def fitness(**changes):
        return PerformanceTuner().minimum_algorithm(PerformanceIndex(**figures | changes))

    assert fitness() == pytest.approx(1.816398)
    assert fitness(time_to_first_token=None, time_per_output_token=None) == pytest.approx(0.4 * 5300 / 2000 + 0.1)
    assert fitness(generate_speed=0) == fitness(success_rate=None) == fitness(time_to_first_token=1e6) == math.inf
