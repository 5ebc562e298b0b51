"""What `tune` prints can be started as it stands."""

import json
from pathlib import Path

import pytest

from foothill._pages import page
from foothill._serving.readers.mindie_config import MODEL, SCHEDULE, get
from foothill._serving.simulation import simulate
from foothill._tuning.summary import summary
from foothill._tuning.tuning import tune
from serving.common import DEEPSEEK, QWEN
from tuning.shell import starts

LOAD = {"input_len": 200, "output_len": 4, "concurrency": 4, "requests": 4}


def tuned(model=QWEN, **options):
    return tune(model, **LOAD | {"trials": 1, "jobs": 1} | options)


def side(role, **more):
    return f"--kv-transfer-config '{json.dumps({'kv_connector': 'MooncakeConnectorV1', 'kv_role': role, **more})}'"


def test_instances_on_one_server_share_no_card_and_no_port():
    found = tuned(cards=32, tp=2, prefill_tp=4)
    every = starts(found["command"])
    cards = [(start.server, card) for start in every for card in start.cards.split(",")]
    assert sorted(cards) == [(server, str(card)) for server in range(4) for card in range(8)]
    transfers = [start.json("--kv-transfer-config") for start in every]
    ports = [(start.server, int(start.option("--port"))) for start in every]
    for start, transfer in zip(every, transfers, strict=True):
        ports += [(start.server, transfer["kv_port"] + rank) for rank in range(len(start.cards.split(",")))]
    assert len(set(ports)) == len(ports) and len({each["engine_id"] for each in transfers}) == len(every)
    proxy = found["command"].splitlines()[-1]
    assert proxy.endswith("--decoder-ports " + " ".join(start.option("--port") for start in every[1:]))
    assert summary(found).count("vllm serve") == 3 and "12 more" in summary(found)
    again = simulate(serve_command=found["command"], **LOAD)
    assert again["output_throughput"] == found["best"]["output_throughput"]


def test_ranks_on_several_servers_replace_the_pasted_ones():
    pasted = "vllm serve m -dp 2 -dpl 2 --data-parallel-rank 0 --api-server-count 2"
    found = tuned(DEEPSEEK, cards=20, tp=4, dp=5, ep=1, quant="w4a8", split=False, serve_command=pasted)
    every = starts(found["command"])
    ranks = [
        [start.option(f"--data-parallel-{name}") for name in ("size-local", "start-rank", "rank")] for start in every
    ]
    assert ranks == [["2", None, None], ["2", "2", None], ["1", "4", None]]
    assert {start.option("--data-parallel-address") for start in every} == {"192.0.2.1"}
    assert ["--headless" in start.words for start in every] == [False, True, True]
    assert [start.option("--api-server-count") for start in every] == ["2", None, None]


def test_a_prefill_pipeline_across_servers():
    found = tuned(cards=24, tp=8, prefill_tp=8, settings={"prefill.pp": 2})
    *prefill, decode = starts(found["command"])
    assert [(start.option("--nnodes"), start.option("--node-rank")) for start in prefill] == [("2", "0"), ("2", "1")]
    assert decode.json("--kv-transfer-config")["kv_connector_extra_config"]["prefill"]["pp_size"] == 2


def test_each_side_keeps_its_own():
    inner = [{"kv_connector": "MooncakeConnectorV1", "kv_port": "30200"}, {"kv_connector": "AscendStoreConnector"}]
    several = side("kv_consumer", kv_connector="MultiConnector", kv_connector_extra_config={"connectors": inner})
    script = f"""
        A=1 vllm serve m --enforce-eager {side("kv_producer", kv_port=30000)}
        B=2 vllm serve m --additional-config '{{"recompute_scheduler_enable": true}}' {several}
    """
    command = tuned(cards=8, tp=4, prefill_tp=4, serve_command=script)["command"]
    prefill, decode = starts(command)
    assert command.index("A=1") < command.index("kv_producer") < command.index("B=2")
    assert "--enforce-eager" in prefill.words and not prefill.json("--additional-config")
    assert decode.json("--additional-config") == {"recompute_scheduler_enable": True}
    assert decode.json("--compilation-config") == {"cudagraph_mode": "FULL_DECODE_ONLY"}
    mooncake, store = decode.json("--kv-transfer-config")["kv_connector_extra_config"]["connectors"]
    assert (prefill.json("--kv-transfer-config")["kv_port"], mooncake["kv_port"], store) == (30000, 30200, inner[1])


