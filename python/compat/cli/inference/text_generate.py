"""Predicts one forward step of a language model."""

import argparse
import dataclasses
import time
from collections.abc import Iterator, Sequence

from foothill._calibration import store
from foothill._io import terminal
from foothill._llm import kernels
from foothill._llm.deployment import caveats
from tensor_cast._commands import language, operators, options, running
from tensor_cast.core._step import GIB, Step, deployment_of, model_of, step_of
from tensor_cast.core.user_config import UserInputConfig

_EXTERNAL = ("enable_external_shared_experts", "host_external_shared_experts")


def _config(given: argparse.Namespace) -> UserInputConfig:
    fields = {field.name for field in dataclasses.fields(UserInputConfig)}
    same = {name: value for name, value in vars(given).items() if name in fields}
    own = {"model_id": options.model_of(given), "query_len": given.query_length, "world_size": given.num_devices}
    return UserInputConfig(**same | own)


def _available_gib(given: argparse.Namespace, step: Step) -> float:
    return float(step.placed.chip.memory_bytes / GIB - step.peak_gib - given.reserved_memory_gb)


def _lines(given: argparse.Namespace, step: Step, priced: operators.Priced, own_seconds: float) -> Iterator[str]:
    yield f"Number of Queries per DP rank: {step.sequences}"
    yield f"Model compilation and execution time: {own_seconds:.3f} s"
    yield operators.table(priced, given.dump_input_shapes, given.dump_op_bound_results)
    for name, launched in priced.items():
        seconds = kernels.total(launched).seconds
        yield f"[{name}] Execution time: {seconds:.6f} s"
        yield f"[{name}] TPS/Device: {given.num_queries * given.query_length / seconds / given.num_devices:.4g} token/s"
    yield f"Total device memory: {step.placed.chip.memory_bytes / GIB:.3f} GB"
    yield f"  Model weight size: {step.weights_gib:.3f} GB"
    yield f"  KV cache: {step.cache_gib:.3f} GB"
    yield f"  Model activation size: {step.activations_gib:.3f} GB"
    yield f"  Reserved memory: {given.reserved_memory_gb:.3f} GB"
    yield f"  Memory available: {_available_gib(given, step):.3f} GB"
    yield "Stats breakdowns:"
    for name, launched in priced.items():
        bounds = operators.seconds_by_bound(launched)
        shares = (f"{bound}: {100 * seconds / sum(bounds.values()):.2f}" for bound, seconds in bounds.items())
        yield f"  {name}_OpBound: {', '.join(shares)}"


def _notes(given: argparse.Namespace, step: Step) -> Iterator[str]:
    chip, architecture = step.placed.chip, step.model.architecture
    yield from language.remarks(given)
    yield from caveats(step.model, options.LINEAR_ACTIONS[given.quantize_linear_action], chip)
    yield from (f"--{name.replace('_', '-')} is not modelled" for name in _EXTERNAL if getattr(given, name))
    if given.decode and given.prefix_cache_hit_rate:
        yield "--prefix-cache-hit-rate has no effect with --decode"
    if given.enable_redundant_experts and not step.placed.layout.redundant_experts:
        yield "--enable-redundant-experts has no effect without experts and --ep-size"
    if not architecture.experts and (
        given.moe_tp_size or given.ep_size * given.moe_dp_size > 1 or given.enable_shared_expert_tp
    ):
        yield "the flags for experts have no effect on a model without them"
    if given.vision_tp_size > 1 and not architecture.towers:
        yield "--vision-tp-size has no effect on a model without a vision tower"
    if step.placed.layout.drafts and not architecture.draft_layers:
        yield "the checkpoint has no layer for multi-token prediction, so a dense one like EAGLE's is priced"
    driver_gib = chip.reserved_bytes(chip.memory_bytes) / GIB
    if _available_gib(given, step) < 0:
        yield "it does not fit"
    elif chip.memory_bytes / GIB - step.peak_gib < driver_gib:
        yield f"it does not fit beside the {driver_gib:.1f} GiB that the driver keeps"


def _generate(given: argparse.Namespace) -> None:
    began = time.perf_counter()
    language.check(given)
    trace, config = operators.trace_file(given.chrome_trace_file), _config(given)
    model = model_of(config)
    if not model.architecture.experts:  # which a note says
        config.ep_size = 1
    models = {}
    for name in dict.fromkeys(given.performance_model or ["analytic"]):
        if name == "analytic":
            models[name] = store.cost_model(given.device, None)
        elif measured := language.measured(given, given.device):
            models["empirical"] = measured
    steps = {name: step_of(config, model, deployment_of(config, model, costs)) for name, costs in models.items()}
    step, priced = next(iter(steps.values())), {name: each.kernels for name, each in steps.items()}
    terminal.show("\n".join(_lines(given, step, priced, time.perf_counter() - began)))
    operators.write_trace(trace, priced)
    running.tell([*operators.doubts(priced), *_notes(given, step)])


def main(words: Sequence[str] | None = None, prog: str = "python -m cli.inference.text_generate") -> None:
    parser = options.parser_of(prog, "Predict one forward step of a language model.")
    add, positive, count = parser.add_argument, options.positive, options.at_least(0)
    add("--num-queries", type=positive, required=True, help="sequences over all ranks")
    add("--query-length", type=positive, required=True, help="new tokens of each")
    add("--context-length", type=count, default=0, help="tokens that are cached")
    add("--decode", action="store_true", help="a decode step")
    add("--num-mtp-tokens", type=count, default=0, help="drafts; make --query-length 1 more in a decode step")
    add("--num-hidden-layers-override", type=count, default=0, help="keep only the first layers")
    for name in ("tp", "pp", "ep", "dcp", "moe-dp", "vision-tp"):
        add(f"--{name}-size", type=positive, default=1, help="devices")
    for name in ("dp", "moe-tp", *(f"{part}-{way}" for part in ("o-proj", "mlp", "lmhead") for way in ("tp", "dp"))):
        add(f"--{name}-size", type=positive, help="devices; by default it follows from the others")
    add("--enable-redundant-experts", action="store_true", help="one more expert on each device")
    add("--enable-shared-expert-tp", action="store_true", help="split the shared experts under --ep-size")
    for name in _EXTERNAL:
        add(f"--{name.replace('_', '-')}", action="store_true", help="not modelled")
    add("--dump-input-shapes", action="store_true", help="a row for each shape")
    add("--dump-op-bound-results", action="store_true", help="what bounds each row")
    add("--no-repetition", "--disable-repetition", action="store_true", help="changes no answer")
    language.add_flags(parser, reserved_gib=0)
    running.run(parser, _generate, words)


if __name__ == "__main__":
    main()
