"""The real vLLM with vllm-ascend, offline, against transformers."""

import json
import os

import pytest

from stacks.engine.running import ENGINE, engine_run, in_engine

MODES = ("eager", "PIECEWISE", "FULL_DECODE_ONLY", "FULL_AND_PIECEWISE", "FULL")
FAMILIES = ("qwen3", "moe", "deepseek")
QUICK = [("qwen3-w8a8", "FULL", 1, False), ("deepseek-w8a8", "FULL_AND_PIECEWISE", 2, True)]
OTHERS = [
    *((family, mode, 1, False) for family in FAMILIES for mode in MODES),
    *((family, "FULL_AND_PIECEWISE", 2, False) for family in FAMILIES),
    *((f"{family}-w8a8", "eager", 2, False) for family in FAMILIES),
    *(("moe", "eager", 2, True), ("moe-w8a8", "FULL_DECODE_ONLY", 2, True), ("deepseek", "PIECEWISE", 2, True)),
]
# What is true of the plugin, and only a warning.
EXPECTED = {"missed-pattern", "unlisted-strides", "ai-cpu"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    done = in_engine(["python", ENGINE / "tiny_models.py", folder], folder, FOOTHILL="0")
    assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.parametrize(
    ("model", "mode", "tp", "ep"), [*QUICK, *(pytest.param(*each, marks=pytest.mark.long) for each in OTHERS)]
)
def test_greedy_tokens_are_those_of_transformers(model, mode, tp, ep, models, tmp_path):
    graphs = {"compilation_config": {"cudagraph_mode": mode, "cudagraph_capture_sizes": [2, 4, 64]}}
    options = {"tensor_parallel_size": tp, "enable_expert_parallel": ep}
    options |= {"enforce_eager": True} if mode == "eager" else graphs
    (home := tmp_path / "home").mkdir()
    run = engine_run(tmp_path, ENGINE / "generate.py", models / model, json.dumps(options), HOME=str(home))
    assert run.status == 0, run.stderr[-6000:]
    assert len(run.report["processes"]) == tp and os.listdir(home) == []
    assert {each["kind"] for key in ("warnings", "portability") for each in run.report[key]} <= EXPECTED
    assert all("excuse" in each for each in run.report["suppressed"])

    launched = {op["name"].partition("::")[2] for op in run.report["ops"]}
    assert "npu_add_rms_norm_bias" in launched and ("all_reduce" in launched) == (tp > 1)
    assert ("graph_task_update" in launched) == ("FULL" in mode)
    is_fused = bool(launched & {"npu_add_rms_norm_quant", "npu_add_rms_norm_dynamic_quant"})
    assert is_fused == ("w8a8" in model and mode != "eager")


@pytest.mark.long
def test_a_race_put_into_the_engine_is_found(models, tmp_path):
    """On the very lines whose races in the warm-up are excused."""
    script = tmp_path / "broken.py"
    script.write_text(
        "import runpy\n"
        "from vllm.v1.worker.gpu.async_utils import AsyncOutput\n"
        "start = AsyncOutput.__init__\n"
        "def forgetful(self, *args, **kwargs):\n"
        "    start(self, *args, **kwargs)\n"
        "    self.sampler_output = self.num_sampled_tokens = None\n"
        "AsyncOutput.__init__ = forgetful\n"
        f"runpy.run_path({str(ENGINE / 'generate.py')!r}, run_name='__main__')\n"
    )
    run = engine_run(tmp_path, script, models / "qwen3", '{"enforce_eager": true}')
    assert run.status == 3 and {race["kind"] for race in run.report["races"]} == {"memory-reuse"}


@pytest.mark.long
@pytest.mark.parametrize("first", ["vllm_ascend", "vllm.triton_utils", "torch_npu"])
def test_the_hooks_are_in_place_whatever_is_imported_first(first, tmp_path):
    source = f"""if True:
        import {first}, os, vllm_ascend, fla_npu.ops.ascendc, vllm.triton_utils
        assert vllm.triton_utils.HAS_TRITON and os.environ["VLLM_NO_USAGE_STATS"] == "1"
    """
    done = in_engine(["python", "-c", source], tmp_path, FOOTHILL=None)
    assert done.returncode == 0, done.stderr
