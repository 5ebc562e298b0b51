"""Reads the servers that a pasted command or script starts, as one deployment."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from foothill._io import shell
from foothill._io.errors import InputError
from foothill._serving.readers import instances, launch_files, vllm_command, vllm_objects
from foothill._serving.readers.vllm_command import Server
from foothill._serving.settings import Given, with_prefill

_ONLY_TALK = ("echo", "printf", "pkill", "pgrep", "grep", "logger")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_MODULES = ("entrypoints.openai.api_server", "vllm.entrypoints.cli.main")


def _serving(path: shell.Path, where: str) -> Iterator[shell.Command]:
    """The commands that start a server, each with only the words after `vllm serve`."""
    for command in path.commands:
        words = command.words
        for at, word in enumerate(words if words[0] not in _ONLY_TALK else ()):
            following = "".join(words[at + 1 : at + 2])
            is_image = "run" in words[:at] and "vllm-openai" in word and "--entrypoint" not in " ".join(words)
            if word.endswith(_MODULES) or is_image or (word.endswith("vllm") and following == "serve"):
                exports = command.exports | dict(word.split("=", 1) for word in words[:at] if _ASSIGNMENT.match(word))
                yield dataclasses.replace(command, words=words[at + 1 + (following == "serve") :], exports=exports)
                break
        else:
            is_astray = command.has_further_lines and not instances.launch_in(words)
            if is_astray and (option := vllm_command.simulated_among(words)):
                problem = f"{option} follows, in no `vllm serve`; a line above lacks its backslash"
                raise InputError(f"{where}: line {command.line}: {problem}")


def _differences(one: Given, other: Given) -> list[str]:
    names = sorted(name for name in {*one.values, *other.values} if one.values.get(name) != other.values.get(name))
    return names + ["model"] * (one.model != other.model)


def _pool(servers: Sequence[Server], launches: Sequence[instances.Launch], where: str) -> Given:
    first, *others = leaders = [server for server in servers if not instances.is_follower(server)] or [servers[0]]
    given = first.given
    for other in others:
        if instances.are_unlike(first, other):
            raise InputError(f"{where}: it starts servers with different settings; give one of them")
        if differing := _differences(given, other.given):
            given.notes.append(f"The instances differ in {' and '.join(differing)}; all are simulated as the first.")
        given.notes += other.given.notes
    if (replicas := instances.count(leaders, launches)) > 1:
        given.values["replicas"] = replicas
    return given


def _deployment(path: shell.Path, where: str, flags: Mapping[str, Any], may_have_several: bool) -> Given | None:
    commands = list(_serving(path, where))
    transfers = [vllm_objects.transfer_in(command.words, f"{where}: line {command.line}") for command in commands]
    pairs = list(zip(commands, transfers, strict=True))
    launches = instances.launches_by_role(
        [launch for command in path.commands if (launch := instances.launch_in(command.words))],
        [
            transfer
            for command, transfer in pairs
            if vllm_command.is_template([*command.words, *command.exports.values()])
        ],
    )
    servers, notes = list[Server](), []
    for command, transfer in pairs:
        role, place = vllm_objects.role_in(transfer), f"{where}: line {command.line}"
        sizes = vllm_objects.sizes_in([transfer, *transfers], role)
        sizes |= launches[role][0].sizes if launches.get(role) else {}
        server = vllm_command.read_server(
            command.words, place, command.exports, command.unread, flags, command.sourced, sizes
        )
        if len(commands) > 1 and "ec_producer" in server.value("ec-transfer-config"):
            notes.append("The server that only encodes images is left out, with its cards.")
        elif may_have_several and instances.starts_another(server, servers):
            notes.append(f"Only the first deployment is read; another starts on line {command.line}.")
            break
        else:
            servers.append(server)
    if not servers:
        return None
    roles = {server.role: [each for each in servers if each.role == server.role] for server in servers}
    given = _joined({role: _pool(each, launches.get(role, []), where) for role, each in roles.items()}, where, flags)
    given.notes += notes
    return given


def _joined(pools: Mapping[str, Given], where: str, flags: Mapping[str, Any]) -> Given:
    if pools.keys() == {"prefill", "decode"}:
        prefill, decode = pools["prefill"], pools["decode"]
        connectors = [str(each.get("kv_connector")) for each in vllm_objects.connectors_of(prefill.transfer)]
        is_layerwise = "layerwise" in "".join(connectors).lower()
        values = with_prefill(decode.values, prefill.values) | {"kv_transfer": "push" if is_layerwise else "pull"}
        return dataclasses.replace(decode, values=values, notes=prefill.notes + decode.notes, prefill=prefill)
    if len(pools) > 1:
        raise InputError(f"{where}: it starts servers with different roles; give one, or the two sides of a split")
    ((role, given),) = pools.items()
    if role and "role" not in flags:
        given.notes.append(
            f"The command is the {role} side of a split, and is simulated as a whole server; give both sides' "
            f"commands, or --role {role}."
        )
    return given


def read_command(text: str, where: str = "--serve-command", flags: Mapping[str, Any] | None = None) -> Given:
    """`text` may have a command for each node, replica or side of a split. `flags` settle what it leaves open."""
    flags = flags or {}
    script = launch_files.script_in(text, where)
    ways = [
        (path, found)
        for path in shell.paths(script.text, where)
        if (found := _deployment(path, where, flags, script.may_have_several))
    ]
    if not ways:
        raise InputError(f"{where}: found no `vllm serve` in it")
    (first_path, given), *others = ways
    for path, other in others:
        line = next(one[0] for one, another in zip(first_path.choices, path.choices, strict=False) if one != another)
        if differing := [name for name in _differences(given, other) if name not in flags]:
            raise InputError(
                f"{where}: line {line}: this condition decides {' and '.join(differing)}, and the script does not say "
                "if it holds; set its variable at the top of the script, or give --set NAME=VALUE"
            )
        given.notes += other.notes
        if (given.exports, given.other_arguments) != (other.exports, other.other_arguments):
            given.notes.append(f"The condition on line {line} changes nothing that is simulated, and is taken to hold.")
    given.notes[:] = dict.fromkeys(script.notes + given.notes)
    given.values |= {"engine_version": script.version} if script.version else {}
    return given
