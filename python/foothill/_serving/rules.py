"""Why an engine would not start. vLLM's rules are those in its source and vllm-ascend's, at 0.23 and 0.35."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Sequence

from foothill import _core
from foothill._llm.config import Model
from foothill._serving.engines import MINDIE_MOST_INSTANCES, version_of
from foothill._serving.settings import Given, Settings
from foothill._serving.start import Start, has_reached, is_sparse

_FOREIGN_METHODS = re.compile(r"(auto.?)?(awq|gptq|round).*|bitsandbytes|gguf|hqq|quark|torchao|mxfp4|modelopt(_fp4)?")
# A config may only lack the key for its MTP layers, but no checkpoint of these types has any.
_WITHOUT_MTP = re.compile(r"llama|mistral|mixtral|gpt_oss|qwen2.*|qwen3(_vl)?(_moe)?")


@dataclasses.dataclass(frozen=True)
class Rule:
    is_broken: Callable[[Start], object]
    reason: str  # is formatted with the start as `s`
    remedy: str
    engine: str = "vllm"
    since: tuple[int, int] = (0, 0)
    until: tuple[int, int] | None = None  # the last release that is known to have it

    def holds_for(self, pool: Settings) -> bool:
        if pool.engine != self.engine or not has_reached(pool, self.since):
            return False
        return self.until is None or ((version := version_of(pool)) is not None and version <= self.until)


_CONVERT = "serve the bf16 checkpoint (--quant bf16), or one that ModelSlim has quantised (--quant w8a8)"

# No other layout or limit mends these.
OF_THE_CHECKPOINT = (
    Rule(
        lambda s: _FOREIGN_METHODS.fullmatch(s.model.method or "") and s.scheme == s.model.quant,
        "vllm-ascend cannot load a checkpoint that is quantised with {s.model.method}",
        _CONVERT,
    ),
    Rule(
        lambda s: re.search("fp[48]", s.scheme) and s.chip.series != "A5",
        "vllm-ascend runs {s.scheme} weights only on an Ascend 950",
        _CONVERT,
    ),
    Rule(
        lambda s: s.chip.series == "310P" and re.match(r"w4|w8a16", s.scheme),
        "vllm-ascend has no {s.scheme} kernels for the 310P",
        _CONVERT,
    ),
)

OF_THE_SETTINGS = (
    Rule(
        lambda s: s.cache_tokens < s.length,
        "vLLM refuses to start when the KV cache ({s.cache_tokens:,} tokens) cannot hold one request of "
        "--max-model-len {s.length}",
        "lower that",
    ),
    Rule(
        lambda s: (
            0 < s.model.architecture.max_positions < s.length
            and s.given.exports.get("VLLM_ALLOW_LONG_MAX_MODEL_LEN", "0").strip().lower() in ("0", "false", "")
        ),
        "vLLM refuses --max-model-len {s.length}, as the model has {s.model.architecture.max_positions:,} positions",
        "lower it, extend them with --hf-overrides, or export VLLM_ALLOW_LONG_MAX_MODEL_LEN=1",
    ),
    Rule(
        lambda s: s.tokens < (s.pool.max_num_seqs or 0),
        "vLLM refuses --max-num-batched-tokens {s.tokens}, which is less than --max-num-seqs {s.pool.max_num_seqs}",
        "raise the first or lower the second",
    ),
    Rule(
        lambda s: s.tokens < s.length and not s.pool.chunked_prefill,
        "Without chunked prefill, vLLM refuses --max-num-batched-tokens {s.tokens}, which is less than "
        "--max-model-len {s.length}",
        "raise the first or lower the second",
    ),
    Rule(lambda s: s.removed, "vLLM no longer takes {s.removed}", "leave that out, or name your --engine-version"),
    Rule(
        lambda s: s.drafts_by_mtp and _WITHOUT_MTP.fullmatch(str(s.model.config.get("model_type"))),
        "vLLM cannot draft with {s.pool.draft_method}, as {s.model.name} has no MTP layer",
        "use eagle3 with a draft model, or ngram",
    ),
    Rule(
        lambda s: s.pulls_from and s.pulls_from.tp % s.pool.tp,
        "vllm-ascend needs a prefill tp ({s.pool.prefill.tp}) that is a multiple of the decode tp ({s.pool.tp})",
        "raise the first or lower the second",
    ),
    Rule(
        lambda s: (s.pulls_from or s.pool.role == "decode") and s.pool.pp > 1,
        "vllm-ascend refuses a pipeline on the decode side of a split",
        "use data parallelism there",
    ),
    Rule(
        lambda s: s.pool.pp > 1 and s.drafts_by_mtp and not s.is_split,
        "vllm-ascend takes MTP in a pipeline only on the prefill side of a split",
        "leave out one of them",
        since=(0, 23),
        until=(0, 23),
    ),
    Rule(
        lambda s: s.pcp > 1 and s.pool.dp > 1,
        "vllm-ascend refuses prefill context parallelism with data parallelism",
        "use replicas",
        since=(0, 23),
        until=(0, 23),
    ),
    Rule(
        lambda s: s.pool.tp % s.dcp and s.dcp not in (s.pcp, s.pool.tp * s.pcp),
        "vLLM needs a decode context parallel size ({s.dcp}) that divides tp ({s.pool.tp})",
        "change one of them",
    ),
    Rule(
        lambda s: s.pcp > 1 and s.dcp not in (1, s.pcp, s.pool.tp * s.pcp),
        "vLLM refuses dcp {s.dcp} with pcp {s.pcp}",
        "make dcp 1, pcp, or tp times pcp",
        since=(0, 35),
    ),
    Rule(
        lambda s: s.dcp > 1 and s.pcp == 1 and not s.is_latent and s.dcp * s.key_heads > s.pool.tp,
        "vLLM spreads a cache only over ranks with the same KV head, so dcp {s.dcp} with {s.key_heads} KV heads "
        "needs more than tp {s.pool.tp}",
        "raise tp or lower dcp",
    ),
    Rule(
        lambda s: s.dcp > 1 and is_sparse(s.model) and s.dcp not in (s.pool.tp, s.pcp, s.pool.tp * s.pcp),
        "vllm-ascend spreads the cache of sparse attention only over all of tp ({s.pool.tp})",
        "make dcp that",
        since=(0, 23),
    ),
    Rule(
        lambda s: s.model.family == "deepseek_v4" and s.pool.tp > (16 if s.model.architecture.experts > 256 else 8),
        "vllm-ascend refuses tp {s.pool.tp} for {s.model.name}",
        "use at most tp 8 for Flash and tp 16 for Pro",
        since=(0, 35),
    ),
    Rule(
        lambda s: s.is_split and s.pool.pooling,
        "A pooling model has nothing to decode, so it cannot be split",
        "use replicas",
    ),
    Rule(
        lambda s: s.chip.series == "310P" and s.is_latent,
        "vllm-ascend has no MLA for the 310P",
        "choose another model or --device",
    ),
    Rule(
        lambda s: s.chip.series == "310P" and s.is_split,
        "vllm-ascend cannot transfer a KV cache on the 310P",
        "use replicas",
    ),
    Rule(
        lambda s: s.chip.series == "310P" and max(s.pool.dp, s.pool.ep, s.pool.pp, s.dcp, s.pcp) > 1,
        "vllm-ascend has only tensor parallelism on the 310P",
        "use tp and replicas",
        since=(0, 35),
    ),
    Rule(
        lambda s: (s.pool.max_prefill_batch_size or 0) > (s.pool.max_num_seqs or 0),
        "MindIE refuses a maxPrefillBatchSize ({s.pool.max_prefill_batch_size}) above its maxBatchSize",
        "lower it",
        "mindie",
    ),
    Rule(
        lambda s: s.pool.max_preempt_count > (s.pool.max_num_seqs or 0) and s.pool.swap_gib,
        "MindIE refuses a maxPreemptCount ({s.pool.max_preempt_count}) above its maxBatchSize",
        "lower it",
        "mindie",
    ),
    Rule(
        lambda s: s.given.config and s.pool.replicas > MINDIE_MOST_INSTANCES and "replicas" not in s.given.flags,
        f"MindIE refuses a modelInstanceNumber above {MINDIE_MOST_INSTANCES}",
        "start it several times",
        "mindie",
    ),
    Rule(
        lambda s: s.given.config and s.given.faults,
        "{s.given.faults[0]}",
        "mend its config.json",
        "mindie",
    ),
    Rule(lambda s: s.pool.block_size > 128, "MindIE refuses a cacheBlockSize above 128", "lower it", "mindie"),
    Rule(lambda s: s.pool.pp > 1, "MindIE's config.json has no pipeline stages", "use tp, dp and ep", "mindie"),
)


def refusals(
    settings: Settings,
    model: Model,
    chip: _core.Chip,
    given: Given,
    cache_tokens: Sequence[int] = (),
    rules: Sequence[Rule] = OF_THE_CHECKPOINT + OF_THE_SETTINGS,
) -> Iterator[str]:
    """`settings` are complete. `cache_tokens` has the longest request that each pool's cache holds, if known."""
    found = []
    for at, pool in enumerate(settings.pools):
        side = given.side(pool is not settings)
        start = Start(pool, any(settings.roles), model, chip, side, cache_tokens[at] if cache_tokens else math.inf)
        broken = (rule for rule in rules if rule.holds_for(pool) and rule.is_broken(start))
        found += [f"{rule.reason.format(s=start)}; {rule.remedy}" for rule in broken]
    return iter(dict.fromkeys(found))
