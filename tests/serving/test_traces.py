"""Traces, as programs write them and as people save them."""

import datetime
import gzip
import json
import os

import pytest

from foothill._io.errors import InputError
from foothill._serving.readers import traces
from foothill._serving.simulation import simulate
from foothill._serving.workload import make_load
from mutation import survives
from serving.common import DATA, QWEN, needs_shared


def read_trace(path, **options):
    return traces.trace_of(make_load({"workload": str(path), **options}))


START = datetime.datetime(2023, 11, 16, 23, 59, 58)
ROWS = [(0, 374, 44), (1.25, 1396, 109), (1.25, 2000, 7), (4.5, 91, 1016)]


def azure(spelling="%Y-%m-%d %H:%M:%S.%f0", separator=",", header="TIMESTAMP,ContextTokens,GeneratedTokens", rows=ROWS):
    cells = [[f"{START + datetime.timedelta(seconds=at):{spelling}}", str(a), str(b)] for at, a, b in rows]
    return "".join(separator.join(row) + "\n" for row in [header.split(","), *cells])


def mooncake(rows=ROWS):
    records = (
        {"timestamp": int(1e3 * at), "input_length": a, "output_length": b, "hash_ids": [0, a]} for at, a, b in rows
    )
    return "".join(json.dumps(record) + "\n" for record in records)


SAME = {
    "azure": azure().encode(),
    "semicolons and decimal commas": azure("%d.%m.%Y %H:%M:%S,%f", ";").encode(),
    "tabs": azure(separator="\t").encode(),
    "iso": azure("%Y-%m-%dT%H:%M:%S.%fZ").encode(),
    "american": azure("%m/%d/%Y %I:%M:%S.%f %p").encode(),
    "month by name": azure("%d %b %Y %H:%M:%S.%f").encode(),
    "letter case": azure(header="Timestamp,context tokens,GENERATED_TOKENS").encode(),
    "byte-order mark and CRLF": azure().replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": azure().encode("utf-16"),
    "a title and blank rows": ("Exported today\n\n" + azure().replace("\n", "\n,,\n\n")).encode(),
    "another name for the time": azure(header="when,ContextTokens,GeneratedTokens").encode(),
    "unsorted": azure(rows=ROWS[::-1]).encode(),
    "thousands": azure().replace(",1396", ',"1,396"').encode(),
    "plain": ("output_len,arrival_ms,input_len\n" + "".join(f"{b},{1e3 * at},{a}\n" for at, a, b in ROWS)).encode(),
    "mooncake": mooncake().encode(),
    "mooncake, unsorted with blank lines": mooncake(ROWS[::-1]).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "a JSON array": json.dumps(
        [{"Time": at, "prompt_tokens": a, "completion_tokens": b} for at, a, b in ROWS]
    ).encode(),
}


@pytest.mark.parametrize("name", SAME)
def test_every_spelling_is_the_same_trace(tmp_path, name):
    (tmp_path / "trace").write_bytes(SAME[name])
    trace = read_trace(str(tmp_path / "trace"))
    assert list(zip(trace.seconds, trace.inputs, trace.outputs, strict=True)) == ROWS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        (azure(rows=[]), "no request"),
        (azure().replace("1396", "many"), "line 3: ContextTokens: 'many'"),
        (azure().replace("1396", "0"), "line 3: lengths"),
        (azure(header="TIMESTAMP,ContextTokens,Other"), "no column 'output_length'"),
        ("time,input,output\n01/02/2024 10:00,5,5\n01/03/2024 10:00,5,5\n", "line 3.*day or the month first"),
        (mooncake()[:-9], "line 4: not a JSON object"),
        (mooncake().replace('"output_length": 7', '"out": 7'), "line 3: output_length is missing"),
    ],
)
def test_an_error_names_the_cause(tmp_path, text, words):
    (tmp_path / "trace").write_text(text)
    with pytest.raises(InputError, match=words):
        read_trace(str(tmp_path / "trace"))


def test_prefix_ids_are_the_same_however_they_are_written(tmp_path):
    (tmp_path / "trace").write_text('input,output,hash_ids\n5,5,"[7, 8.0]"\n5,5,7 a-b\n5,5,7 a-b\n')
    seven, eight, again, name, _, same = read_trace(str(tmp_path / "trace")).prefix_ids
    assert (seven, eight, again, name) == (7, 8, 7, same)


