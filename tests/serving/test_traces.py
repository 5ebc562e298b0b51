"""Traces, as programs write them and as people save them."""

import datetime
import json

import pytest

from foothill._errors import InputError
from foothill._serving import traces
from foothill._serving.simulation import simulate
from foothill._serving.traces import read_trace
from mutation import survives
from serving.common import DATA, QWEN, needs_shared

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
    (tmp_path / "trace").write_text('input,output,hash_ids\n5,5,"[7, 8.0]"\n5,5,7 a-b\n5,5,a-b\n')
    seven, eight, again, name, same = read_trace(str(tmp_path / "trace")).prefix_ids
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


@pytest.mark.parametrize(
    ("header", "name"), [("offset,input,output", "no_times"), ("timestamp,input_length,osl", "time_unit")]
)
def test_a_doubt_about_the_times_is_said(tmp_path, header, name):
    (tmp_path / "trace").write_text(f"{header}\n0,5,5\n9,5,5\n")
    assert [each["name"] for each in simulate(QWEN, tp=4, workload=str(tmp_path / "trace"))["warnings"]] == [name]


@needs_shared
def test_the_azure_trace():
    found = simulate(QWEN, tp=4, replicas=2, workload=str(DATA / "serving/traces/azure_conv_2023.csv"))
    assert found["completed"] == 19366
    assert [round(found["workload"][key]) for key in ("mean_input_len", "mean_output_len", "arrival_span_s")] == [
        1155,
        211,
        3502,
    ]
