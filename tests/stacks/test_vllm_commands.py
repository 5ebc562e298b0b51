"""vLLM's own parser and configurations take every command that `tune` prints."""

import json
import random
from pathlib import Path

from foothill._tuning.tuning import tune
from serving.common import DEEPSEEK, QWEN
from tuning.shell import starts

MOE = {
    "model_type": "qwen3_moe", "hidden_size": 2048, "num_hidden_layers": 48, "num_attention_heads": 32, "head_dim": 128,
    "num_key_value_heads": 4, "intermediate_size": 6144, "moe_intermediate_size": 768, "num_experts": 128,
    "num_experts_per_tok": 8, "vocab_size": 151936, "max_position_embeddings": 40960, "auto_map": {},
}  # fmt: skip
SIDE = (
    """--kv-transfer-config '{"kv_connector": "MooncakeLayerwiseConnector", "kv_role": "kv_%s", "kv_port": "30000"}'"""
)
PASTED = (
    None,
    'export HCCL_BUFFSIZE=512\nvllm serve "/my models/m" --port $PORT --api-key secret --served-model-name a b',
    "vllm serve m -dp 4 -dpl 2 -dpa 192.0.2.9 -dpp 5 --swap-space 4 --disable-log-requests --enforce-eager",
    "vllm serve m --no-enable-chunked-prefill --max-model-len 16384 --additional-config.enable_cpu_binding true",
    """vllm serve m -cc '{"cudagraph_capture_sizes": [4, 8]}' --kv-cache-memory-bytes 2G --no-async-scheduling""",
)
LAYOUTS = (
    {},
    {"tp": 4, "prefill_tp": 8},
    {"tp": 8, "pp": 2, "split": False},
    {"tp": 16, "split": False},
    {"tp": 8, "prefill_replicas": 1, "settings": {"prefill.pp": 2}},
    {"tp": 8, "serve_command": f"vllm serve m -tp 8 {SIDE % 'producer'}\nvllm serve m {SIDE % 'consumer'}"},
)


def questions(moe):
    pick = random.Random(0).choice
    yield {"model": QWEN, "cards": 8, "output_len": 0, "settings": {"pooling": True}}
    yield {"model": moe, "cards": 8, "tp": 8, "split": False, "settings": {"dcp": 2, "admits_whole_prompts": False}}
    yield {"model": QWEN, "cards": 16, "split": False, "settings": {"pcp": 2}}
    yield {"model": QWEN, "cards": 8, "device": "310P3", "quant": "w8a8"}
    yield {"model": QWEN, "cards": 4, "device": "950PR_9579", "quant": "fp8", "kv_quant": "fp8"}
    for _ in range(45):
        model = pick([QWEN, DEEPSEEK, moe])
        yield {
            "model": model,
            "device": pick(["910B3", "A3"]),
            "cards": 64 if model == DEEPSEEK else pick([24, 32]),
            "quant": "w4a8" if model == DEEPSEEK else pick([None, "w8a8"]),
            "kv_quant": pick([None, None, "int8"]),
            "draft_tokens": pick([0, 1, 3]),
            "serve_command": pick(PASTED),
        } | pick(
            [{}, {"tp": 8, "dp": 2}, {"tp": 16, "pp": 2}, {"ep": 32, "prefill_tp": 16}]
            if model == DEEPSEEK
            else LAYOUTS
        )


def test_vllm_takes_every_command_that_tune_prints(ask_vllm, tmp_path):
    moe = tmp_path / "moe.json"
    moe.write_text(json.dumps(MOE))
    load = {"input_len": 200, "output_len": 4, "concurrency": 4, "requests": 4, "trials": 2, "jobs": 1}
    commands = [start.words for each in questions(str(moe)) for start in starts(tune(**load | each)["command"])]
    assert {"--headless", "--nnodes", "--data-parallel-start-rank", "--kv-transfer-config", "--speculative-config"} <= {
        word for words in commands for word in words
    }
    faults = (["--swap-space", "4"], ["--max-num-batched-tokens", "1"], ["--data-parallel-size-local", "999"])
    reasons = ask_vllm(Path(__file__).with_name("vllm_commands.py"), [commands[0] + each for each in faults] + commands)
    assert all(reasons[: len(faults)])
    assert [(words, why) for words, why in zip(commands, reasons[len(faults) :], strict=True) if why] == []
