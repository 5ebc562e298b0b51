"""`python -m serving_cast.main`."""

import json
from pathlib import Path

import pytest
import yaml

from foothill._serving.simulation import simulate
from mutation import survives
from serving.common import DEEPSEEK, QWEN
from serving_cast.main import main

FILES = ["--instance_config_path=instances.yaml", "--common_config_path", "common.yaml"]
LOAD = {"num_requests": 12, "num_input_tokens": 1000, "num_output_tokens": 10, "request_rate": 4}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def group(role="both", links=None, **sizes):
    sizes = {"world_size": 4, "tp_size": 4, "mlp_tp_size": None} | sizes
    own = {"num_instances": 1, "num_devices_per_instance": sizes["world_size"], "device_type": "ATLAS_800_A2_313T_64G"}
    return own | {"pd_role": role, "parallel_config": sizes, "communication_config": links}


def write(groups, load=(), serving=None, **model):
    Path("instances.yaml").write_text(yaml.dump({"instance_groups": groups}))
    common = {"model_config": {"name": QWEN, **model}, "load_gen": LOAD | dict(load), "serving_config": serving}
    Path("common.yaml").write_text(yaml.dump(common))


def report(*arguments, **options):
    write(*arguments, **options)
    main([*FILES, "--output_json", "out/summary.json"])
    return json.loads(Path("out/summary.json").read_text())


def mean(column, *arguments, **options):
    return report(*arguments, **options)["per_metric_summary"][column]["AVERAGE"]


def failure(capsys, *words):
    with pytest.raises(SystemExit) as ending:
        main([*FILES, *words])
    assert ending.value.code
    return capsys.readouterr().err


def test_the_tables_and_the_json_have_simulates_figures(capsys):
    found = report([group() | {"num_instances": 2}], serving={"max_tokens_budget": 512, "max_concurrency": 3})
    server = {"tp": 4, "replicas": 2, "quant": "w8a8", "max_num_seqs": 3, "max_num_batched_tokens": 512}
    load = {"input_len": 1000, "output_len": 10, "requests": 12, "rate": 4, "arrival": "constant", "concurrency": 3}
    server["settings"] = {"upload_bytes_per_second": 5e9}
    own, metrics = simulate(QWEN, **server, **load), found["per_metric_summary"]
    assert 1e3 * metrics["TTFT(s)"]["P90"] == pytest.approx(own["p90_ttft_ms"])
    assert 1e3 * metrics["TPOT(s)"]["AVERAGE"] == pytest.approx(own["mean_tpot_ms"])
    assert metrics["OUTPUT_TOKEN_THROUGHPUT(tok/s)"]["MIN"] == pytest.approx(10 / metrics["E2E_TIME(s)"]["MAX"])
    assert found["overall_summary"]["input_token_throughput(tok/s)"] == pytest.approx(12_000 / own["duration"])

    out, err = capsys.readouterr()
    table, summary = (part.splitlines() for part in out.split("======== Overall Summary ========\n"))
    assert table[0].split() == list(metrics)
    for name, *cells in map(str.split, table[1:]):
        assert list(map(float, cells)) == [round(column[name], 3) for column in metrics.values()]
    assert dict(map(str.split, summary)) == {name: f"{each:.3f}" for name, each in found["overall_summary"].items()}
    assert len(table) == 8 and "predicted" in err and "always fused" in err


@pytest.mark.parametrize("slow", ["prefill", "decode"])
def test_a_cache_moves_at_the_slower_bandwidth_if_that_is_asked_for(slow):
    links = {"device2device_bandwidth": 4e8, "device2device_rate": 0.25}
    groups = [group(role, links if role == slow else None) for role in ("decode", "prefill")]
    off, on = (mean("TTFT(s)", groups, {"num_requests": 1}, enable_kv_transfer_modeling=asked) for asked in (0, 1))
    bytes_a_card = 1000 * 64 * 2 * (8 // 4) * 128 * 2
    assert on - off == pytest.approx(bytes_a_card / 1e8)


def test_prompts_are_uploaded_at_the_hosts_bandwidth():
    usual, slow = (
        mean("TTFT(s)", [group(links={"host2device_bandwidth": b})], {"num_requests": 1}) for b in (1e12, 8e4)
    )
    assert slow - usual == pytest.approx(1000 * 8 / 4e4)


def test_groups_may_differ_in_device_and_layout():
    groups = [group(), group(world_size=2, tp_size=2) | {"device_type": "ATLAS_800_A2_280T_32G_PCIE"}]
    ttft = report(groups, {"num_requests": 2, "request_rate": 0})["per_metric_summary"]["TTFT(s)"]
    assert [ttft["MIN"], ttft["MAX"]] == pytest.approx(
        [mean("TTFT(s)", [each], {"num_requests": 1}) for each in groups]
    )


def test_drafts_and_experts_have_their_effect():
    groups, load = [group(world_size=32, tp_size=8, ep_size=32)], {"num_output_tokens": 60, "num_requests": 1}
    plain, drafted = (mean("TPOT(s)", groups, load, name=DEEPSEEK, num_mtp_tokens=count) for count in (0, 2))
    assert drafted < 0.8 * plain


def test_what_is_not_used_is_named(capsys):
    report([group(ep_size=4, tp_sise=2) | {"colour": 1}], predict_steps=20, chrome_trace="t.json", do_compile=True)
    err = capsys.readouterr().err
    assert "unknown, and not used: instance_groups.1.colour, instance_groups.1.parallel_config.tp_sise" in err
    assert "ep_size 4 (taken as 1)" in err and "not modelled: model_config.chrome_trace" in err
    assert "model_config.predict_steps" in err and "mlp_tp_size" not in err and "fused" not in err


@pytest.mark.parametrize(
    ("groups", "load", "words"),
    [
        ([group("prefill")], {}, "instances.yaml: pd_role"),
        ([group(), group(dp_size=2)], {}, "instance_groups.2: tp_size 4 x dp_size 2"),
        ([group(), group() | {"device_type": "H100"}], {}, "instance_groups.2: unknown device 'H100'"),
        ([group()], {"load_gen_type": "poisson"}, "common.yaml: load_gen.load_gen_type"),
        ([group()], {"num_input_tokens": 4_000_000}, "no request is served"),
    ],
)
def test_bad_input_is_named(capsys, groups, load, words):
    write(groups, load)
    assert words in failure(capsys)


def test_the_json_replaces_only_its_like(capsys):
    write([group()])
    Path("other.json").write_text('{"format": 1, "kind": "simulation"}')
    Path("old.json").write_text('{"per_metric_summary": {}}')
    assert "also an input" in failure(capsys, "--output_json", "common.yaml")
    assert "no earlier summary" in failure(capsys, "--output_json", "other.json")
    assert "--enable_profiling is not supported" in failure(capsys, "--enable_profiling")
    for _ in range(2):
        main([*FILES, "--output_json", "old.json"])
    assert json.loads(Path("old.json").read_text())["format"] == 1


@pytest.mark.parametrize("name", ["instances.yaml", "common.yaml"])
def test_a_damaged_file_is_simulated_or_refused(name):
    write([group("prefill"), group("decode", {"device2device_bandwidth": 1e9})], {"num_requests": 2})
    Path(name).write_text(json.dumps(yaml.safe_load(Path(name).read_text())))
    survives(Path(name), lambda: main(FILES), 60, SystemExit)