def test_what_would_be_refused_is_left_out_and_named():
    script = """VLLM_ASCEND_ENABLE_FLASHCOMM1=1 vllm serve m --swap-space 4 \
        --additional-config '{"recompute_scheduler_enable": true, "other": 1}'"""
    found = tuned(cards=1, quant="w8a8", serve_command=script)
    *remarks, command = found["command"].splitlines()
    for name in ("FLASHCOMM1", "--swap-space", "recompute_scheduler_enable"):
        assert name in "".join(remarks) and name not in command
    assert '{"other": 1}' in command and "will_not_start" not in str(found["warnings"])


def test_what_needs_another_checkpoint_is_said():
    found = tuned(cards=2, quant="w8a8", kv_quant="int8", draft_tokens=2)
    (start,) = starts(found["command"])
    assert (start.option("--quantization"), start.option("--kv-cache-dtype")) == ("ascend", None)
    drafts = {"method": "eagle3", "model": "/drafts/a model", "num_speculative_tokens": 2}
    assert start.json("--speculative-config") == drafts
    assert "a w8a8 checkpoint" in found["command"] and "C8" in found["command"]


def test_a_checkpoint_that_cannot_load_is_sized_all_the_same():
    more = {"quantization_config": {"quant_method": "awq", "bits": 4}, "auto_map": {}}
    Path("config.json").write_text(json.dumps(json.loads(Path(QWEN, "config.json").read_text()) | more))
    found = tuned("config.json", cards=1)
    assert found["best"] and "will_not_start" in str(found["warnings"]) and "will not load" in found["command"]
    assert "--quantization" not in found["command"] and "--trust-remote-code" in found["command"]


def test_no_trial_breaks_a_rule():
    found = tuned(cards=8, trials=60, serve_command="vllm serve m --no-enable-chunked-prefill --max-model-len 6000")
    for settings in (trial["settings"] for trial in found["trials"]):
        assert settings.get("prefill", settings)["tp"] % settings["tp"] == 0
        assert settings["max_num_batched_tokens"] >= 6000
    for key, is_split in (("best_aggregated", False), ("best_disaggregated", True)):
        alike = [each for each in found["trials"] if ("prefill" in each["settings"]) == is_split]
        assert found[key]["output_throughput"] == max(each["output_throughput"] for each in alike)
        assert found[key]["label"] in summary(found)


def test_pooling_is_ranked_by_requests():
    found = tuned(cards=8, output_len=0, trials=4, settings={"pooling": True})
    assert found["best"]["request_throughput"] == max(each["request_throughput"] for each in found["trials"])
    assert starts(found["command"])[0].option("--runner") == "pooling" and found["best_disaggregated"] is None
    assert "TPOT" not in summary(found).partition("Limit")[0] and "requests a second" in page("tune", found)


@pytest.mark.parametrize(
    ("options", "cards", "is_on_several"),
    [
        ({"device": "A3", "cards": 16, "tp": 16}, [16], False),
        ({"device": "A3", "cards": 32, "tp": 1, "quant": "w8a8"}, [1] * 8, False),
        ({"cards": 32, "tp": 2}, [2] * 4, False),
        ({"cards": 32, "tp": 16}, [8], True),
    ],
)
def test_mindies_file_is_whole_and_for_one_server(options, cards, is_on_several):
    config = tuned(engine="mindie", **options)["mindie_config"]
    backend = config["BackendConfig"]
    assert list(map(len, backend["npuDeviceIds"])) == cards and backend["modelInstanceNumber"] == len(cards)
    assert (get(config, MODEL + "worldSize"), backend["multiNodesInferEnabled"]) == (cards[0], is_on_several)
    assert all(get(config, path) for path in (MODEL + "modelName", SCHEDULE + "templateName", "ServerConfig.port"))
