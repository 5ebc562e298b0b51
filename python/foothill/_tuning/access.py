"""Where a real trial's server answers, and the key that it wants."""

import contextlib
import os
import socket
import urllib.parse
from collections.abc import Mapping, Sequence

from foothill._io import secrets
from foothill._io.errors import InputError
from foothill._io.open_words import filled_in, parts_of
from foothill._tuning.process import TrialFailed

PROBE_SECONDS = 10
_LOOPBACK = "127.0.0.1"


def option(words: Sequence[str], flag: str) -> str | None:
    for word, following in zip(words, [*words[1:], None], strict=False):
        name, equals, value = word.partition("=")
        if name.replace("_", "-") == flag:
            return value if equals else following
    return None


def host_and_port(url: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    raise InputError(f"--server-url {secrets.in_text(url)}: write http://HOST:PORT")


def address(words: Sequence[str], url: str | None) -> str:
    """The user's if they name one, and otherwise a free port on loopback."""
    host, port = option(words, "--host"), option(words, "--port") or ""
    if host is None or host in ("0.0.0.0", "::") or "{" in host or parts_of(host):
        host = _LOOPBACK
    if url is None and not port.isdecimal():
        with socket.create_server((_LOOPBACK, 0)) as probe:
            return f"http://{host}:{probe.getsockname()[1]}"
    url = (url or f"http://{host}:{port}").rstrip("/").removesuffix("/v1")
    with contextlib.suppress(OSError):
        socket.create_connection(host_and_port(url), PROBE_SECONDS).close()
        raise TrialFailed(f"something already listens at {url}; it is left alone, and not measured")
    return url


def api_key(started: Sequence[str], exports: Mapping[str, str], pasted: Sequence[str]) -> str | None:
    """As with vLLM, the option wins over the variable. A script that is started may have the pasted key in it."""
    variables = {**os.environ, **exports}
    key = option(started, "--api-key") or variables.get("VLLM_API_KEY")
    with contextlib.suppress(InputError):
        key = key or filled_in(option(pasted, "--api-key") or "", variables)
    return key or variables.get("OPENAI_API_KEY") or None
