"""Reads MindIE's config.json, and writes one."""

import copy
import json
import math
import re
from pathlib import Path
from typing import Any

from foothill._io import reading
from foothill._io.errors import InputError
from foothill._serving.engines import MINDIE_MOST_INSTANCES
from foothill._serving.settings import Given, Settings, make_settings

MAX_BYTES = 1 << 20

SCHEDULE = "BackendConfig.ScheduleConfig."
DEPLOY = "BackendConfig.ModelDeployConfig."
MODEL = DEPLOY + "ModelConfig.0."

# Settings that the file holds as they are.
KEYS = {
    "block_size": SCHEDULE + "cacheBlockSize",
    "max_num_seqs": SCHEDULE + "maxBatchSize",
    "max_prefill_batch_size": SCHEDULE + "maxPrefillBatchSize",
    "max_num_batched_tokens": SCHEDULE + "maxPrefillTokens",
    "max_output_len": SCHEDULE + "maxIterTimes",
    "prefill_ms_per_request": SCHEDULE + "prefillTimeMsPerReq",
    "decode_ms_per_request": SCHEDULE + "decodeTimeMsPerReq",
    "max_preempt_count": SCHEDULE + "maxPreemptCount",
    "max_queue_delay_us": SCHEDULE + "maxQueueDelayMicroseconds",
    "max_first_token_wait_ms": SCHEDULE + "maxFirstTokenWaitTime",
    "stage_policy": SCHEDULE + "stageSelectPolicy",
    "prefill_expected_ms": SCHEDULE + "prefillExpectedTime",
    "decode_expected_ms": SCHEDULE + "decodeExpectedTime",
    "max_chunk_tokens": SCHEDULE + "prefillChunkSize",
    "max_model_len": DEPLOY + "maxSeqLen",
    "max_input_len": DEPLOY + "maxInputTokenLen",
    "swap_gib": MODEL + "cpuMemSize",
    "max_links": "ServerConfig.maxLinkNum",
    "replicas": "BackendConfig.modelInstanceNumber",
}
_SHIPPED_LIMITS = {"max_model_len": 2560, "max_input_len": 2048, "max_output_len": 512}
# With the values at which they do nothing.
_NOT_SIMULATED = {
    SCHEDULE + "dynamicBatchSizeEnable": False,
    SCHEDULE + "maxNumPartialPrefills": 64,
    SCHEDULE + "maxLongPartialPrefills": 8,
    SCHEDULE + "longPrefillTokenThreshold": 1024,
    SCHEDULE + "prefillPolicyType": 0,
    SCHEDULE + "decodePolicyType": 0,
    SCHEDULE + "policyType": 0,
    SCHEDULE + "enableSplit": False,
    SCHEDULE + "bufferResponseEnabled": False,
    DEPLOY + "LoraModules": [],
    MODEL + "cp": 1,
    MODEL + "sp": 1,
    "ServerConfig.inferMode": "standard",
}


# The others, in the parts that bear on time or memory. They are read apart, or change nothing that is simulated.
_OTHER_KEYS = {
    SCHEDULE: "templateType templateName supportSelectBatch enablePrefixCache splitType splitStartType "
    "splitChunkTokens splitStartBatchSize",
    DEPLOY: "truncation ModelConfig",
    MODEL: "modelInstanceType modelName modelWeightPath worldSize npuMemSize backendType trustRemoteCode tp dp "
    "moe_ep moe_tp plugin_params async_scheduler_wait_time kv_trans_timeout kv_link_timeout",
}


def _unknown_keys(config: Any) -> list[str]:
    known = {path.lower() for path in (*KEYS.values(), *_NOT_SIMULATED)}
    known |= {(part + name).lower() for part, names in _OTHER_KEYS.items() for name in names.split()}
    tables = {part: table for part in _OTHER_KEYS if isinstance(table := get(config, part.rstrip(".")), dict)}
    found = [key for part, table in tables.items() for key in table if (part + key).lower() not in known]
    return found + ["all but the first of ModelConfig"] * bool(get(config, DEPLOY + "ModelConfig.1"))


def _key_in(node: dict[str, Any], name: str) -> str:
    return next((key for key in node if key.lower() == name.lower()), name)


