"""Reads the servers that a pasted command or script starts, as one deployment."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

from foothill._io import shell
from foothill._io.errors import InputError
from foothill._serving.readers import vllm_command
from foothill._serving.readers.vllm_command import ROLES, Server
from foothill._serving.settings import Given, with_prefill

_ONLY_TALK = ("echo", "printf", "pkill", "pgrep", "grep", "logger")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_STARTS_A_SERVER = re.compile(r"vllm\s+serve|entrypoints\.openai\.api_server")


def _scripts_in(data: Any) -> Iterator[str]:
    if isinstance(data, str) and _STARTS_A_SERVER.search(data):
        yield data
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _scripts_in(item)


def _script_of(text: str) -> str:
    """A YAML file has it in its blocks."""
    if not re.match(r"(\s*(#.*|---)\n)*\s*(- +)?[\w.-]+:\s", text) or len(text) > shell.MAX_CHARACTERS:
        return text
    import yaml

    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):  # each could double the script
            return text
        return "\n".join(_scripts_in(list(yaml.safe_load_all(text)))) or text
    except (yaml.YAMLError, ValueError, RecursionError):
        return text


def _servers(path: shell.Path, where: str, flags: Mapping[str, Any]) -> Iterator[Server]:
    for command in path.commands:
        words, place = command.words, f"{where}: line {command.line}"
        for at, word in enumerate(words if words[0] not in _ONLY_TALK else ()):
            if word.endswith(("entrypoints.openai.api_server", "vllm.entrypoints.cli.main")) or (
                word.endswith("vllm") and words[at + 1 : at + 2] == ["serve"]
            ):
                arguments = words[at + 1 + (words[at + 1 : at + 2] == ["serve"]) :]
                exports = command.exports | dict(word.split("=", 1) for word in words[:at] if _ASSIGNMENT.match(word))
                yield vllm_command.read_server(arguments, place, exports, command.unread, flags, command.sourced)
                break
        else:
            if command.has_further_lines and (option := vllm_command.simulated_among(words)):
                raise InputError(f"{place}: {option} follows, in no `vllm serve`; a line above lacks its backslash")


def _deployment(servers: list[Server], where: str) -> Given:
    pools: dict[str, Given] = {}
    for server in [server for server in servers if not server.is_follower] or servers[:1]:
        role = ROLES.get(str(server.transfer.get("kv_role")), "")
        first = pools.setdefault(role, server.given)
        if first is not server.given:
            same = first.values | {"replicas": 1} == server.given.values | {"replicas": 1}
            if not same or first.model != server.given.model:
                raise InputError(f"{where}: it starts servers with different settings; give one of them")
            first.values["replicas"] = first.values.get("replicas", 1) + 1
            first.notes += server.given.notes
    if pools.keys() == set(ROLES.values()):
        prefill, decode = pools["prefill"], pools["decode"]
        is_layerwise = "layerwise" in str(servers[0].transfer.get("kv_connector")).lower()
        values = with_prefill(decode.values, prefill.values) | {"kv_transfer": "push" if is_layerwise else "pull"}
        notes = prefill.notes + decode.notes
        return dataclasses.replace(decode, values=values, notes=notes, prefill=prefill)
    if len(pools) > 1:
        raise InputError(f"{where}: it starts servers with different roles; give one, or the two sides of a split")
    ((role, given),) = pools.items()
    if role:
        given.notes.append(
            f"The command is the {role} side of a split, and is simulated as a whole server; give both sides' commands."
        )
    return given


def read_command(text: str, where: str = "--serve-command", flags: Mapping[str, Any] | None = None) -> Given:
    """`text` may have a command for each node, replica or side of a split. `flags` settle what it leaves open."""
    flags = flags or {}
    ways = [
        (path, _deployment(servers, where))
        for path in shell.paths(_script_of(text), where)
        if (servers := list(_servers(path, where, flags)))
    ]
    if not ways:
        raise InputError(f"{where}: found no `vllm serve` in it")
    (first_path, given), *others = ways
    for path, other in others:
        line = next(one[0] for one, another in zip(first_path.choices, path.choices, strict=False) if one != another)
        names = {*given.values, *other.values} - flags.keys()
        differing = sorted(name for name in names if given.values.get(name) != other.values.get(name))
        if differing := differing + ["model"] * (given.model != other.model):
            raise InputError(
                f"{where}: line {line}: this condition decides {' and '.join(differing)}, and the script does not say "
                "if it holds; set its variable at the top of the script, or give --set NAME=VALUE"
            )
        given.notes += other.notes
        if (given.exports, given.other_arguments) != (other.exports, other.other_arguments):
            given.notes.append(f"The condition on line {line} changes nothing that is simulated, and is taken to hold.")
    given.notes[:] = dict.fromkeys(given.notes)
    return given
