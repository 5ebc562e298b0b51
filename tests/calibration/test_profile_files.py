"""The files of a profiler's folder."""

import contextlib
import json
import sqlite3

import pytest

from foothill import InputError, calibrate, compare
from foothill._calibration import store, summary
from mutation import survives
from support import SHARED

HEADER = "Name,Type,Accelerator Core,Duration(us),Input Shapes,Input Data Types,Output Shapes\n"
KERNELS = (
    HEADER + 'a,Add,AI_VECTOR_CORE,30,"64,512;64,512",FLOAT;FLOAT,"64,512"\n'
    'b,Mystery,AI_VECTOR_CORE,10,"64,512",FLOAT,"64,512"\n'
    "c,hcom_allGather_,COMMUNICATION,900,N/A,N/A,N/A\n"
)
CALLS = (
    "Level,API Name,Time(us),Count,Avg(us)\nacl,aclnnAdd,4000,100,40\nacl,aclnnAddGetWorkspaceSize,900,100,9\n"
    "acl,aclnnNonzeroV2,900,1,900\nacl,aclnnMystery,5,1,5\nruntime,StreamSynchronize,9000,1,9000\n"
)
GROUP, NUMBER = "group_name_0", "5862276093215481612"  # as in a published profile


def communication(milliseconds, megabytes=1.0, name="hcom_allGather__612_0_1"):
    links = {link: {"Transit Size(MB)": megabytes * (link != "RDMA")} for link in ("RDMA", "HCCS", "SDMA")}
    entry = {"Communication Time Info": {"Elapse Time(ms)": milliseconds}, "Communication Bandwidth Info": links}
    return json.dumps({"step1": {"p2p": {}, "collective": {f"{name}@{NUMBER}": entry, "Total Op Info": entry}}})


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def export(path):
    texts = ["Add", '"64,512;64,512"', "FLOAT;FLOAT", "ND;ND", '"64,512"', "FLOAT", "AI_VECTOR_CORE"]
    texts += ["hcom_allGather__612_0_1", GROUP, "aclnnAdd"]
    cells = "opType, inputShapes, inputDataTypes, inputFormats, outputShapes, outputDataTypes, taskType"
    tables = {
        "STRING_IDS(id INTEGER PRIMARY KEY, value)": list(enumerate(texts)),
        "TASK(globalTaskId, startNs, endNs)": [(5, 1000, 31000)],
        f"COMPUTE_TASK_INFO(globalTaskId, {cells})": [(5, *range(7))],
        "COMMUNICATION_OP(opName, groupName, startNs, endNs, count, dataType)": [(7, 8, 0, 200_000, 500_000, 3)],
        "ENUM_HCCL_DATA_TYPE(id, name)": [(3, "FP16")],
        "META_DATA(name, value)": [("parallel_group_info", json.dumps({GROUP: {"global_ranks": [0, 1]}}))],
        "CANN_API(name, startNs, endNs)": [(9, 0, 40_000)],
    }
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        for table, rows in tables.items():
            connection.execute(f"CREATE TABLE {table}")
            connection.executemany(f"INSERT INTO {table.split('(')[0]} VALUES ({','.join('?' * len(rows[0]))})", rows)
    return path


@pytest.fixture
def profile(tmp_path):
    for rank, milliseconds in enumerate((0.9, 0.2)):
        files = {
            "ASCEND_PROFILER_OUTPUT/kernel_details.csv": KERNELS,
            "ASCEND_PROFILER_OUTPUT/api_statistic.csv": CALLS,
            "ASCEND_PROFILER_OUTPUT/communication.json": communication(milliseconds),
            "ASCEND_PROFILER_OUTPUT/op_statistic.csv": "OP Type,Count,Avg Time(us)\nAdd,1,30\n",
            "ASCEND_PROFILER_OUTPUT/trace_view.json": '[{"ph": "X"}]',
            "PROF_1/mindstudio_profiler_output/op_summary_1.csv": KERNELS,
            "PROF_1/mindstudio_profiler_output/api_statistic_1.csv": CALLS,
            "PROF_1/analyze/communication.json": communication(milliseconds),
            "PROF_1/device_0/data/stars_soc.data.0.slice_0": "\0",
        }
        export(write(tmp_path / f"run/{rank}_ascend_pt", files) / "ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler.db")
    return tmp_path / "run"


def predicted(report):
    return [
        (row["kernel"], row["shapes"], row["measured"]["duration_us"]) for row in report["rows"] if row["predicted"]
    ]


ADD, GATHER = ("Add", "64,512;64,512", 30), ("hcom_allGather_", "message_bytes 1000000, ranks 2", 200)


def test_a_whole_folder_counts_nothing_twice_and_names_the_rest(profile):
    report = compare(profile, device="910B2")
    assert predicted(report) == [ADD, ADD, GATHER]
    assert report["launches"]["launches"] == 202 and report["launches"]["unknown_calls"] == ["aclnnMystery"]
    assert sum(map(len, report["left_out"].values())) == 2 * 7
    assert report["summary"]["unknown_kernels"] == {"Mystery": {"time_share": 0.25}}
    assert any(line.split() == ["Mystery", "25%"] for line in summary.compared(report).replace(".0%", "%").splitlines())