def test_a_file_beyond_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "trace", "w") as file:
        file.write(azure())
        file.truncate(traces.MAX_BYTES + 1)
    with pytest.raises(InputError, match="512 MiB"):
        read_trace(str(tmp_path / "trace"))


@pytest.mark.parametrize("text", [azure(), mooncake()], ids=["azure", "mooncake"])
def test_a_damaged_trace_is_read_or_refused(tmp_path, text):
    (tmp_path / "trace").write_text(text)
    survives(tmp_path / "trace", lambda: simulate(QWEN, tp=4, workload=str(tmp_path / "trace"), requests=2), 100)


def test_a_trace_keeps_its_pace_unless_another_is_given(tmp_path):
    (tmp_path / "trace").write_text(mooncake())
    own, faster, closed = (
        simulate(QWEN, tp=4, workload=str(tmp_path / "trace"), **pace) for pace in ({}, {"rate": 8}, {"concurrency": 1})
    )
    assert [each["workload"]["arrival_span_s"] for each in (own, faster, closed)] == pytest.approx([4.5, 0.5, 0])
    assert closed["pools"][0]["prefix_cache_tokens"] == 256 + 512


HEADER = "input_len,output_len"


@pytest.mark.parametrize(
    ("header", "rows", "span"),
    [
        ("date,time", ["2024-05-17,23:00:00", "2024-05-19,01:00:00"], 26 * 3600),
        ("clock,day", ["23:00:00,17 May 2024", "01:00:00,18 May 2024"], 2 * 3600),
        ("timestamp", ["20240517235959", "20240518000001"], 2),
        ("timestamp", ["202405172359", "202405180001"], 120),
        ("timestamp", ["1715936400000", "1715936401500"], 1.5),
        ("latency_ms,time_ms,created_at", ["9,2100,2024-05-17 09:00:00", "9,2300,2024-05-17 09:00:07"], 7),
        (
            "finished,start_time",
            ["2024-05-17 09:00:09,2024-05-17 09:00:00", "2024-05-17 09:00:10,2024-05-17 09:00:04"],
            4,
        ),
        ("Arrival (ms)", ["0", "60000"], 60),
        ("timestamp", ["0", "3"], 3),
        ("offset", ["0", "20", "45"], 45),
    ],
)
def test_arrivals_are_found(tmp_path, header, rows, span):
    (tmp_path / "trace").write_text("\n".join([f"{header},{HEADER}", *(f"{row},5,5" for row in rows)]))
    assert read_trace(tmp_path / "trace").seconds[-1] == span


@pytest.mark.parametrize(
    ("header", "rows", "option", "span"),
    [
        ("timestamp", ["0", "1500"], {"time_unit": "ms"}, 1.5),
        ("timestamp", ["45429.25", "45429.5"], {"time_unit": "d"}, 6 * 3600),
        ("timestamp", ["2024051709", "2024051710"], {"time_unit": "s"}, 1),
        ("sent_after", ["0", "9"], {"column": ["time=sent_after"]}, 9),
        ("time_ms", ["900", "2000", "400"], {"column": {"time": "time_ms"}}, 1.6),
        ("created_at,start_time", ["0,1", "2,9"], {"column": ["time=created_at"]}, 2),
        ("date", ["2024-05-17", "2024-05-18"], {"column": ["time=none"]}, None),
    ],
)
def test_two_readings_are_refused_until_an_option_decides(tmp_path, header, rows, option, span):
    (tmp_path / "trace").write_text("\n".join([f"{header},{HEADER}", *(f"{row},5,5" for row in rows)]))
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        read_trace(tmp_path / "trace")
    seconds = read_trace(tmp_path / "trace", **option).seconds
    assert (None if seconds is None else seconds[-1]) == span
    assert read_trace(tmp_path / "trace", concurrency=2).seconds is None  # which needs no times


