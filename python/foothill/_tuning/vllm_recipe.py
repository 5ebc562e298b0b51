"""Writes the commands that start vLLM."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from foothill._serving import engines
from foothill._serving.settings import Settings
from foothill._serving.vllm_options import (
    CACHE_BYTES,
    CACHE_TYPE,
    COMPILATION,
    EAGER,
    EXPERTS,
    QUANTIZATION,
    SPECULATION,
    SWITCHES,
    TRANSFER,
    VALUES,
    as_json,
    loosely,
    options_in,
)


def write_command(
    model: str, settings: Settings, other_arguments: Sequence[str] = (), transfer: Mapping[str, Any] | None = None
) -> list[str]:
    """Of one replica. `transfer` is for a pool of a split deployment."""
    plain = Settings()
    words = ["vllm", "serve", model]
    for flag, name in VALUES.items():
        if (value := getattr(settings, name)) != getattr(plain, name) or name == "tp":
            words += [f"--{flag}", str(value)]
    release = engines.release_of(settings)
    for flag, name in SWITCHES.items():
        if (value := getattr(settings, name)) not in (None, getattr(release, name)):
            words.append(f"--{flag}" if value else f"--no-{flag}")
    is_eager = settings.graph_mode == "none"
    words += [f"--{EXPERTS}"] * (settings.ep > 1) + [f"--{EAGER}"] * is_eager

    # What the user's own command had stays, but for what the settings decide.
    others = list(options_in(other_arguments))
    own: dict[str, Any] = {option.name: loosely(option.value) for option in others}
    graphs = {"cudagraph_mode": (settings.graph_mode or "").upper(), "cudagraph_capture_sizes": settings.graph_sizes}
    drafts = {"num_speculative_tokens": settings.draft_tokens}
    decided: dict[str, Any] = {
        COMPILATION: own.get(COMPILATION, {}) | {key: each for key, each in graphs.items() if each and not is_eager},
        QUANTIZATION: own.get(QUANTIZATION) or (re.fullmatch(r"w\d+a\d+", settings.quant or "") and "ascend"),
        CACHE_TYPE: settings.kv_quant in ("int8", "fp8") and settings.kv_quant,
        CACHE_BYTES: settings.kv_cache_gib and int(settings.kv_cache_gib * (1 << 30)),
        SPECULATION: settings.draft_tokens and own.get(SPECULATION, {"method": "mtp"}) | drafts,
        TRANSFER: transfer or own.get(TRANSFER),
    }
    for flag, value in decided.items():
        if value:
            words += [f"--{flag}", as_json(value) if isinstance(value, dict) else str(value)]
    return words + [word for option in others if option.name not in decided for word in option.words if word]


def transfer_config(settings: Settings, pool: Settings) -> dict[str, Any]:
    """`pool` is one of the two of `settings`."""
    sizes = {
        name: {"dp_size": each.dp, "tp_size": each.tp}
        for name, each in zip(("prefill", "decode"), settings.pools, strict=True)
    }
    return {
        "kv_connector": "MooncakeLayerwiseConnector" if settings.kv_transfer == "push" else "MooncakeConnectorV1",
        "kv_role": "kv_consumer" if pool.prefill else "kv_producer",
        "kv_connector_extra_config": sizes,
    }