def get(config: Any, path: str) -> Any:
    """The value at a dotted path, in any letter case, or None. Numbers index lists."""
    for name in path.split("."):
        if isinstance(config, list) and name.isdecimal() and int(name) < len(config):
            config = config[int(name)]
        elif isinstance(config, dict):
            config = config.get(_key_in(config, name))
        else:
            return None
    return config


def put(config: dict[str, Any], path: str, value: Any) -> None:
    node: Any = config
    names = path.split(".")
    for name, following in zip(names, [*names[1:], None], strict=True):
        key: str | int
        if isinstance(node, list) and name.isdecimal() and int(name) <= len(node):
            key = int(name)
            node.extend([None] * (key == len(node)))
        elif isinstance(node, dict):
            key = _key_in(node, name)
            node.setdefault(key, None)
        else:
            raise InputError(f"MindIE's configuration has no place for {path}")
        if following is None:
            node[key] = value
        elif node[key] is None:
            node[key] = [] if following.isdecimal() else {}
        node = node[key]


def read_config(path: str) -> Given:
    return interpret(reading.read_json(Path(path), MAX_BYTES), path)


def interpret(config: Any, where: str) -> Given:
    if get(config, "ModelDeployParam") is not None:
        raise InputError(f"{where}: it is MindIE 1.0's, with ModelDeployParam; give a later one, with BackendConfig")
    if not isinstance(get(config, "BackendConfig"), dict):
        raise InputError(f"{where}: has no BackendConfig, so it is not MindIE's config.json")
    values = {name: value for name, path in KEYS.items() if (value := get(config, path)) is not None}
    for name, value in values.items():
        make_settings({"engine": "mindie", name: value}, f"{where}: {KEYS[name]}")
    plugin = _plugin(config, where)
    kinds = str(plugin.get("plugin_type", "")).replace(" ", "").split(",")
    cache_gib = get(config, MODEL + "npuMemSize")
    values = _SHIPPED_LIMITS | values | _layout(config, where)
    values |= {
        "engine": "mindie",
        "chunked_prefill": "splitfuse" in kinds,
        "truncate_input": _is_on(get(config, DEPLOY + "truncation")),
        "prefix_cache": "prefix_cache" in kinds or _is_on(get(config, SCHEDULE + "enablePrefixCache")),
        "draft_tokens": plugin.get("num_speculative_tokens", 1) if "mtp" in kinds else 0,
        "kv_cache_gib": None if str(cache_gib) in ("-1", "-1.0") else cache_gib,
    }
    if _is_on(get(config, SCHEDULE + "supportSelectBatch")):
        values["stage_policy"] = 1
    make_settings(values, where)

    unread = [
        path.rpartition(".")[2] for path, idle in _NOT_SIMULATED.items() if get(config, path) not in (None, -1, idle)
    ]
    unread += [f"the {kind} plugin" for kind in kinds if kind not in ("", "mtp", "prefix_cache", "splitfuse")]
    unread += _unknown_keys(config)
    model = get(config, MODEL + "modelWeightPath")
    notes = [f"The simulation leaves out {', '.join(unread)}."] if unread else []
    notes += ["Mix makes no chunks without the splitfuse plugin."] * (_is_mix(config) and "splitfuse" not in kinds)
    faults = ["MindIE's splitfuse plugin needs the templateType Mix"] * ("splitfuse" in kinds and not _is_mix(config))
    return Given(values, model if isinstance(model, str) else None, notes, config=config, faults=faults)


def _is_mix(config: Any) -> bool:
    return str(get(config, SCHEDULE + "templateType")).lower() == "mix"


def _is_on(value: object) -> bool:
    return str(value).lower() not in ("none", "false", "0", "0.0", "")


def _plugin(config: Any, where: str) -> dict[str, Any]:
    plugin = get(config, MODEL + "plugin_params") or {}
    try:
        plugin = json.loads(plugin) if isinstance(plugin, str) else plugin
    except (ValueError, RecursionError):
        plugin = None
    if not isinstance(plugin, dict):
        raise InputError(f"{where}: plugin_params must be a JSON object in a string")
    return plugin


