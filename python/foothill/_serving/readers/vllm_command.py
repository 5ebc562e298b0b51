"""Reads the arguments of `vllm serve`."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from foothill._io import reading, yaml_files
from foothill._io.errors import InputError
from foothill._io.open_words import as_written, parts_of
from foothill._llm.config import Served
from foothill._llm.hubs import asks_for_modelscope
from foothill._serving import vllm_options as vllm
from foothill._serving.readers import vllm_objects
from foothill._serving.settings import PREFILL_PREFIX, Given, make_settings, scaled_count
from foothill._serving.vllm_options import KNOWN, Option, options_in

# They change nothing that is simulated.
_HARMLESS = re.compile(
    r"host|port|served-model-name|trust-remote-code|seed|api-key|dtype|revision|download-dir|load-format|uvicorn-.*|"
    r"tokenizer.*|chat-template.*|.*-parser|enable-auto-tool-choice|.*-log-.*|ssl-.*|allowed-.*|swap-space|"
    r"distributed-executor-backend|data-parallel-.*|generation-config|headless|nnodes|node-rank|master-(addr|port)|"
    r"safetensors-.*|model-loader-.*|mm-processor-cache-.*|no-disable-hybrid-kv-cache-manager|profiler-config|"
    r"cp-kv-cache-interleave-size|enable-(request-id-headers|prompt-tokens-details)|default-chat-template-kwargs"
)
_TAKES_NO_VALUE = re.compile(
    r"(no|enable|disable|trust|enforce|skip|use|allow)-.*|headless|async-scheduling|.*-(only|lb|isl)"
)
_TAKES_SEVERAL = re.compile(r"served-model-name|api-key|lora-modules|allowed-.*|cudagraph-capture-sizes|middleware")
_TELLING_VARIABLES = ("VLLM_ASCEND_", "VLLM_USE_V1")
_DP_VARIABLES = {"VLLM_DP_SIZE": "data-parallel-size", "VLLM_DP_RANK": "data-parallel-rank"}
_POOLS = re.compile(r"pooling|embed(ding)?|classify|score|reward")
_UNSET = (("long-prefill-token-threshold", "0"), ("max-model-len", "-1"), ("max-model-len", "auto"))
# A command is written with these from its settings. Any other option is kept as it is.
_WRITTEN = (*vllm.VALUES, *vllm.SWITCHES, vllm.EAGER, vllm.EXPERTS, vllm.CACHE_BYTES, "", "model")


@dataclasses.dataclass
class Server:
    """What one command says."""

    given: Given
    role: str  # in a split
    options: dict[str, Option]  # the last of each name

    def value(self, name: str) -> str:
        return (self.options[name].value or "") if name in self.options else ""


def simulated_among(words: Sequence[str]) -> str | None:
    return next((option.words[0] for option in options_in(words) if option.name in KNOWN), None)


def _from_file(path: str, where: str) -> list[str]:
    """Of --config: a YAML file of long options."""
    if not os.path.isfile(path):
        raise InputError(f"{where}: its options are in {as_written(path)}, which is not here; paste them in its place")
    match yaml_files.documents_in(reading.read_text(path, 1 << 16), path):
        case [dict(options)]:
            return vllm.words_for(options)
    raise InputError(f"{path}: not a YAML file of options")


def _sorted_out(arguments: Sequence[str], where: str, unread: Sequence[str], given: Given) -> list[str]:
    """The options alone, each with the values that it takes. Any other word is the model, or stands for nothing."""
    from_file, kept = list[str](), list[str]()
    for option in options_in(arguments):
        first, *rest = option.words
        is_switch = _TAKES_NO_VALUE.fullmatch(option.name) and "".join(rest[:1]).lower() not in ("true", "false")
        count = 0 if not first or "=" in first or is_switch or re.fullmatch(r"-O\d", first) else 1
        if count and _TAKES_SEVERAL.fullmatch(option.name):
            count = len(rest)
        for word in rest[count:]:
            names = parts_of(word)
            if word in ("...", "\N{HORIZONTAL ELLIPSIS}"):
                given.notes.append(f"The {word} in the command is taken to stand for no option.")
            elif (given.model is None and not first) or (given.model is None and not names and option.name != "model"):
                given.model = word
            elif not names and option.name not in KNOWN and first:
                count += 1  # of an option that is not read, and is named for that
            elif names and not unread and re.fullmatch(r"\$\{?([A-Za-z_]\w*(\[@\])?|[@*])\}?", as_written(word)):
                given.notes.append(f"The script does not set {as_written(word)}, so it is taken to hold no option.")
            elif word:
                cause = f"may hold options, and {unread[0]} is not here" if names and unread else "is not understood"
                raise InputError(f"{where}: {as_written(word)[:80]!r} {cause}; write its options out, or remove it")
        if option.name == "config":
            from_file = _from_file(option.value or "", where)
        elif first:
            kept += [first, *rest[:count]]
    return from_file + kept


def _number(option: Option, defaults: Mapping[str, Any], where: str) -> str | int | None:
    text, setting = as_written(option.value or "nothing"), vllm.VALUES[option.name]
    if option.value is None or re.search("[$<]", text):
        if setting not in defaults:
            problem = f"--{option.name} needs a number, and has {text}"
            raise InputError(f"{where}: {problem}; write it in, or give --set {setting}=N")
        text = str(defaults[setting])
    return None if (option.name, text) in _UNSET else scaled_count(text)


def is_template(words: Sequence[str]) -> bool:
    """It takes its script's arguments, as a launcher passes them."""
    return any(re.match(r"\$\{?\d", part) for word in words for part in parts_of(word))


