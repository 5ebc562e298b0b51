"""Sends a workload to a server's streaming OpenAI API, and times it as `vllm bench serve` does."""

import asyncio
import dataclasses
import json
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx
import numpy as np

from foothill._io import secrets
from foothill._serving.metrics import Timings
from foothill._serving.workload import Requests, Trace
from foothill._tuning.process import TrialFailed

_TOKEN_IDS = 32, 256  # ordinary tokens in any vocabulary
# Each is one token in the usual vocabularies.
_WORDS = ("the", "of", "and", "to", "in", "is", "on", "at", "by", "it", "we", "as", "or", "an", "be", "so")
_WATCH_SECONDS = 0.2
_FAILED_ENDINGS = ("abort", "error")


def headers(key: str | None) -> dict[bytes, bytes]:
    return {b"Authorization": f"Bearer {key}".encode(errors="replace")} if key else {}


def prompt_ids(trace: Trace, index: int) -> list[int]:
    """Two prompts start alike exactly as far as the trace says."""
    ids = np.random.default_rng([0, index]).integers(*_TOKEN_IDS, trace.inputs[index])
    if len(trace.prefix_starts):
        for at, shared in enumerate(trace.prefix_ids[trace.prefix_starts[index] : trace.prefix_starts[index + 1]]):
            unit = ids[at * trace.prefix_unit : (at + 1) * trace.prefix_unit]
            unit[:] = np.random.default_rng([1, int(shared) % (1 << 64)]).integers(*_TOKEN_IDS, len(unit))
    found: list[int] = ids.tolist()
    return found


def _warming(requests: Requests) -> Trace:
    """A request to send first, with the shared prefix if that is to be in the cache."""
    if not requests.load.warm_prefix:
        return Trace(np.array([8]), np.array([2]))
    prefix = np.array([requests.load.prefix_len])
    return dataclasses.replace(requests.trace.first(1), inputs=prefix, outputs=np.array([2]))


@dataclasses.dataclass
class _Answer:
    sent: float
    inputs: int
    outputs: int  # those that were asked for, until the server says
    is_counted: bool = False  # by the server
    chunks: list[float] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Driven:
    timings: Timings
    errors: list[str]  # why requests failed
    uncounted: int  # answers whose tokens the server did not count


