"""The options that describe a server and its load, which several commands take."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import typer

from foothill._cli.output import Outputs
from foothill._io import writing
from foothill._serving.fields import Flag, LoadFields, ServerFields, ServerSources, bare_type, marked

_Command = TypeVar("_Command", bound=Callable[..., None])
_KINDS: dict[object, Any] = {int: int, float: float, bool: bool, dict: list[str]}  # all else comes as text


def option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


def _options(declared: type) -> dict[str, object]:
    def option_of(name: str, flag: Flag) -> object:
        kind = _KINDS.get(bare_type(declared.__annotations__[name]), str)
        spelling = name.replace("_", "-")
        names = f"--{spelling}/--no-{spelling}" if kind is bool else f"--{spelling}"
        return Annotated[kind | None, option(names, flag.metavar, flag.help)]

    return {name: option_of(name, flag) for name, flag in marked(declared, Flag).items()}


_ASSIGNMENTS = Annotated[list[str] | None, option("--set", "NAME=VALUE", "Any setting; may be repeated.")]

SERVER = _options(ServerFields) | _options(ServerSources) | {"assignments": _ASSIGNMENTS}
LOAD = _options(LoadFields)
LAYOUT = {name: SERVER[name] for name in ("tp", "dp", "ep", "pp", "quant", "kv_quant")}
PACE = {name: LOAD[name] for name in ("concurrency", "rate")}


def taking(options: dict[str, object]) -> Callable[[_Command], _Command]:
    """Shows Typer these options in place of a command's `**` parameter."""

    def decorate(command: _Command) -> _Command:
        *own, _ = inspect.signature(command).parameters.values()
        keyword = inspect.Parameter.KEYWORD_ONLY
        shared = [inspect.Parameter(name, keyword, default=None, annotation=each) for name, each in options.items()]
        command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return command

    return decorate


def arguments_and_outputs(context: typer.Context, files: Sequence[str] = ()) -> tuple[dict[str, Any], Outputs]:
    """A command's options as its function takes them, and where its result goes."""
    from foothill._serving.settings import parse_assignments

    arguments = dict(context.params)
    arguments["settings"] = parse_assignments(arguments.pop("assignments") or ())
    names = ("model", "device", "workload", "serve_command", "mindie_config", "config")
    inputs = [*files, *(path for name in names if (path := arguments.get(name))), f"{arguments['model']}/config.json"]
    json, html = arguments.pop("json"), arguments.pop("html", None)
    others = {f"--{name}": path for name in ("study", "csv") if (path := arguments.get(name)) and "://" not in path}
    others = {flag: path for flag, path in others.items() if not os.path.isdir(path) and not path.endswith(os.sep)}
    writing.check_apart(others, dict.fromkeys(inputs, "an input") | {json or "": "--json", html or "": "--html"})
    return arguments, Outputs(context.command.name or "", json, html, inputs)
