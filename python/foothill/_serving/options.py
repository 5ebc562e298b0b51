"""Keyword arguments that several functions share. Each is the flag of that name, and None leaves it unset."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from foothill._io import reading
from foothill._io.errors import InputError
from foothill._serving.fields import Flag, LoadFields, ServerFields, ServerSources, marked
from foothill._serving.readers import mindie_config
from foothill._serving.settings import PREFILL_PREFIX, Given, make_settings

_OF_THE_SERVER = {*marked(ServerFields, Flag), *marked(ServerSources, Flag), "settings"}
_OF_THE_PREFILL_POOL = {"prefill_tp": PREFILL_PREFIX + "tp", "prefill_replicas": PREFILL_PREFIX + "replicas"}


def _engines_own(command: str | None, config: str | None, flags: Mapping[str, Any]) -> Given:
    if command is not None and config is not None:
        raise InputError("give --serve-command or --mindie-config, not both")
    if config is not None:
        return mindie_config.read_config(config)
    if command is None:
        return Given()
    from foothill._serving.readers.launch_script import read_command  # slow to import

    if os.path.exists(command) and not os.path.isdir(command):
        return read_command(reading.read_text(command, 64 << 20), command, flags)
    return read_command(command, flags=flags)


def given_by(options: Mapping[str, Any]) -> Given:
    """Flags win over the engine's own command or file."""
    if unknown := options.keys() - _OF_THE_SERVER:
        raise InputError(f"there is no option {min(unknown)!r}; further settings go in `settings`")
    flags = {_OF_THE_PREFILL_POOL.get(name, name): value for name, value in options.items() if value is not None}
    flags.update(flags.pop("settings", {}))
    given = _engines_own(flags.pop("serve_command", None), flags.pop("mindie_config", None), flags)
    if (
        "engine" in flags
        and given.values
        and make_settings({"engine": flags["engine"]}).engine != given.values["engine"]
    ):
        raise InputError(f"--engine {flags['engine']}: the settings given are for {given.values['engine']}")
    return dataclasses.replace(given, values=given.values | flags, flags=frozenset(flags))


def split(options: Mapping[str, Any]) -> tuple[Given, dict[str, Any]]:
    """What they say of the server, and of the load."""
    server = dict(options)
    load = {name: value for name in marked(LoadFields, Flag) if (value := server.pop(name, None)) is not None}
    given = given_by(server)
    if given.values.get("role") == "prefill":
        if "input_len" in load:
            load["output_len"] = load.get("output_len") or 1
    elif load.get("output_len") == 0:
        given.values.setdefault("pooling", True)
    elif given.values.get("pooling") in (True, "true") and "input_len" in load:
        load.setdefault("output_len", 0)
    return given, load
