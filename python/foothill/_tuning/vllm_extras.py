"""The options and variables of a vLLM command beyond its settings: the user's, mended, and what the model needs."""

import dataclasses
import re
from typing import Any

from foothill import _core
from foothill._io.open_words import left_open
from foothill._llm.config import Model
from foothill._serving import engines
from foothill._serving import vllm_options as vllm
from foothill._serving.engines import version_of
from foothill._serving.settings import Given, Settings
from foothill._serving.start import is_sparse, removed_options, strictly
from foothill._serving.vllm_options import (
    ADDITIONAL,
    ATTENTION,
    CACHE_TYPE,
    QUANTIZATION,
    SPECULATION,
    object_in,
    options_in,
    value_in,
)
from foothill._tuning.vllm_recipe import with_options

_BY_CACHE_TYPE = (0, 35)  # from which the cache of sparse attention is chosen by its type
_OWN_DRAFT_MODEL = re.compile(r"eagle3?|dflash|draft_model|medusa")


@dataclasses.dataclass
class Extras:
    words: list[str]
    exports: dict[str, str]
    remarks: list[str] = dataclasses.field(default_factory=list)

    def put(self, name: str, value: Any) -> None:
        self.words = with_options(self.words, {name: value})

    def merge(self, name: str, values: dict[str, Any]) -> None:
        """None takes a key out."""
        own = object_in(self.words, name)
        if any(own.get(key) != value for key, value in values.items()):
            self.put(name, {key: value for key, value in (own | values).items() if value is not None})


def extras(given: Given, pool: Settings, role: str, model: Model, chip: _core.Chip) -> Extras:
    found = Extras(list(given.other_arguments), dict(given.exports))
    _drop_stale(found, pool, role, model)
    _switches(found, pool, model)
    _weights(found, pool, model)
    _caches(found, pool, model)
    _drafts(found, pool, model)
    if "auto_map" in model.config:
        found.put("trust-remote-code", True)
    if chip.series == "310P":
        found.put("dtype", "float16")
        if engines.is_hybrid(model.architecture):
            found.put("mamba-ssm-cache-dtype", "float16")
    return found


def _drop_stale(found: Extras, pool: Settings, role: str, model: Model) -> None:
    """What the engine would refuse in this release, layout or role."""
    own = object_in(found.words, ADDITIONAL)
    groups = fine.values() if isinstance(fine := own.get("finegrained_tp_config"), dict) else ()
    cannot_shard = pool.tp == 1 or (model.architecture.experts > 0 and pool.ep == 1)
    unfit = {
        "recompute_scheduler_enable": role != "decode",
        "finegrained_tp_config": any(pool.dp % size for size in groups if size and isinstance(size, int)),
        "layer_sharding": role != "prefill",
        "enable_balance_scheduling": bool(role),
        "VLLM_ASCEND_BALANCE_SCHEDULING": bool(role),
        "enable_flashcomm1": cannot_shard,
        "VLLM_ASCEND_ENABLE_FLASHCOMM1": cannot_shard,
        "VLLM_PP_LAYER_PARTITION": found.exports.get("VLLM_PP_LAYER_PARTITION", "").count(",") + 1 != pool.pp,
    }
    keys = [key for key in own if unfit.get(key) and own[key]]
    variables = [name for name, value in found.exports.items() if unfit.get(name) and value != "0"]
    options = sorted({option.name for option in options_in(found.words)} & removed_options(strictly(pool)))
    found.merge(ADDITIONAL, dict.fromkeys(keys))
    found.exports = {name: value for name, value in found.exports.items() if name not in variables}
    found.words = with_options(found.words, dict.fromkeys(options))
    if stale := [*(f"--{name}" for name in options), *keys, *variables]:
        found.remarks.append(f"Left out, as vLLM would refuse it here: {', '.join(stale)}.")


def _switches(found: Extras, pool: Settings, model: Model) -> None:
    if pool.pooling and not value_in(found.words, "task"):
        found.put("runner", "pooling")
    if pool.text_only and model.multimodal and object_in(found.words, vllm.MEDIA).get("image") != 0:
        found.put(vllm.TEXT_ONLY, True)
    if pool.profiles_images is False:
        found.put(vllm.NO_PROFILE, True)
    if pool.admits_whole_prompts is False and engines.release_of(pool).admits_whole_prompts:
        found.words = with_options(found.words, {vllm.WHOLE_PROMPTS: None, f"no-{vllm.WHOLE_PROMPTS}": True})
    if pool.prefix_cache and engines.is_hybrid(model.architecture):  # for which some releases leave it off
        found.put("enable-prefix-caching", True)


def _weights(found: Extras, pool: Settings, model: Model) -> None:
    if pool.quant and pool.quant != model.quant:
        found.put(QUANTIZATION, "ascend" if pool.quant.startswith("w") else None)
    elif model.method == "ascend":
        found.put(QUANTIZATION, "ascend")
    if pool.quant == "fp16" != model.quant:
        found.put("dtype", "float16")


def _caches(found: Extras, pool: Settings, model: Model) -> None:
    cache, index = (each if each in ("int8", "fp8") else None for each in (pool.kv_quant, pool.index_quant))
    own, is_new = value_in(found.words, CACHE_TYPE), (version_of(pool) or _BY_CACHE_TYPE) >= _BY_CACHE_TYPE
    if own not in (None, "auto") and (bool(cache) == ("16" in own) or (own == "int8" and not is_new)):
        found.put(CACHE_TYPE, own := None)
    has_indexer = is_sparse(model)
    if has_indexer and not is_new:
        found.merge(ADDITIONAL, {"enable_sparse_sfa_c8": cache and True, "enable_sparse_li_c8": index and True})
        return
    if has_indexer and index:
        found.merge(ATTENTION, {"indexer_kv_dtype": object_in(found.words, ATTENTION).get("indexer_kv_dtype", index)})
    if not cache or own not in (None, "auto"):
        return
    if has_indexer or (cache == "fp8" and cache != model.kv_quant):
        found.put(CACHE_TYPE, cache)
    elif cache != model.kv_quant:
        found.remarks.append("An 8-bit KV cache is the checkpoint's: serve one that ModelSlim has quantised with C8.")


def _drafts(found: Extras, pool: Settings, model: Model) -> None:
    own = object_in(found.words, SPECULATION)
    if not pool.draft_tokens or ("model" in own and pool.draft_method in (None, own.get("method"))):
        return
    method = pool.draft_method or own.get("method") or ("mtp" if model.architecture.draft_layers else "eagle3")
    config = own if method == own.get("method") else {"method": method}
    if _OWN_DRAFT_MODEL.fullmatch(str(method)):
        config["model"] = left_open("${DRAFT_MODEL:?}")
        found.remarks.append(f"Export DRAFT_MODEL: the path of a draft model for {method} that suits {model.name}.")
    found.put(SPECULATION, config)
