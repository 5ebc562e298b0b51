"""The commands to paste: one for each server of each instance, with cards and ports of its own, and the proxy."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from foothill._io import secrets
from foothill._io.open_words import as_written, left_open, parts_of, quoted
from foothill._io.units import counted
from foothill._serving.vllm_options import TRANSFER, object_in, value_in
from foothill._tuning.placement import Place, places
from foothill._tuning.recipe import VISIBLE, Recipe
from foothill._tuning.vllm_recipe import KV_PORT, connector_in, with_options

_HTTP_PORT, _RPC_PORT, _MASTER_PORT, _PROXY_PORT = 8000, 13389, 29501, 9000
_ANY_HOST = (None, "0.0.0.0", "::")
_NETWORK = (
    "Export each SERVERn_IP on all servers. On each, set HCCL_IF_IP to its address, and GLOO_SOCKET_IFNAME,",
    "TP_SOCKET_IFNAME and HCCL_SOCKET_IFNAME to its network interface.",
)


def script(recipes: Sequence[Recipe], in_a_server: int) -> str:
    """A secret has a variable in its place."""
    remarks = dict.fromkeys(remark for recipe in recipes for remark in recipe.remarks)
    sources = dict.fromkeys(file for recipe in recipes for file in recipe.sourced)
    lines = [*map(_comment, remarks), *(f"source {quoted(file)}" for file in sources)]
    if recipes[0].config is not None or sum(recipe.copies for recipe in recipes) == 1:
        lines += [_command(recipe.words, recipe.environment) for recipe in recipes]
    else:
        lines += _Cluster(recipes, in_a_server).lines()
    return "\n".join(lines)


def _comment(text: str) -> str:
    return "# " + " ".join(text.splitlines())


def _command(words: Sequence[str], environment: Mapping[str, str]) -> str:
    secret = secrets.positions(words)

    def shown(at: int, word: str) -> str:
        name, equals, value = word.partition("=")
        if at in secret:
            return _without_secret(secret[at], word)
        return name + equals + _without_secret(name, value) if word.startswith("-") else _without_secret("", word)

    variables = [f"{name}={quoted(_without_secret(name, value))}" for name, value in environment.items()]
    return " ".join([*variables, *(quoted(shown(at, word)) for at, word in enumerate(words))])


def _without_secret(name: str, value: str) -> str:
    """The shell refuses to start the command while the variable is not set."""
    variable = left_open("${" + (re.sub(r"\W", "_", name.lstrip("-")).upper() or "SECRET") + ":?}")
    if secrets.is_secret(name) and value and [as_written(value)] != parts_of(value):
        return variable
    masked = secrets.in_word(value)
    return value if masked == value else masked.replace(secrets.MASK, left_open("${SECRET:?}"))


@dataclasses.dataclass
class _Cluster:
    recipes: Sequence[Recipe]
    in_a_server: int

    def __post_init__(self) -> None:
        self._places = places([recipe.pool for recipe in self.recipes], self.in_a_server)
        self._tenants = collections.Counter(each.server for pool in self._places for one in pool for each in one)
        self._ports: dict[int, set[int]] = collections.defaultdict(set)
        self._endpoints: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)
        own = [recipe.environment.get(VISIBLE, "$").split(",") for recipe in self.recipes]
        cards = [card.strip() for each in own for card in each]
        self._keeps_cards = all(map(str.isdecimal, cards)) and len(set(cards)) == len(cards)

    def lines(self) -> Iterator[str]:
        yield "# Each command needs a shell of its own."
        if len(self._tenants) > 1:
            yield from map(_comment, _NETWORK)
        for recipe, instances in zip(self.recipes, self._places, strict=True):
            for number, instance in enumerate(instances):
                name = f"{recipe.role} instance {number + 1} of {len(instances)}".strip().capitalize()
                for place, options in zip(instance, self._options(recipe, number, instance), strict=True):
                    yield f"# {name}, on {counted(len(place.cards), 'card')} of server {place.server}:"
                    yield _command(with_options(recipe.words, options), self._environment(recipe, place))
        yield from self._proxy()

    def _address(self, server: int) -> str:
        return left_open(f"${{SERVER{server}_IP:?}}") if len(self._tenants) > 1 else "127.0.0.1"

    def _port(self, servers: Iterable[int], own: object, usual: int, count: int = 1) -> int:
        """The first of `count` that are free on these servers, from the user's own if that is a number."""
        taken = [self._ports[server] for server in servers]
        starts = itertools.count(int(str(own)) if str(own).isdecimal() else usual, count)
        port = next(at for at in starts if all(each.isdisjoint(range(at, at + count)) for each in taken))
        for each in taken:
            each.update(range(port, port + count))
        return port

    def _environment(self, recipe: Recipe, place: Place) -> dict[str, str]:
        environment = dict(recipe.environment)
        if not self._keeps_cards and (self._tenants[place.server] > 1 or VISIBLE in environment):
            environment[VISIBLE] = ",".join(map(str, place.cards))
        if "HCCL_IF_IP" in environment and len(self._tenants) > 1:
            environment["HCCL_IF_IP"] = self._address(place.server)
        return environment

    def _options(self, recipe: Recipe, number: int, instance: Sequence[Place]) -> Iterator[dict[str, Any]]:
        """For each server of one instance. The first takes the requests."""
        pool, words, first = recipe.pool, recipe.words, [instance[0].server]
        address, rank_cards = self._address(instance[0].server), pool.instance_cards // pool.dp
        port = value_in(words, "port") or ""
        is_left_open = parts_of(port) and self._tenants[instance[0].server] == 1
        leader: dict[str, Any] = {"port": port if is_left_open else str(self._port(first, port, _HTTP_PORT))}
        if value_in(words, "host") not in _ANY_HOST:
            leader["host"] = address
        self._endpoints[recipe.role].append((address, leader["port"]))

        shared: dict[str, Any] = {}
        if recipe.role:
            transfer = shared[TRANSFER] = object_in(words, TRANSFER) | {"engine_id": f"{recipe.role}-{number}"}
            connector = connector_in(transfer)
            connector["kv_port"] = self._port(self._tenants, connector["kv_port"], KV_PORT, pool.instance_cards)
        if len(instance) > 1 and pool.dp > 1:
            shared |= {"data-parallel-address": address, "data-parallel-rpc-port": self._port(first, None, _RPC_PORT)}
        if rank_cards > self.in_a_server:
            shared |= {"distributed-executor-backend": "mp", "nnodes": len(instance), "master-addr": address}
            shared["master-port"] = self._port(first, None, _MASTER_PORT)
        for at, place in enumerate(instance):
            own = dict(leader) if at == 0 else dict.fromkeys(("host", "port", "api-server-count")) | {"headless": True}
            if "nnodes" in shared:
                own["node-rank"] = at
            elif len(instance) > 1:
                own["data-parallel-size-local"] = len(place.cards) // rank_cards
                own["data-parallel-start-rank"] = at * len(instance[0].cards) // rank_cards or None
            yield shared | own

    def _proxy(self) -> Iterator[str]:
        if len(self._endpoints[""]) > 1:
            endpoints = " ".join(f"{quoted(host)}:{quoted(port)}" for host, port in self._endpoints[""])
            yield f"# Put a load balancer before {endpoints}"
        elif len(self.recipes) > 1:
            kind = "layerwise_" * (self.recipes[-1].pool.kv_transfer == "push")
            words = [f"disaggregated_prefill_v1/load_balance_proxy_{kind}server_example.py", "--host", self._address(0)]
            words += ["--port", str(self._port([0], None, _PROXY_PORT))]
            for role, name in (("prefill", "prefiller"), ("decode", "decoder")):
                hosts, ports = zip(*self._endpoints[role], strict=True)
                words += [f"--{name}-hosts", *hosts, f"--{name}-ports", *ports]
            yield "# Then the proxy, which takes the requests, on server 0. It is among vllm-ascend's examples:"
            yield f"#   python {' '.join(map(quoted, words))}"
