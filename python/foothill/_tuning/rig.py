"""One real trial: starts the server, waits for it, puts it under load and stops it."""

import contextlib
import dataclasses
import json
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

import httpx

from foothill._io.errors import InputError
from foothill._io.open_words import as_written, filled_in, parts_of
from foothill._io.reading import Json
from foothill._io.secrets import in_text, in_words, values_in
from foothill._io.units import counted
from foothill._serving import metrics
from foothill._serving.settings import PREFILL_PREFIX, Settings
from foothill._serving.workload import Requests
from foothill._tuning import access, client
from foothill._tuning.benchmark import run_benchmark
from foothill._tuning.process import POLL_SECONDS, Process, TrialFailed, ending, running, tail
from foothill._tuning.recipe import Recipe
from foothill._tuning.space import Candidate
from foothill._tuning.templates import Template
from foothill._tuning.vendor_config import VendorConfig

_START_SECONDS = 1800
_LOAD_SECONDS = 3600
_SETTINGS = {prefix + name for prefix in ("", PREFILL_PREFIX) for name in Settings.model_fields if name != "prefill"}
_OF_THE_SERVER = {"arguments", "config", *_SETTINGS}
_PLACES = {"model", "host", "port", "url", "result_dir", "requests", "concurrency", "rate", "input_len", "output_len"}


