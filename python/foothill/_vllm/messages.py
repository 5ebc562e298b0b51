"""Lets the race check follow vLLM's messages from one worker to another.

Only one worker waits for a step's results. The others may reuse that step's buffers because the engine has those
results when it sends a later step, and the collectives that they came through waited for every worker.
"""

import functools
import sys
from typing import Any

from foothill._device import machine

_over: dict[tuple[int, ...], int] = {}  # by a group's members: how many of its collectives some process has seen end


def _hear(news: Any) -> None:
    for members, count in news:
        _over[tuple(members)] = max(count, _over.get(tuple(members), 0))


def install() -> None:
    queue = sys.modules["vllm.distributed.device_communicators.shm_broadcast"].MessageQueue
    enqueue, dequeue = queue.enqueue, queue.dequeue

    @functools.wraps(enqueue)
    def send(self: Any, obj: object, *args: Any, **kwargs: Any) -> Any:
        _hear(machine.meetings_over())
        return enqueue(self, (obj, list(_over.items())), *args, **kwargs)

    @functools.wraps(dequeue)
    def receive(self: Any, *args: Any, **kwargs: Any) -> Any:
        message, news = dequeue(self, *args, **kwargs)
        _hear(news)
        machine.learn_of_meetings(dict(news))
        return message

    queue.enqueue, queue.dequeue = send, receive
