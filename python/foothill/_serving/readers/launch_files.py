"""Finds the script in what holds a server's command: a page of Markdown, a YAML file, or the server's own log."""

import ast
import dataclasses
import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from foothill._io import yaml_files
from foothill._io.errors import InputError
from foothill._serving import vllm_options
from foothill._serving.readers.instances import LAUNCHER
from foothill._serving.readers.vllm_objects import GRAPH_KEYS

_STARTS_A_SERVER = re.compile(r"vllm['\"]?\s+['\"]?serve|entrypoints\.(openai\.api_server|cli\.main)")
_FENCED = re.compile(r"^[ \t]*```(?!`)(?:\{code-block\})? *(\w*)[^\n`]*\n(.*?)^[ \t]*```[ \t]*$", re.M | re.S)
_SHELLS = ("", "bash", "sh", "shell", "console", "zsh", "text")
_SETS_VARIABLES = re.compile(r"(\s*(#.*|(export +)?\w+=.*|source .*)\n)+\s*")
_LOOKS_LIKE_YAML = re.compile(r"(?:[ \t]*(?:#.*|---[ \t]*)?\n)*[ \t]*(?:- |[\w.-]+:\s|\[\s*[\"']|\{\s*\")")
_MANIFEST = re.compile(r"<<-? *['\"]?(\w+)['\"]?.*\n((?:apiVersion|services):(?s:.*?))^\1$", re.M)  # in a here-document
_LOGGED = re.compile(r"non-default args: (\{.*)")
_VERSION = re.compile(
    r"(?:vLLM (?:API )?server version |LLM engine \(v|█\S* +version (?:\x1b\[[\d;]*m)*)(\d+\.\d+[\w.]*)"
)


@dataclasses.dataclass
class Script:
    text: str
    may_have_several: bool = False  # deployments, of which the first is read
    notes: list[str] = dataclasses.field(default_factory=list)
    version: str | None = None


def script_in(text: str, where: str) -> Script:
    text = re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")
    if _LOGGED.search(text):
        return _from_log(text, where)
    if (manifest := _MANIFEST.search(text)) and "vllm" in manifest[2]:
        return _from_yaml("\n" * text.count("\n", 0, manifest.start(2)) + manifest[2].replace("\\$", "$"), where)
    if page := _from_markdown(text, where):
        return page
    if _LOOKS_LIKE_YAML.match(text):
        try:
            return _from_yaml(text, where)
        except InputError:  # a script may have a label, such as "Node 0:", above each command
            if not re.search(r"(?m)^vllm serve", text):
                raise
    return Script(f"vllm serve {text.lstrip()}" if re.match(r"\s*--?[a-z]", text) else text)


def _from_markdown(text: str, where: str) -> Script | None:
    """Lines keep their numbers."""
    script, servers = "", 0
    for block in _FENCED.finditer(text):
        code = textwrap.dedent(re.sub(r"(?m)^[ \t]*:[\w-]+:.*", "", block[2]))
        if block[1] in ("yaml", "yml") and not servers and "vllm" in code:
            if _STARTS_A_SERVER.search((found := _from_yaml(code, where)).text):
                return found
        elif block[1] in _SHELLS and (
            _STARTS_A_SERVER.search(code) or LAUNCHER.search(code) or _SETS_VARIABLES.fullmatch(code)
        ):
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + code
            servers += bool(_STARTS_A_SERVER.search(code))
    return Script(script, may_have_several=servers > 1) if servers else None


def _literal(node: ast.expr) -> Any:
    """An object is printed as a call, which becomes a dict. What is unset is dropped."""
    pairs: list[tuple[Any, ast.expr]]
    if isinstance(node, ast.Call):
        pairs = [(each.arg, each.value) for each in node.keywords]
    elif isinstance(node, ast.Dict):
        pairs = [(key and ast.literal_eval(key), value) for key, value in zip(node.keys, node.values, strict=True)]
    elif isinstance(node, ast.List | ast.Tuple | ast.Set):
        return list(map(_literal, node.elts))
    else:
        return ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else ast.literal_eval(node)
    return {key: value for key, each in pairs if (value := _literal(each)) not in (None, {})}


def _from_log(text: str, where: str) -> Script:
    version = _VERSION.search(text)
    script = Script("", may_have_several=True, version=version[1] if version else None)
    # Each process of a server logs the line, and so does each restart.
    for logged, start in {match[1]: match.start() for match in _LOGGED.finditer(text)}.items():
        line = text.count("\n", 0, start)
        source = re.sub(r"<\w+\.(\w+): [^<>]*>", r"\1", logged[: logged.rfind("}") + 1])
        try:
            options = dict(_literal(ast.parse(source, mode="eval").body))
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise InputError(f"{where}: line {line + 1}: its `non-default args` are cut off or damaged") from None
        if isinstance(compilation := options.get("compilation_config"), dict):
            options["compilation_config"] = {key: each for key, each in compilation.items() if key in GRAPH_KEYS}
            script.notes.append("The log has defaults too in its compilation_config, so only the graphs are read.")
        options = {"model": options.pop("model_tag", None)} | options
        script.text += "\n" * (line - script.text.count("\n"))
        script.text += shlex.join(["vllm", "serve", *vllm_options.words_for(options)]) + "\n"
    return script


