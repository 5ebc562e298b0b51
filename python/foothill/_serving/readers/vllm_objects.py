"""Reads the options of `vllm serve` that take a JSON object."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from foothill._io import yaml_files
from foothill._io.errors import InputError
from foothill._io.open_words import as_written
from foothill._serving import graphs
from foothill._serving.drafts import method_named
from foothill._serving.settings import Given
from foothill._serving.vllm_options import (
    ADDITIONAL,
    ATTENTION,
    COMPILATION,
    KEYS,
    MEDIA,
    OBJECTS,
    SIZES,
    SPECULATION,
    TRANSFER,
    Option,
    loosely,
    options_in,
)

Objects = Mapping[str, dict[str, Any]]

ROLES = {"kv_producer": "prefill", "kv_consumer": "decode"}
GRAPH_KEYS = ("cudagraph_mode", "cudagraph_capture_sizes", "max_cudagraph_capture_size")
_GRAPH_LEVELS = {"0": "none", "1": "piecewise"}  # of -O; the others are the default
_SMALL_CACHES = {
    "enable_sparse_c8": ("kv_quant", "index_quant"),
    "enable_sparse_sfa_c8": ("kv_quant",),
    "enable_sparse_li_c8": ("index_quant",),
}
_OWN_GRAPHS = ("torchair_graph_config", "xlite_graph_config")
_READ = {COMPILATION: GRAPH_KEYS, ADDITIONAL: (*_SMALL_CACHES, *_OWN_GRAPHS), ATTENTION: ("indexer_kv_dtype",)}
_DRAFT_HEAD = re.compile(r"mtp|eagle")


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) and isinstance(new, list) else new


def _object_of(option: Option, where: str, notes: list[str]) -> dict[str, Any]:
    text = option.value or "nothing"
    if isinstance(found := loosely(text), dict):
        return found
    if option.name == MEDIA and (counts := re.findall(r"(\w+)=(\d{1,9})", text)):  # as early releases had it
        return {kind: int(count) for kind, count in counts}
    with contextlib.suppress(InputError):  # YAML forgives a comma too many, and Python's quotes and capitals
        if text.lstrip().startswith("{") and isinstance(found := yaml_files.documents_in(text, where)[0], dict):
            notes.append(f"vLLM will not take --{option.name} until it is strict JSON.")
            return {str(key): value for key, value in found.items()}
    if option.name in (COMPILATION, SPECULATION, TRANSFER):
        raise InputError(f"{where}: --{option.name} needs a JSON object, and has {as_written(text)}")
    notes.append(f"--{option.name} is left out, since {as_written(text)[:80]} is no JSON object.")
    return {}


def objects_in(options: Sequence[Option], where: str, notes: list[str]) -> Objects:
    """As in vLLM, an option's last object counts, and its dotted keys together come after all."""
    whole, dotted = dict[str, Any](), dict[str, Any]()
    for option in (option for option in options if option.name in OBJECTS):
        found = _object_of(option, where, notes)
        if option.is_key:
            dotted = _merged(dotted, {option.name: found})
            continue
        if whole.get(option.name, found) != found:
            notes.append(f"--{option.name} is given twice, and vLLM takes only the last.")
        whole[option.name] = found
    notes += [f"The dotted keys of --{name} replace its whole object, as in vLLM." for name in dotted if name in whole]
    objects: dict[str, dict[str, Any]] = {name: {} for name in OBJECTS} | whole | dotted
    for option in (option for option in options if option.name in KEYS):
        name, key = KEYS[option.name]
        items = option.words[0].split("=")[1:] + option.words[1:]
        objects[name][key] = items if key.endswith("sizes") else loosely(option.value)
    objects[SPECULATION] = {key.replace("-", "_"): value for key, value in objects[SPECULATION].items()}
    return objects


def left_out(objects: Objects) -> Iterator[str]:
    for name, read in _READ.items():
        if keys := [key for key in objects[name] if key not in read]:
            yield f"{' and '.join(keys)} of --{name}"


