"""Adds the engine's own work on the CPU to the predicted time.

The timeline has only the host's calls to the device, and most of a step is vLLM's Python. What that takes is known from
the simulator's fit to published runs, so these are its constants.
"""

import asyncio
import functools
import sys
from typing import Any

import torch

from foothill import _serving_core
from foothill._clock import hooks
from foothill._device import backend, machine
from foothill._serving.constants import BUILT_IN

_FITTED = BUILT_IN["vllm"]
_replays = 0
# By whether a step has prompts: how much more the last one's calls took than its layers are given. The fit has no call
# apart, so that much of the time between steps has been counted.
_excess = {False: 0.0, True: 0.0}


def _layer_seconds(replays: int, model: Any) -> float:
    if replays == 0:
        return _FITTED.eager_layer_seconds + _FITTED.eager_moe_layer_seconds * bool(model.is_moe)
    if replays == 1:
        return _FITTED.replay_layer_seconds
    return _FITTED.eager_layer_seconds if model.use_mla else _FITTED.piecewise_layer_seconds


def _count_replays() -> None:
    graph = torch.get_device_module("npu").NPUGraph
    replay = graph.replay

    @functools.wraps(replay)
    def counting(self: Any) -> None:
        global _replays
        _replays += 1
        replay(self)

    graph.replay = counting


def time_steps() -> None:
    _count_replays()
    worker = sys.modules["vllm_ascend.worker.worker"].NPUWorker
    execute = worker.execute_model

    @functools.wraps(execute)
    def execute_model(self: Any, scheduler_output: Any) -> Any:
        tokens, drafts = scheduler_output.num_scheduled_tokens, scheduler_output.scheduled_spec_decode_tokens
        if not isinstance(tokens, dict) or not tokens:
            return execute(self, scheduler_output)
        has_prompts = any(count > 1 + len(drafts.get(request, ())) for request, count in tokens.items())
        between = _FITTED.step_seconds + _FITTED.prefill_step_seconds * has_prompts
        between = max(0, between + _FITTED.sequence_seconds * len(tokens) - _excess[has_prompts])
        machine.work(between)
        before, replays = machine.busy_seconds(), _replays
        output = execute(self, scheduler_output)
        calls, kernels = (now - then for now, then in zip(machine.busy_seconds(), before, strict=True))

        config = self.vllm_config
        layers = config.model_config.get_num_layers(config.parallel_config)
        fitted = layers * _layer_seconds(_replays - replays, config.model_config)
        issue, _excess[has_prompts] = max(calls, fitted), max(0, calls - fitted)
        host = issue + between * bool(config.scheduler_config.async_scheduling)
        exposed = _serving_core.side_by_side(host, kernels, _FITTED.exposed_share) - max(host, kernels)
        machine.delay(device := backend.current_device(), backend.current_stream(device), exposed)
        machine.work(issue - calls + exposed)
        return output

    worker.execute_model = execute_model


def time_front_end() -> None:
    """It launches nothing, so only the predicted clock shows it."""
    if (clock := hooks.clock) is None:
        return
    engine = sys.modules["vllm.v1.engine.async_llm"].AsyncLLM
    add = engine._add_request

    @functools.wraps(add)
    async def add_request(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        clock.sleep(_FITTED.request_seconds + _FITTED.prompt_token_seconds * len(request.prompt_token_ids or ()))
        await asyncio.sleep(_FITTED.delay_seconds)
        return await add(self, request, *args, **kwargs)

    engine._add_request = add_request