@dataclasses.dataclass(frozen=True)
class Rig:
    server: Template | None  # None is the command that tune prints
    benchmark: Template | None
    url: str | None
    start_seconds: float
    load_seconds: float
    fatal_patterns: Sequence[str]

    is_virtual: ClassVar[bool] = False

    @classmethod
    def of(
        cls,
        server: str | None,
        benchmark: str | None,
        url: str | None,
        start_seconds: float | None,
        load_seconds: float | None,
        vendor: VendorConfig | None,
    ) -> "Rig":
        names = {*_PLACES, *_OF_THE_SERVER, *(field.name for field in (vendor.fields if vendor else ()))}
        commands = {"--server-command": server, "--benchmark-command": benchmark}
        start, drive = (None if text is None else Template.read(text, flag, names) for flag, text in commands.items())
        if url is not None:
            access.host_and_port(url)
        elif (
            start
            and not start.names() & {"port", "url", "arguments", "config"}
            and not access.option(start.words, "--port")
        ):
            raise InputError("--server-command: put {port} in it, or say where the server answers with --server-url")
        for flag, seconds in (("--start-timeout", start_seconds), ("--load-timeout", load_seconds)):
            if seconds is not None and not seconds > 0:
                raise InputError(f"{flag} {seconds}: must be positive")
        if vendor is not None:
            start_seconds = start_seconds or vendor.file.wait_start_time
            load_seconds = load_seconds or vendor.file.particles_time_out
        patterns = vendor.fatal_patterns() if vendor else []
        return cls(start, drive, url, start_seconds or _START_SECONDS, load_seconds or _LOAD_SECONDS, patterns)

    @property
    def starts_one_server(self) -> bool:
        """Whether the command is that of one pool's instance, and is told of no other."""
        names = self.server.names() if self.server else {"arguments"}
        knows_of_others = any(name == "replicas" or name.startswith(PREFILL_PREFIX) for name in names)
        return bool(names & {"arguments", "config"}) and not knows_of_others

    def scripts(self) -> list[bytes]:
        """What the commands' own small files hold: to edit one is to measure something else."""
        words = [word for command in (self.server, self.benchmark) if command for word in command.words]
        files = (Path(word) for word in words if os.path.isfile(word) and os.access(word, os.R_OK))
        return [file.read_bytes() for file in files if file.suffix in (".sh", ".py", ".yaml", ".yml")]

    def applies(self, candidate: Candidate) -> bool:
        """Whether any of a candidate's settings reach the server."""
        names = _OF_THE_SERVER | candidate.values.keys()
        return (
            self.server is None
            or bool(self.server.names() & names)
            or bool(candidate.environment)
            or candidate.settings.engine == "mindie"
        )

    def measure(
        self, model: str, settings: Settings, candidate: Candidate, recipes: Sequence[Recipe], requests: Requests
    ) -> Json:
        """`settings` are the candidate's, complete. `measured` has the names of `vllm bench serve`."""
        record: Json = {"command": None, "measured": None, "error": None, "note": None, "log_tail": None}
        with tempfile.TemporaryDirectory(prefix="foothill-") as folder:
            log = Path(folder, "log")
            log.touch()
            environment: dict[str, str] = {}
            recipe, key = recipes[-1], None
            try:
                self._check(recipes, settings, requests)
                has_own_address = self.server and "arguments" not in self.server.names()
                url = access.address(self.server.words if self.server and has_own_address else recipe.words, self.url)
                values = _values(model, settings, candidate, requests, url, folder)
                record["command"], environment = self._start_command(recipe, values, Path(folder))
                key = access.api_key(record["command"], environment, recipe.words)
                with self._surroundings() as around, running(record["command"], environment | around, log) as server:
                    served = self._wait_until_ready(server, url, key, recipe.sourced) or model
                    watch = self._watch(server, "under load", self.load_seconds)
                    if self.benchmark is not None:
                        record["measured"] = run_benchmark(self.benchmark, values, key, log, watch, around)
                    else:
                        sender = client.Client(url, served, settings.engine == "vllm", key, settings.max_output_len)
                        record |= _record_of(self._drive(sender, requests, watch, around, log))
                    if record["error"]:
                        time.sleep(2 * POLL_SECONDS)  # a server's sockets close before its end shows
                    watch()
            except (TrialFailed, InputError) as error:
                record |= {"measured": None, "error": str(error)}
            given = [*(record["command"] or ()), *(self.benchmark.words if self.benchmark else ())]
            secrets = [*values_in([*given, *map("=".join, environment.items())]), key or ""]
            return record | {
                "command": record["command"] and in_words(record["command"]),
                "error": record["error"] and in_text(record["error"], secrets),
                "log_tail": in_text(tail(log), secrets) if record["error"] else None,
            }

    def _surroundings(self) -> contextlib.AbstractContextManager[dict[str, str]]:
        """Variables for all the processes of one trial."""
        return contextlib.nullcontext({})

    def _drive(
        self, sender: client.Client, requests: Requests, watch: Callable[[], None], around: dict[str, str], log: Path
    ) -> client.Driven:
        return sender.drive(requests, watch)

    def _check(self, recipes: Sequence[Recipe], settings: Settings, requests: Requests) -> None:
        if (copies := sum(recipe.copies for recipe in recipes)) > 1 and self.starts_one_server:
            raise TrialFailed(
                f"this layout takes several servers ({copies}), and --verify starts one, on this host; "
                "give a --server-command that starts them all, from {replicas}, {prefill.tp} and the like"
            )
        if self.benchmark is None and (settings.pooling or requests.load.images):
            raise TrialFailed("foothill's client sends no images and asks for no embeddings; give --benchmark-command")

    def _start_command(self, recipe: Recipe, values: Json, folder: Path) -> tuple[list[str], dict[str, str]]:
        words, environment = list(recipe.words), {}
        for name, value in recipe.environment.items():
            # What only a shell can fill in is left to the user's own command.
            with contextlib.suppress(*[InputError] * (self.server is not None)):
                environment[name] = filled_in(value, os.environ, True)
        if self.server is None or "arguments" in self.server.names():
            # An address that the script leaves open is ours to choose.
            ours = {f"--{name}": str(values[name]) for name in ("host", "port")}
            words = [
                ours[before] if before in ours and parts_of(word) else filled_in(word, os.environ)
                for before, word in zip(["", *words], words, strict=False)
            ]
        if recipe.config is None:
            words += [
                word
                for name in ("host", "port")
                if not access.option(words, f"--{name}")
                for word in (f"--{name}", str(values[name]))
            ]
            values = values | {"arguments": words[3:]}
        else:
            config = folder / "config.json"
            address = {
                "ipAddress": values["host"],
                "port": values["port"],
                "httpsEnabled": values["url"].startswith("https"),
            }
            config.write_text(
                json.dumps(recipe.config | {"ServerConfig": recipe.config.get("ServerConfig", {}) | address}, indent=4)
            )
            config.chmod(0o640)  # MindIE refuses a file that others may read
            values = values | {"config": str(config)}
            environment["MIES_CONFIG_JSON_PATH"] = str(config)
        words, variables = self.server.fill(values) if self.server else (words, {})
        return words, environment | variables

    def _watch(self, server: Process, when: str, seconds: float) -> Callable[[], None]:
        deadline = time.monotonic() + seconds

        def watch() -> None:
            if (status := server.status()) is not None:
                raise TrialFailed(f"the server {ending(status)} {when}")
            if pattern := server.newly_logged(self.fatal_patterns):
                raise TrialFailed(f"the server logged {pattern!r} {when}")
            if time.monotonic() > deadline:
                raise TrialFailed(f"the time ran out after {seconds:g} s {when}")

        return watch

    def _wait_until_ready(self, server: Process, url: str, key: str | None, sourced: Sequence[str]) -> str | None:
        """Returns the name that the server has for its model."""
        advice = f"; foothill does not source {', '.join(map(as_written, sourced))}, so do that first" * bool(sourced)
        watch = self._watch(server, f"before it was ready{advice}", self.start_seconds)
        timeout = min(access.PROBE_SECONDS, self.start_seconds)
        with httpx.Client(base_url=url, trust_env=False, timeout=timeout, headers=client.headers(key)) as http:
            while True:
                watch()
                with contextlib.suppress(httpx.HTTPError):
                    health = http.get("/health")
                    # MindIE has its health check on another port.
                    if health.is_success or health.status_code == httpx.codes.NOT_FOUND:
                        models = http.get("/v1/models")
                        with contextlib.suppress(ValueError, LookupError, TypeError):
                            return str(models.json()["data"][0]["id"])
                        if health.is_success:
                            return None
                time.sleep(POLL_SECONDS)


def _values(model: str, settings: Settings, candidate: Candidate, requests: Requests, url: str, folder: str) -> Json:
    load, trace, own = requests.load, requests.trace, settings.document()
    host, port = access.host_and_port(url)
    pace = {"concurrency": load.concurrency or len(trace), "rate": load.rate if load.is_paced else "inf"}
    return {
        **candidate.values,
        **{PREFILL_PREFIX + name: value for name, value in own.pop("prefill", {}).items()},
        **own,
        **pace,
        "CONCURRENCY": pace["concurrency"],
        "REQUESTRATE": pace["rate"],
        "requests": len(trace),
        "input_len": round(trace.inputs.mean()),
        "output_len": round(trace.outputs.mean()),
        "model": as_written(model),
        "host": host,
        "port": port,
        "url": url,
        "result_dir": str(Path(folder, "results")),
    }


def _record_of(driven: client.Driven) -> Json:
    errors = driven.errors
    note = f"the server did not count the tokens of {counted(driven.uncounted, 'answer')}, taken to be whole"
    return {
        "measured": metrics.summarise(driven.timings),
        "error": f"{counted(len(errors), 'request')} failed: {errors[0]}" if errors else None,
        "note": note if driven.uncounted else None,
    }
