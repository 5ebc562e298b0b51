"""Random PyTorch programs, judged by the detector and by a brute-force happens-before oracle.

`--programs N` runs more of them. tests/core/check/oracle_test.cpp does the same without PyTorch.
"""

import concurrent.futures
import functools
import random

import pytest
import torch

from foothill import _device

STREAMS, BUFFERS, EVENTS = 3, 2, 2
SHAPE = (4, 6)
VIEWS = [
    lambda x: x,
    lambda x: x[1],
    lambda x: x[2:],
    lambda x: x[:, 0],
    lambda x: x[:, 1::2],
    lambda x: x[:2, 2:5].T,
    lambda x: x.view(-1)[5:7],
    lambda x: x.diagonal(),
]
ELEMENTS = [view(torch.arange(24).view(SHAPE)).flatten().tolist() for view in VIEWS]
WAITS = ("wait", "wait_stream", "sync_stream", "sync_event", "sync_device", "poll")
STEPS = ("read", "write", "read", "write", "copy", "put", "item", "recycle", "record", "record", "wait_stream", *WAITS)


def generate(seed):
    dice = random.Random(seed)
    return [
        {
            "kind": dice.choice(STEPS),
            "stream": dice.randrange(STREAMS),
            "other": dice.randrange(STREAMS),
            "buffer": dice.randrange(BUFFERS),
            "view": dice.randrange(len(VIEWS)),
            "event": dice.randrange(EVENTS),
            "threaded": dice.random() < 0.1,
        }
        for _ in range(dice.randint(5, 30))
    ]


class Oracle:
    """Keeps, for each stream, event and the host, the whole set of launches that it comes after."""

    def __init__(self):
        self.streams = [set() for _ in range(STREAMS)]
        self.events = [set() for _ in range(EVENTS)]
        self.host = set()
        self.touches = []

    def launch(self, name, stream, reads, writes):
        """Returns the streams that it races with."""
        before = self.streams[stream] | self.host
        rivals = {
            other
            for launch, other, read, written in self.touches
            if launch not in before and (written & (reads | writes) or read & writes)
        }
        self.touches.append((name, stream, reads, writes))
        self.streams[stream] = before | {name}
        return rivals

    def order(self, step):
        kind, own, event = step["kind"], step["stream"], step["event"]
        if kind == "record":
            self.events[event] = self.streams[own] | self.host
        elif kind in ("wait", "wait_stream"):
            self.streams[own] |= self.events[event] if kind == "wait" else self.streams[step["other"]]
        elif kind in ("sync_stream", "item"):
            self.host |= self.streams[own]
        elif kind in ("sync_event", "poll"):
            self.host |= self.events[event]
        elif kind == "sync_device":
            self.host = self.host.union(*self.streams)


def new_buffer():
    """Made without a launch, and before the check is on, so that reading it is no finding of another kind."""
    _device.machine.observe(sites=True, check=False)
    try:
        return torch.empty(SHAPE, device="npu")
    finally:
        _device.machine.observe(sites=True, check=True)


class Execution:
    def __init__(self, streams, worker):
        self.streams, self.worker = streams, worker
        self.events = [torch.npu.Event() for _ in range(EVENTS)]
        self.rows = torch.tensor([[0, 3], [1, 2]], device="npu")
        self.one = torch.ones((), device="npu")
        self.buffers = [new_buffer() for _ in range(BUFFERS)]
        self.kept = []
        torch.npu.synchronize()

    def addresses(self, buffer, elements):
        return {self.buffers[buffer].data_ptr() + 4 * element for element in elements}

    def perform(self, step):
        """Returns the words read and written, or None for a step that launches nothing."""
        kind, buffer, stream, event = (
            step["kind"],
            step["buffer"],
            self.streams[step["stream"]],
            self.events[step["event"]],
        )
        view, words = VIEWS[step["view"]], self.addresses(buffer, ELEMENTS[step["view"]])
        with torch.npu.stream(stream):
            if kind == "read":
                self.kept.append(view(self.buffers[buffer]).sum())
                return words, set(range(self.kept[-1].data_ptr(), self.kept[-1].data_ptr() + 4, 4))
            if kind == "write":
                view(self.buffers[buffer]).zero_()
                return set(), words
            if kind == "copy":
                view(self.buffers[1 - buffer]).copy_(view(self.buffers[buffer]))
                return words, self.addresses(1 - buffer, ELEMENTS[step["view"]])
            if kind == "put":
                self.buffers[buffer].index_put_((self.rows[step["event"]],), self.one)
                rows = (1, 2) if step["event"] else (0, 3)
                return set(), self.addresses(buffer, [6 * row + column for row in rows for column in range(6)])
            if kind == "item":
                self.buffers[buffer][0, 0].item()
                return self.addresses(buffer, [0]), set()
            if kind == "recycle":
                del self.buffers[buffer]
                self.buffers.insert(buffer, new_buffer())
            while kind == "poll" and not event.query():
                pass
            actions = {
                "record": event.record,
                "wait": event.wait,
                "wait_stream": functools.partial(stream.wait_stream, self.streams[step["other"]]),
                "sync_stream": stream.synchronize,
                "sync_event": event.synchronize,
                "sync_device": torch.npu.synchronize,
            }
            actions.get(kind, int)()
        return None

    def judge(self, program):
        """For each launch: its step, the streams that the oracle says it races with, and the detector's verdict."""
        oracle, verdicts = Oracle(), []
        for index, step in enumerate(program):
            known = _device.machine.finding_count()
            touched = self.worker.submit(self.perform, step).result() if step["threaded"] else self.perform(step)
            if touched:
                rivals = oracle.launch(index, step["stream"], *touched)
                verdicts.append((index, rivals, _device.machine.finding_count() > known))
            oracle.order(step)
        torch.npu.synchronize()
        return verdicts


@pytest.fixture
def judge(watch):
    streams = [torch.npu.default_stream(), *(torch.npu.Stream() for _ in range(STREAMS - 1))]
    with concurrent.futures.ThreadPoolExecutor(1) as worker:
        yield lambda program: Execution(streams, worker).judge(program)


def test_detector_agrees_with_the_oracle(judge, request):
    racy = 0
    programs = request.config.getoption("--programs")
    for seed in range(programs):
        verdicts = judge(generate(seed))
        assert [found for _, _, found in verdicts] == [bool(rivals) for _, rivals, _ in verdicts], f"seed {seed}"
        racy += any(found for _, _, found in verdicts)
    assert programs / 5 < racy < programs * 4 / 5


def test_removing_any_needed_wait_is_caught(judge):
    needed = 0
    for seed in range(60):
        program = generate(seed)
        while race := next(((index, min(rivals)) for index, rivals, _ in judge(program) if rivals), None):
            program.insert(race[0], {**program[race[0]], "kind": "wait_stream", "other": race[1]})
        assert not any(found for _, _, found in judge(program)), f"seed {seed}"
        for index in (index for index, step in enumerate(program) if step["kind"] in WAITS):
            verdicts = judge(program[:index] + program[index + 1 :])
            is_needed = any(rivals for _, rivals, _ in verdicts)
            assert any(found for _, _, found in verdicts) == is_needed, f"seed {seed}, step {index}"
            needed += is_needed
    assert needed > 50