def _layout(config: Any, where: str) -> dict[str, int]:
    sizes = {}
    for name in ("worldSize", "tp", "dp", "cp", "moe_ep"):
        value = get(config, MODEL + name)
        whole = re.fullmatch(r"([1-9]\d{0,7})(\.0)?", str(value).strip())
        if value not in (None, -1) and not whole:
            raise InputError(f"{where}: {name} must be a positive whole number, and is {value!r}")
        sizes[name] = int(whole[1]) if whole else 0
    # Across servers worldSize counts the cards of one, so tp and dp say more. Context parallelism counts as more tp.
    tp = sizes["tp"] * (sizes["cp"] or 1) or max(1, sizes["worldSize"] // (sizes["dp"] or 1))
    return {"tp": tp, "dp": sizes["dp"] or max(1, sizes["worldSize"] // tp), "ep": sizes["moe_ep"] or 1}


def write_config(
    model: str, settings: Settings, template: dict[str, Any] | None, in_a_server: int = 8
) -> dict[str, Any]:
    """For one server: a copy of the user's file with these complete settings, or else the keys that they decide."""
    assert settings.max_model_len and settings.max_num_batched_tokens
    config = copy.deepcopy(template or {})
    longest_input = min(settings.max_input_len or settings.max_model_len, settings.max_model_len - 1)
    tokens = settings.max_num_batched_tokens
    settings = settings.replace(
        max_input_len=longest_input,
        max_output_len=settings.max_output_len or settings.max_model_len,
        max_preempt_count=settings.max_preempt_count if settings.swap_gib else 0,  # it refuses swaps without memory
        # MindIE refuses less, and a Standard step takes up to maxSeqLen anyway.
        max_num_batched_tokens=tokens if settings.chunked_prefill else max(tokens, longest_input),
    )
    cards = settings.instance_cards
    own = get(config, "BackendConfig.npuDeviceIds.0")
    in_a_server = max(in_a_server, len(own) if isinstance(own, list) else 0)
    local = min(cards, in_a_server)
    room = in_a_server // local
    settings = settings.replace(replicas=min(settings.replicas, room // math.ceil(room / MINDIE_MOST_INSTANCES)))
    values = {path: getattr(settings, name) for name, path in KEYS.items()} | {
        "BackendConfig.npuDeviceIds": [list(range(at * local, (at + 1) * local)) for at in range(settings.replicas)],
        "BackendConfig.multiNodesInferEnabled": cards > local,
        SCHEDULE + "templateType": "Mix" if settings.chunked_prefill else "Standard",
        SCHEDULE + "supportSelectBatch": settings.stage_policy == 1,
        DEPLOY + "truncation": None
        if _is_on(get(config, DEPLOY + "truncation")) == settings.truncate_input
        else int(settings.truncate_input),
        MODEL + "modelWeightPath": get(config, MODEL + "modelWeightPath") or model,
        MODEL + "worldSize": local,
        MODEL + "npuMemSize": settings.kv_cache_gib or -1,
    }
    if settings.dp > 1 or settings.ep > 1 or cards > local or any(get(config, MODEL + key) for key in ("tp", "dp")):
        values |= {MODEL + "tp": settings.tp, MODEL + "dp": settings.dp}
    values |= {MODEL + key: 1 for key in ("cp", "sp") if get(config, MODEL + key)}
    if settings.ep > 1 or get(config, MODEL + "moe_ep"):
        values |= {MODEL + "moe_ep": settings.ep, MODEL + "moe_tp": cards // settings.ep}
    wanted = {
        "splitfuse": settings.chunked_prefill,
        "mtp": settings.draft_tokens,
        "prefix_cache": settings.prefix_cache,
    }
    plugin = _plugin(config, "config.json")
    kinds = [kind for kind in str(plugin.get("plugin_type", "")).split(",") if kind and kind.strip() not in wanted]
    kinds += [kind for kind, is_on in wanted.items() if is_on]
    if kinds or plugin:
        drafts = {"num_speculative_tokens": settings.draft_tokens} if settings.draft_tokens else {}
        values[MODEL + "plugin_params"] = (
            json.dumps(plugin | {"plugin_type": ",".join(kinds)} | drafts) if kinds else ""
        )
    for path, value in values.items():
        if value is not None:
            put(config, path, round(value) if isinstance(value, float) else value)
    return config