def _launchers_defaults(server: Server, known: Mapping[str, Any]) -> dict[str, int]:
    names = [name for name, setting in vllm.VALUES.items() if setting in vllm.SIZES and setting not in known]
    unknown = [name for name in names if parts_of(server.value(name))]
    for name in unknown:
        problem = f"--{name} is {as_written(server.value(name))}, which nothing sets"
        server.given.notes.append(f"{problem}, and is taken for 1; write it in, or give --set {vllm.VALUES[name]}=N.")
    return {vllm.VALUES[name]: 1 for name in unknown}


def _word(server: Server, name: str, where: str) -> str | None:
    text = as_written(server.value(name))
    if name in server.options and (not text or re.search("[$<]", text)):
        raise InputError(f"{where}: --{name} needs a value, and has {text or 'nothing'}; write it in")
    return text or None


def read_server(
    arguments: Sequence[str],
    where: str,
    exports: Mapping[str, str] | None = None,
    unread: Sequence[str] = (),
    flags: Mapping[str, Any] | None = None,
    sourced: Sequence[str] = (),
    sizes: Mapping[str, Any] | None = None,
) -> Server:
    """From the words after `vllm serve`. `unread` are files that its script sources.

    A size that they leave open is from the user's `flags`, or else from `sizes`, which the rest of the text gives.
    """
    given = Given({"engine": "vllm"}, exports=dict(exports or {}), sourced=list(sourced))
    given.notes += [f"{file} is not here, so whatever it sets is left out." for file in unread]
    options = list(options_in(_sorted_out(arguments, where, unread, given)))
    if "VLLM_DP_SIZE" in given.exports and all(option.name != "data-parallel-size" for option in options):
        options += [Option(name, given.exports[key], []) for key, name in _DP_VARIABLES.items() if key in given.exports]
    objects = vllm_objects.objects_in(options, where, given.notes)
    transfer, values, flags = objects[vllm.TRANSFER], given.values, flags or {}
    server = Server(given, vllm_objects.role_in(transfer), {option.name: option for option in options})
    given.model = given.model or server.value("model") or None
    given.transfer = transfer if server.role else {}

    prefix = PREFILL_PREFIX * (server.role == "prefill")
    own = {name.removeprefix(prefix): value for name, value in flags.items() if name.startswith(prefix)}
    defaults = {**flags, **(sizes or {}), **own}
    if "tp" in (sizes or {}) or (not server.role and is_template([server.value("data-parallel-size")])):
        defaults |= _launchers_defaults(server, defaults)
    values |= {vllm.VALUES[each.name]: _number(each, defaults, where) for each in options if each.name in vllm.VALUES}
    switches = {option.name.removeprefix("no-"): option.is_on() for option in options}
    values |= {setting: switches[name] for name, setting in vllm.SWITCHES.items() if name in switches}
    _read_model(server, switches, objects, where)
    _read_memory(server, where)
    vllm_objects.read_graphs(objects, switches.get(vllm.EAGER, False), _word(server, vllm.LEVEL, where), given)
    vllm_objects.read_caches(objects, _word(server, vllm.CACHE_TYPE, where), given)
    vllm_objects.read_speculation(objects[vllm.SPECULATION], given)
    make_settings(values, where)
    if switches.get(vllm.EXPERTS):
        layout = make_settings({name: (values | own).get(name) for name in ("tp", "dp", "pcp")})
        values["ep"] = layout.instance_cards
        values |= {"dp": layout.dp} if layout.pcp else {}  # or it would be inferred from the experts
    _keep_the_rest(server, options, objects)
    return server


