"""Keyword arguments that several functions share. Each is the flag of that name, and None leaves it unset."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, TypedDict

from foothill import _files
from foothill._errors import InputError
from foothill._serving import mindie_config
from foothill._serving.settings import PREFILL_PREFIX, Given, make_settings


class LoadOptions(TypedDict, total=False):
    workload: str | None
    time_unit: str | None
    column: Mapping[str, str] | list[str] | None
    hash_tokens: int | None
    input_len: float | None
    output_len: float | None
    length_spread: float | None
    prefix_len: int | None
    requests: int | None
    concurrency: int | None
    rate: float | None
    arrival: str | None
    burstiness: float | None
    window: float | None
    seed: int | None


class ServerOptions(TypedDict, total=False):
    serve_command: str | None  # the text, or a file that holds it
    mindie_config: str | None
    settings: Mapping[str, Any] | None  # any setting by its name, as with --set
    engine: str | None
    engine_version: str | None
    tp: int | None
    dp: int | None
    ep: int | None
    pp: int | None
    replicas: int | None
    prefill_tp: int | None
    prefill_replicas: int | None
    quant: str | None
    kv_quant: str | None
    max_model_len: int | None
    max_num_seqs: int | None
    max_num_batched_tokens: int | None
    graph_mode: str | None
    prefix_cache: bool | None
    draft_tokens: int | None
    acceptance: str | list[float] | None


class Options(LoadOptions, ServerOptions):
    pass


_OF_THE_PREFILL_POOL = {"prefill_tp": PREFILL_PREFIX + "tp", "prefill_replicas": PREFILL_PREFIX + "replicas"}


def _engines_own(command: str | None, config: str | None, flags: Mapping[str, Any]) -> Given:
    if command is not None and config is not None:
        raise InputError("give --serve-command or --mindie-config, not both")
    if config is not None:
        return mindie_config.read_config(config)
    if command is None:
        return Given()
    from foothill._serving.launch_script import read_command  # slow to import

    if os.path.exists(command) and not os.path.isdir(command):
        return read_command(_files.read_text(command, 1 << 20), command, flags)
    return read_command(command, flags=flags)


def given_by(options: Mapping[str, Any]) -> Given:
    """From ServerOptions. Flags win over the engine's own command or file."""
    if unknown := options.keys() - ServerOptions.__annotations__.keys():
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


def split(options: Options) -> tuple[Given, dict[str, Any]]:
    """What they say of the server, and of the load."""
    server = dict(options)
    load = {name: value for name in LoadOptions.__annotations__ if (value := server.pop(name, None)) is not None}
    return given_by(server), load