def _within(config: Any, key: str) -> dict[str, Any]:
    return found if isinstance(config, dict) and isinstance(found := config.get(key), dict) else {}


def read_graphs(objects: Objects, is_eager: bool, level: str | None, given: Given) -> None:
    compilation, values = objects[COMPILATION], given.values
    torchair, xlite = (_within(objects[ADDITIONAL], key) for key in _OWN_GRAPHS)
    usual = "full_decode_only" if torchair.get("enabled") else _GRAPH_LEVELS.get(level or "")
    values["graph_mode"] = "none" if is_eager else compilation.get("cudagraph_mode", usual)
    if xlite.get("enabled"):  # its graphs take the place of vLLM's
        values["graph_mode"] = "full" if xlite.get("full_mode") else "full_decode_only"
    values["graph_sizes"] = compilation.get("cudagraph_capture_sizes") or None
    if isinstance(largest := compilation.get("max_cudagraph_capture_size"), int) and not values["graph_sizes"]:
        values["graph_sizes"] = graphs.captured_sizes(min(largest, 1 << 16))


def read_caches(objects: Objects, cache_type: str | None, given: Given) -> None:
    for key, names in _SMALL_CACHES.items():
        given.values |= dict.fromkeys(names, "int8") if objects[ADDITIONAL].get(key) else {}
    for name, kind in (("kv_quant", cache_type), ("index_quant", objects[ATTENTION].get("indexer_kv_dtype"))):
        if (kind := str(kind or "auto")) != "auto":
            given.values[name] = "bf16" if "16" in kind else "int8" if "int8" in kind else "fp8"
            if not re.search(r"16|(fp|int|hif)8", kind):
                given.notes.append(f"A cache in {kind} is simulated as one of 8 bits, so the real one holds more.")


def read_speculation(config: Mapping[str, Any], given: Given) -> None:
    if not config:
        return
    # Without a method, vLLM goes by the draft model's name.
    named = re.search(r"eagle3|eagle|dflash|ngram|$", str(config.get("model", "")).lower())
    method = str(config.get("method") or (named and named[0]) or ("draft_model" if "model" in config else "mtp"))
    given.values |= {"draft_tokens": config.get("num_speculative_tokens", 1), "draft_method": method}
    if not method_named(method).has_head:
        given.notes.append(f"How often drafts from {method} are kept depends on the text; set their --acceptance.")
    elif not _DRAFT_HEAD.search(method):
        given.notes.append(f"Drafts from {method} are priced as those of a one-layer head; set their --acceptance.")


def transfer_in(arguments: Sequence[str], where: str) -> dict[str, Any]:
    return objects_in([option for option in options_in(arguments) if option.name == TRANSFER], where, [])[TRANSFER]


def connectors_of(transfer: Mapping[str, Any]) -> list[Any]:
    """A MultiConnector has further ones."""
    further = _within(transfer, "kv_connector_extra_config").get("connectors")
    return [transfer, *(each for each in (further if isinstance(further, list) else ()) if isinstance(each, dict))]


def sizes_in(transfers: Sequence[Mapping[str, Any]], role: str) -> dict[str, int]:
    """Of one side of a split, from the first of these connectors that has each."""
    connectors = [each for transfer in transfers for each in connectors_of(transfer)]
    sides = [_within(_within(each, "kv_connector_extra_config"), role) for each in reversed(connectors)]
    stated = [(name, str(side.get(f"{name}_size"))) for side in sides for name in SIZES]
    return {name: int(size) for name, size in stated if re.fullmatch(r"\d{1,9}", size)}


def role_in(transfer: Mapping[str, Any]) -> str:
    """Empty for a whole server, which may still share a pool of blocks."""
    own, *further = connectors_of(transfer)
    sides = [own, *(each for each in further if sizes_in([each], "prefill"))]
    return next(filter(None, (ROLES.get(str(each.get("kv_role"))) for each in sides)), "")