def _read_model(server: Server, switches: Mapping[str, bool], objects: vllm_objects.Objects, where: str) -> None:
    given, limits = server.given, objects[vllm.MEDIA]
    revision = None if parts_of(server.value("revision")) else server.value("revision") or None
    name, method = given.model and as_written(given.model), _word(server, vllm.QUANTIZATION, where)
    method = None if method == "None" else method
    given.served = Served(name, revision, objects[vllm.OVERRIDES], method, asks_for_modelscope(given.exports))
    counts = [limit.get("count") if isinstance(limit, dict) else limit for limit in limits.values()]
    takes_no_media = "image" in limits and all(count == 0 for count in counts)
    tasks = [task for name in vllm.POOLING if (task := _word(server, name, where)) not in (None, "auto", "none")]
    given.values |= {
        "pooling": any(_POOLS.fullmatch(task or "") for task in tasks) if tasks else None,
        "text_only": switches.get(vllm.TEXT_ONLY) or takes_no_media or None,
        "profiles_images": False if switches.get(vllm.NO_PROFILE) else None,
        "admits_whole_prompts": switches.get(vllm.WHOLE_PROMPTS),
        "throughput_mode": _word(server, vllm.MODE, where) == "throughput" or None,
    }


def _read_memory(server: Server, where: str) -> None:
    if cache_bytes := _word(server, vllm.CACHE_BYTES, where):
        try:
            server.given.values["kv_cache_gib"] = float(scaled_count(cache_bytes)) / (1 << 30)
        except ValueError:
            raise InputError(f"{where}: --{vllm.CACHE_BYTES} needs a number, and has {cache_bytes}") from None


def _keep_the_rest(server: Server, options: Sequence[Option], objects: vllm_objects.Objects) -> None:
    given = server.given
    for option in options:
        is_graph_mode = option.name == vllm.LEVEL and option.value in ("0", "1")
        if not (option.name.removeprefix("no-") in _WRITTEN or option.name in vllm.KEYS or is_graph_mode):
            given.other_arguments += [] if objects.get(option.name) else option.words
    for name, config in objects.items():
        written = vllm_objects.GRAPH_KEYS if name == vllm.COMPILATION else ()
        rest = {key: each for key, each in config.items() if key not in written}
        if rest and rest != given.transfer:
            given.other_arguments += [f"--{name}", vllm.as_json(rest)]

    unknown = [name for name in server.options if name.removeprefix("no-") not in (*KNOWN, *_WRITTEN)]
    left = [f"--{name}" for name in unknown if not _HARMLESS.fullmatch(name)]
    left += ["--dtype"] * (server.value("dtype") in ("float", "float32"))
    left += [f"--{vllm.TRANSFER}"] * (objects[vllm.TRANSFER] != given.transfer)
    left += [*vllm_objects.left_out(objects), *(name for name in given.exports if name.startswith(_TELLING_VARIABLES))]
    if left:
        given.notes.append(f"The simulation leaves out {', '.join(left)}.")