@pytest.mark.parametrize(
    ("text", "outputs", "words"),
    [
        ("prompt_tokens,max_tokens,completion_tokens\n5,99,7", [7], "not used: max_tokens"),
        ("prompt_tokens,max_tokens\n5,99", [99], "only the cap"),
        ("input,input_len,output_len\nhello,5,7", [7], "not used: input"),
        (f"{HEADER}\n5,7\n0,0\n9,0", [7], "Left out 2 requests"),
        ('{"input_len": 5, "output_len": 7, "priority": 1}', [7], "not used: priority"),
    ],
)
def test_what_is_not_used_is_named(tmp_path, text, outputs, words):
    (tmp_path / "trace").write_text(text)
    found = simulate(QWEN, tp=4, workload=str(tmp_path / "trace"))
    assert [found["total_output_tokens"]] == outputs
    assert any(words in warning["text"] for warning in found["warnings"])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"input_len,prompt_tokens,output_len\n5,6,7", "--column input=NAME"),
        (b"input_len,max_tokens,n_generated\n5,99,7", "--column output=NAME"),
        (b"input_len,output_len\n1.250,7", "not a whole number"),
        (b"time,input_len,output_len\n23:59:00,5,7\n00:01:00,5,7", "next day"),
        ("input_len,output_len,note\n5,7,ok\n5,7,好".encode("gbk"), "line 3 is not UTF-8"),
        (gzip.compress(b"input_len,output_len\n5,7", mtime=0), "compressed"),
        (b'```json\n{"input_len": 5, "output_len": 7}\n```', "text before the JSON"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, data, words):
    (tmp_path / "trace").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read_trace(tmp_path / "trace")


@pytest.mark.parametrize("block", [16, 64, 512])
def test_the_lengths_tell_the_tokens_of_a_hash_id(tmp_path, block):
    def ids(request):
        """The first 512 tokens are shared, and so is a later block, which a cache cannot use."""
        return [
            at if at < 512 // block or at == 1500 // block else 1000 * request + at for at in range(-(-2000 // block))
        ]

    rows = ({"arrival_s": 9 * n, "input_length": 2000, "output_length": 2, "hash_ids": ids(n)} for n in (1, 2, 3))
    (tmp_path / "trace").write_text("\n".join(map(json.dumps, rows)))
    trace = read_trace(tmp_path / "trace")
    assert trace.prefix_unit == block and len(set(trace.prefix_ids)) == len(trace.prefix_ids) - 2 * 512 // block
    assert simulate(QWEN, tp=4, workload=str(tmp_path / "trace"))["pools"][0]["prefix_cache_tokens"] == 2 * 512


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (
            json.dumps([{"id": "a", "conversations": [{"from": "human", "value": "Hi"}]}], indent=2),
            "ShareGPT.*tokenizer",
        ),
        ("0,0,0,,0,0\n600,1.5,1.2,Gamma,0.7,0.9\n", "ServeGen generate"),
        (json.dumps({"0": {"input_tokens": "{9: 1.0}", "output_tokens": "{4: 1.0}"}}, indent=2), "ServeGen generate"),
    ],
)
def test_a_data_set_that_is_no_trace_gets_advice_whatever_its_size(tmp_path, monkeypatch, text, advice):
    monkeypatch.setattr(traces, "MAX_BYTES", 10)
    (tmp_path / "data").write_text(text)
    with pytest.raises(InputError, match=advice):
        read_trace(tmp_path / "data")


def test_a_trace_is_read_from_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, azure().encode())
    os.close(writing)
    assert len(read_trace(f"/dev/fd/{reading}")) == len(ROWS)
    os.close(reading)


def test_a_closed_loop_fills_its_window():
    found = simulate(QWEN, tp=4, input_len=16, output_len=16, concurrency=256, window=60)
    assert found["duration"] == 60 and found["completed"] > 5000
    assert found["num_prompts"] - found["completed"] == found["unfinished"] <= 256


@needs_shared
def test_the_azure_trace():
    found = simulate(QWEN, tp=4, replicas=2, workload=str(DATA / "serving/traces/azure_conv_2023.csv"))
    assert found["completed"] == 19366
    assert [round(found["workload"][key]) for key in ("mean_input_len", "mean_output_len", "arrival_span_s")] == [
        1155,
        211,
        3502,
    ]