def test_collectives_and_the_host_calibrate(profile, tmp_path):
    calibrate(profile, out=tmp_path / "cal", device="910B2")
    report = compare(profile, calibration=tmp_path / "cal")
    assert report["rows"][-1]["predicted"]["duration_us"] == pytest.approx(200)
    assert report["launches"]["calls"][0]["predicted_us"] == pytest.approx(40)
    assert report["summary"]["in_range_share"] == 1


def test_the_host_calibrates_alone(tmp_path):
    report = calibrate(write(tmp_path, {"calls.csv": CALLS}) / "calls.csv", out=tmp_path / "cal", device="910B2")
    assert "for a launch" in summary.calibrated(report["kernels"])
    assert store.cost_model(None, str(tmp_path / "cal")).dispatch_seconds("aten::add") == pytest.approx(40e-6)


def test_a_database_gives_what_the_text_files_do_and_is_left_unchanged(tmp_path):
    before = export(path := tmp_path / "ascend_pytorch_profiler_0.db").read_bytes()
    write(tmp_path, {"api_statistic.csv": CALLS})
    for given in (path, tmp_path):
        report = compare(given, device="910B2")
        assert predicted(report) == [ADD, GATHER]
        assert [(each["count"], each["measured_us"]) for each in report["launches"]["calls"]] == [(1, 40)]
    assert path.read_bytes() == before
    path.write_bytes(before[:5000])
    with pytest.raises(InputError, match=r"_0\.db: the profile cannot be read"):
        compare(path)


def test_one_ranks_collectives_need_the_groups(tmp_path):
    write(tmp_path, {"out/communication.json": communication(0.2, 3.0)})
    assert "give the folders of all ranks" in compare(tmp_path)["rows"][0]["reason"]
    groups = {"parallel_group_info": {GROUP: {"global_ranks": [0, 2, 4, 6]}}}
    write(tmp_path, {"profiler_metadata.json": json.dumps(groups)})
    assert predicted(compare(tmp_path)) == [("hcom_allGather_", "message_bytes 1000000, ranks 4, stride 2", 200)]


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("kernel_details.csv", "Name,Type,Accelerator Core,Duration(us)\na,N/A,N/A,3\n", "ProfilerLevel.Level1"),
        ("kernel_details.csv", HEADER + "a,N/A,N/A,3,N/A,N/A,N/A\n", "ProfilerLevel.Level1"),
        ("op_statistic.csv", "OP Type,Count\nAdd,1\n", "give kernel_details.csv"),
        ("operator_details.csv", "Name,Input Shapes,Host Self Duration(us)\nx,1,2\n", "give kernel_details.csv"),
        ("step_trace_time.csv", "Step,Computing\n1,2\n", "foothill run"),
        ("operator_memory.csv", "Name,Size(KB),Duration(us)\nx,1,2\n", "memory, not time"),
        ("trace_view.json", '[{"args": {"Duration(us)": 1, "Input Data Types": ""}}]', "trace viewer"),
        ("communication_matrix.json", '{"step": {}}', "give communication.json"),
        ("PROF_1/host/start_info", "{}", "msprof --export=on"),
    ],
)
def test_what_cannot_be_used_is_named_with_what_to_do(tmp_path, name, text, advice):
    for given in (write(tmp_path / "in", {name: text}), tmp_path / "in" / name):
        with pytest.raises(InputError, match=advice):
            calibrate(given, out=tmp_path / "cal")


def test_experts_work_on_the_rows_that_were_dispatched(tmp_path):
    product = 'g,GroupedMatmul,MIX_AIC,60,"{0},256;8,256,512",INT8;INT8,"{0},512"\n'
    dispatch = 'd,MoeDistributeDispatchV2,MIX_AIV,60,"3,256;3,8",DT_BF16;INT32,"6656,256"\n'
    write(tmp_path, {"kernel_details.csv": HEADER + product.format(6656) + dispatch + product.format(24)})
    report = compare(tmp_path)
    padded, sent, exact = (row["predicted"] for row in report["rows"])
    assert padded == exact and exact["duration_range_us"][0] < exact["duration_us"] < exact["duration_range_us"][1]
    assert sent["unbacked_share"] == 1 and list(report["summary"]["assumed"]) == [sent["assumed"]]


@pytest.mark.parametrize("name", ["communication.json", "api_statistic.csv"])
def test_mutated_files_give_a_result_or_a_clear_error(tmp_path, name):
    write(tmp_path, {"0/communication.json": communication(1), "1/communication.json": communication(2)})
    write(tmp_path, {"0/api_statistic.csv": CALLS})
    survives(tmp_path / "0" / name, lambda: json.dumps(compare(tmp_path), allow_nan=False))


@pytest.mark.skipif(not SHARED.exists(), reason="needs the published measurements")
def test_a_published_run_gives_the_collectives_that_were_derived_from_it_by_hand():
    folder = SHARED / "data/measured/kernels"
    found = predicted(compare(sorted(folder.glob("training-step/*/communication.json"))))
    for _, sizes, microseconds in predicted(compare(folder / "collectives-a2")):
        if not sizes.startswith("message_bytes 4,"):  # which was assumed
            assert [each[2] for each in found if each[1] == sizes] == [pytest.approx(microseconds, rel=0.002)]
