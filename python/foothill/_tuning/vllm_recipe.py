"""Writes the command that starts one instance of vLLM."""

from collections.abc import Mapping, Sequence
from typing import Any

from foothill._serving import engines
from foothill._serving.readers.vllm_objects import connectors_of
from foothill._serving.settings import Settings
from foothill._serving.vllm_options import (
    CACHE_BYTES,
    COMPILATION,
    EAGER,
    EXPERTS,
    SPECULATION,
    SWITCHES,
    VALUES,
    as_json,
    loosely,
    object_in,
    options_in,
)

KV_PORT = 36000  # Mooncake takes ports at random from 20000, a thousand for each card of a server


def with_options(words: Sequence[str], changes: Mapping[str, Any]) -> list[str]:
    """True is an option without a value. None, False and an empty object take one out."""
    found = [word for option in options_in(words) if option.name not in changes for word in option.words if word]
    for name, value in changes.items():
        if value is True:
            found.append(f"--{name}")
        elif value is not None and value is not False and value != {}:
            found += [f"--{name}", as_json(value) if isinstance(value, dict) else str(value)]
    return found


def write_command(model: str, settings: Settings, other_arguments: Sequence[str] = ()) -> list[str]:
    """What the user's own command had stays, but for what the settings decide."""
    plain, release = Settings(), engines.release_of(settings)
    decided: dict[str, Any] = {
        flag: value
        for flag, name in VALUES.items()
        if (value := getattr(settings, name)) != getattr(plain, name) or name == "tp"
    }
    for flag, name in SWITCHES.items():
        if (value := getattr(settings, name)) not in (None, getattr(release, name, False)):
            decided[flag if value else f"no-{flag}"] = True
    is_eager = settings.graph_mode == "none"
    graphs = {"cudagraph_mode": (settings.graph_mode or "").upper(), "cudagraph_capture_sizes": settings.graph_sizes}
    drafts = {"method": settings.draft_method, "num_speculative_tokens": settings.draft_tokens}
    decided |= {
        EXPERTS: settings.ep > 1,
        EAGER: is_eager,
        COMPILATION: object_in(other_arguments, COMPILATION) | ({} if is_eager else _stated(graphs)),
        CACHE_BYTES: settings.kv_cache_gib and int(settings.kv_cache_gib * (1 << 30)),
        SPECULATION: settings.draft_tokens > 0 and object_in(other_arguments, SPECULATION) | _stated(drafts),
    }
    others = with_options(other_arguments, dict.fromkeys(decided))
    return ["vllm", "serve", model, *with_options([], decided), *others]


def _stated(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def connector_in(transfer: dict[str, Any]) -> dict[str, Any]:
    """The one that joins the sides of a split: a MultiConnector has it among others."""
    return next((each for each in connectors_of(transfer)[1:] if "kv_port" in each), transfer)


def transfer_config(settings: Settings, pool: Settings, family: str, own: Mapping[str, Any]) -> dict[str, Any]:
    """`pool` is one of those of `settings`, and `own` what the user's command had for it."""
    transfer: dict[str, Any] = loosely(as_json(own))
    connector = connector_in(transfer)
    pushes = settings.kv_transfer == "push"
    if "kv_connector" not in connector or pushes != ("layerwise" in str(connector["kv_connector"]).lower()):
        pulling = "MooncakeHybridConnector" if family == "deepseek_v4" else "MooncakeConnectorV1"
        connector["kv_connector"] = "MooncakeLayerwiseConnector" if pushes else pulling
    transfer["kv_role"] = connector["kv_role"] = "kv_consumer" if "decode" in pool.roles else "kv_producer"
    connector.setdefault("kv_port", KV_PORT)
    extra = connector.get("kv_connector_extra_config")
    extra = connector["kv_connector_extra_config"] = extra if isinstance(extra, dict) else {}
    for side, each in zip(settings.roles, settings.pools, strict=True):
        before = extra.get(side)
        # The rest, such as the layers of each stage, holds only for as many stages.
        kept = before if isinstance(before, dict) and before.get("pp_size", 1) == each.pp else {}
        extra[side] = kept | {"dp_size": each.dp, "tp_size": each.tp} | ({"pp_size": each.pp} if each.pp > 1 else {})
    return transfer