def _from_yaml(text: str, where: str) -> Script:
    script = Script("")
    for anchor in dict.fromkeys(re.findall(r"<<: \*([\w-]+)", text)[:64]):
        if f"&{anchor}" not in text:
            text = re.sub(rf"(?m)<<: \*{anchor}$", "", text)
            script.notes.append(f"The text does not have &{anchor}, so whatever that sets is left out.")
    documents = yaml_files.documents_in(text, where)
    match documents:
        case [dict(options)] if any(str(key).replace("_", "-") in vllm_options.KNOWN for key in options):
            documents = [shlex.join(["vllm", "serve", *vllm_options.words_for(options)])]
        case [[str(), *_] as words] if not any(
            " " in str(word) and _STARTS_A_SERVER.search(str(word)) for word in words
        ):
            documents = [{"server_cmd": words}]
    script.text = "\n".join(_scripts_in(documents, {}, script.notes))
    return script


def _expanding(word: Any) -> str:
    """Quoted, but for its variables. Kubernetes writes one as $(NAME)."""
    text = word if isinstance(word, str) else vllm_options.as_json(word)
    text = re.sub(r"\$\((\w+)\)", r"${\1}", text)
    return '"' + re.sub(r'["\\`]|\$(?![\w{])', r"\\\g<0>", text) + '"'


def _command_of(entry: Mapping[Any, Any], model: Any) -> str:
    """Of a container, or of a server in vllm-ascend's tests."""
    parts = []
    for key in ("entrypoint", "command", "args", "server_cmd", "server_cmd_template", "server_cmd_extra"):
        if isinstance(part := entry.get(key), list):
            is_script = [isinstance(word, str) and bool(_STARTS_A_SERVER.search(word)) and " " in word for word in part]
            parts += [
                shlex.quote(word) if whole else _expanding(word) for word, whole in zip(part, is_script, strict=True)
            ]
        elif isinstance(part, str):
            parts.append(part.strip())
    command = " ".join(parts).replace("$$", "$")
    # vLLM's own image, and the tests, put `vllm serve` before the options.
    is_implied = "vllm" in str(entry.get("image")) or any(str(key).startswith("server_cmd") for key in entry)
    if not _STARTS_A_SERVER.search(command) and is_implied and re.match(r'(\S+ +)?"?--?[a-z]{2}', command):
        return f"vllm serve {_expanding(model) if model else ''} {command}"
    return command if _STARTS_A_SERVER.search(command) else ""


def _variables_of(entry: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    for found in map(entry.get, ("env_common", "envs", "env", "environment")):
        for item in found.items() if isinstance(found, dict) else found if isinstance(found, list) else ():
            match item:
                case {"name": name, "value": value} | (name, value):
                    yield name, value
                case str() if "=" in item:
                    yield item.partition("=")[::2]


def _scripts_in(data: Any, outer: Mapping[Any, Any], notes: list[str]) -> Iterator[str]:
    """`outer` has the keys of the mappings around it."""
    if isinstance(data, str) and _STARTS_A_SERVER.search(data):
        yield data
    for item in data if isinstance(data, list) else ():
        yield from _scripts_in(item, outer, notes)
    if not isinstance(data, dict):
        return
    keys = {**outer, **data}
    if isinstance(cases := data.get("test_cases"), list) and cases:
        notes += [f"The file has {len(cases)} test cases, and the first is read."] * (len(cases) > 1)
        yield from _scripts_in(cases[0], keys, notes)
    elif command := _command_of(data, keys.get("model")):
        nodes = keys["config"] if isinstance(keys.get("config"), list) else []
        node = next(
            (each for each in nodes if isinstance(each, dict) and each.get("node_index") == data.get("node_index")), {}
        )
        sizes = {str(key).upper().removesuffix("_START"): size for key, size in node.items() if isinstance(size, int)}
        lines = [f"{name}={size}" for name, size in sizes.items() if name.isidentifier()]
        lines += [
            f"export {name}={_expanding(value)}"
            for name, value in _variables_of(keys)
            if re.fullmatch(r"[A-Za-z_]\w*", str(name)) and value is not None
        ]
        replicas = (data["deploy"] if isinstance(data.get("deploy"), dict) else keys).get("replicas")
        yield from ["\n".join(["(", *lines, command, ")"])] * (
            min(replicas, 256) if isinstance(replicas, int) and replicas > 0 else 1
        )
    else:
        # What only defines an anchor is read where that is used.
        used = [value for key, value in data.items() if not str(key).startswith(("_", "x-", "annotations"))]
        yield from _scripts_in(used, keys, notes)