@dataclasses.dataclass
class Client:
    url: str
    model: str
    takes_token_ids: bool
    key: str | None = dataclasses.field(default=None, repr=False)
    longest_answer: int | None = None  # where the server is set up to cut them

    def drive(self, requests: Requests, watch: Callable[[], None]) -> Driven:
        """`watch` is called now and then, and ends the run by raising."""
        return asyncio.run(self._watched(requests, watch))

    async def _watched(self, requests: Requests, watch: Callable[[], None]) -> Driven:
        answers: list[_Answer] = []
        errors: list[str] = []
        tls = httpx.create_ssl_context()
        await self._send(_warming(requests), 0, tls, [], [])
        start = time.perf_counter()
        load = asyncio.ensure_future(self._send_all(requests, tls, answers, errors))
        try:
            while not load.done() and (left := start + (requests.load.window or np.inf) - time.perf_counter()) > 0:
                await asyncio.wait([load], timeout=min(_WATCH_SECONDS, left))
                watch()
            if load.done():
                load.result()
        finally:
            load.cancel()
        if not answers:
            raise TrialFailed(f"no request completed: {errors[0] if errors else 'the window is too short'}")
        gaps = np.sort(np.concatenate([np.diff(answer.chunks) for answer in answers]))
        timings = Timings(
            ttft=np.array([answer.chunks[0] - answer.sent for answer in answers]),
            e2el=np.array([answer.chunks[-1] - answer.sent for answer in answers]),
            inputs=np.array([answer.inputs for answer in answers]),
            outputs=np.array([answer.outputs for answer in answers]),
            gaps=np.column_stack([gaps, np.ones(len(gaps))]),
            duration=time.perf_counter() - start,
            failed=len(errors),
        )
        return Driven(timings, errors, sum(not answer.is_counted for answer in answers))

    async def _send_all(self, requests: Requests, tls: Any, answers: list[_Answer], errors: list[str]) -> None:
        slots = asyncio.Semaphore(requests.load.concurrency or len(requests.trace))
        start, sending = time.perf_counter(), []
        for index, due in enumerate(requests.seconds):
            await asyncio.sleep(max(0, start + due - time.perf_counter()))
            await slots.acquire()
            sending.append(asyncio.ensure_future(self._send(requests.trace, index, tls, answers, errors)))
            sending[-1].add_done_callback(lambda _: slots.release())
        await asyncio.gather(*sending)

    async def _send(self, trace: Trace, index: int, tls: Any, answers: list[_Answer], errors: list[str]) -> None:
        ids, outputs = prompt_ids(trace, index), int(trace.outputs[index])
        body = {
            "model": self.model,
            "prompt": ids if self.takes_token_ids else " ".join(_WORDS[each % len(_WORDS)] for each in ids),
            "max_tokens": outputs,
            "ignore_eos": True,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        # A client for each request, as one pool slows down with the square of its connections.
        async with httpx.AsyncClient(verify=tls, trust_env=False, timeout=None, headers=headers(self.key)) as client:
            answer = _Answer(time.perf_counter(), len(ids), min(outputs, self.longest_answer or outputs))
            try:
                async with client.stream("POST", f"{self.url}/v1/completions", json=body) as response:
                    await _read(response, answer)
                answers.append(answer)
            except (httpx.HTTPError, ValueError, TypeError, AttributeError) as error:
                errors.append(secrets.in_text(str(error) or type(error).__name__, [self.key or ""])[:300])


async def _lines(response: httpx.Response) -> AsyncIterator[str]:
    """Only CR and LF end a line of server-sent events. httpx would also end one at U+2028 and the like."""
    rest = b""
    async for piece in response.aiter_bytes():
        *whole, rest = (rest + piece).replace(b"\r", b"\n").split(b"\n")
        for line in whole:
            yield line.decode(errors="replace")
    yield rest.decode(errors="replace")


async def _read(response: httpx.Response, answer: _Answer) -> None:
    if response.status_code == httpx.codes.UNAUTHORIZED:
        raise ValueError("HTTP 401: the server wants another API key; export it as VLLM_API_KEY")
    if response.status_code != httpx.codes.OK:
        raise ValueError(f"HTTP {response.status_code}: {(await response.aread()).decode(errors='replace')}")
    has_ended, ending, asked = False, None, answer.outputs
    async for line in _lines(response):
        field, _, data = line.partition(":")
        if field not in ("data", "error"):
            continue
        if data.strip() == "[DONE]":
            has_ended = True
            continue
        event = json.loads(data)
        if field == "error" or "error" in event:
            raise ValueError(data.strip())
        for choice in (event.get("choices") or [])[:1]:
            ending = choice.get("finish_reason") or ending
            has_ended = has_ended or bool(ending)
            if choice.get("text") or not has_ended or not answer.chunks:
                answer.chunks.append(time.perf_counter())
        if usage := event.get("usage"):
            answer.inputs = int(usage.get("prompt_tokens") or answer.inputs)
            if (count := usage.get("completion_tokens")) is not None:
                answer.outputs, answer.is_counted = int(count), True
    if not (has_ended and answer.chunks):
        raise ValueError("the stream broke off")
    if ending in _FAILED_ENDINGS:
        raise ValueError(f"the server ended an answer with {ending!r}")
    if answer.outputs < asked:
        raise ValueError(f"an answer was cut off after {answer.outputs:,} of {asked:,} tokens")
    # A chunk has one token or more, so without a count only the reason can show that a few were all.
    if not answer.is_counted and len(answer.chunks) < asked and ending != "length":
        raise ValueError(f"an answer of {asked:,} tokens was cut off after {len(answer.chunks):,} chunks")
