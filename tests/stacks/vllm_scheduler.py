"""Drives vLLM's own scheduler as its engine does, with no model. It runs in vLLM's environment."""

import collections
import json
import sys

import torch
from vllm.config import CacheConfig, DeviceConfig, ModelConfig, SchedulerConfig, VllmConfig
from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import sha256
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheGroup, KVCacheLayerConfig, ManagerConfig
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

BLOCK = 128


def scheduler_of(model, case):
    """Whatever the case does not set is vLLM's default."""
    config = VllmConfig(
        model_config=model,
        device_config=DeviceConfig("cpu"),
        cache_config=CacheConfig(block_size=BLOCK, **case["cache"]),
        scheduler_config=SchedulerConfig(max_model_len=model.max_model_len, is_encoder_decoder=False, **case["limits"]),
    )
    # It is the default on every device, and only the CPU's platform turns it off.
    config.scheduler_config.async_scheduling = case["limits"].get("async_scheduling", True)
    config.cache_config.num_gpu_blocks = case["blocks"]
    page = AttentionSpec(block_size=BLOCK, num_kv_heads=1, head_size=1, dtype=torch.half)
    layer = KVCacheLayerConfig(ManagerConfig(FullAttentionManager, FullAttentionManager.Params()), page)
    cache = KVCacheConfig(case["blocks"], [], [KVCacheGroup.from_layers({"layer": layer})])
    return config.scheduler_config.get_scheduler_cls()(config, cache, StructuredOutputManager(config), BLOCK, BLOCK)


def request_of(index, prompt, output, family, shared):
    tokens = [family] * shared + [1000 + index] * (prompt - shared)
    sampling = SamplingParams(max_tokens=output, ignore_eos=True)
    return Request(str(index), tokens, sampling, None, block_hasher=get_request_block_hasher(BLOCK, sha256))


def run(scheduler, case):
    """Requests arrive by the clock of the simulation, whose steps begin at `starts`."""
    depth = 2 if scheduler.scheduler_config.async_scheduling else 1
    requests = [request_of(index, *each) for index, each in enumerate(case["requests"])]
    unsent, in_flight, steps = collections.deque(zip(case["arrivals"], requests, strict=True)), collections.deque(), []
    starts = [*case["starts"], float("inf")]
    for _ in range(3 * len(starts)):  # enough for the rounds without a step, and it ends if the scheduler stalls
        if not (unsent or scheduler.has_unfinished_requests() or in_flight):
            break
        now = starts[min(len(steps) - len(in_flight), len(starts) - 1)]
        if unsent and not scheduler.has_unfinished_requests() and not in_flight:
            now = max(now, unsent[0][0])
        while unsent and unsent[0][0] <= now:
            scheduler.add_request(unsent.popleft()[1])
        batch = scheduler.schedule()
        if batch.num_scheduled_tokens:
            steps.append([[int(name), tokens] for name, tokens in batch.num_scheduled_tokens.items()])
            sampled = [[] if scheduler.requests[name].is_prefill_chunk else [7] for name in batch.num_scheduled_tokens]
            in_flight.append((batch, ModelRunnerOutput(list(batch.num_scheduled_tokens), sampled_token_ids=sampled)))
        if len(in_flight) == depth or (in_flight and not batch.num_scheduled_tokens):
            scheduler.update_from_output(*in_flight.popleft())
    return {"steps": steps, "preemptions": sum(request.num_preemptions for request in requests)}


asked = json.load(sys.stdin)
init_none_hash(sha256)
model = ModelConfig(
    asked["model"],
    skip_tokenizer_init=True,
    max_model_len=asked["max_model_len"],
    hf_overrides={"architectures": ["Qwen3ForCausalLM"]},
)
print(json.dumps([run(scheduler_of(model, case), case) for case in asked["cases"]]))
