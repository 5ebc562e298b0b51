"""The engines' scheduling rules, written out as plainly as possible."""

import collections
import dataclasses
import math


@dataclasses.dataclass(eq=False)
class Request:
    index: int
    arrival: float
    prompt: int
    output: int
    prefix: tuple = ()  # a name for each leading block of the prompt
    generated: int = 0
    computed: int = 0
    has_started: bool = False
    blocks: list = dataclasses.field(default_factory=list)

    def copy(self):
        return dataclasses.replace(self, blocks=[])

    @property
    def length(self):
        return self.prompt + self.generated


@dataclasses.dataclass
class Engine:
    blocks: int
    block: int
    budget: int

    def __post_init__(self):
        self.free = collections.OrderedDict.fromkeys(range(self.blocks))  # the least recently used first
        self.users = collections.Counter()
        self.contents = {}
        self.waiting, self.running, self.swapped = [], [], []

    def allocate(self, request, tokens, hits=()):
        needed = math.ceil(tokens / self.block) - len(request.blocks) - len(hits)
        if needed > len(self.free) - sum(block in self.free for block in hits):
            return False
        for block in hits:
            self.free.pop(block, None)
        fresh = [self.free.popitem(last=False)[0] for _ in range(needed)]
        for block in fresh:
            self.contents.pop(block, None)
        self.users.update([*hits, *fresh])
        request.blocks += [*hits, *fresh]
        return True

    def release(self, request):
        for block in reversed(request.blocks):
            self.users[block] -= 1
            if not self.users[block]:
                self.free[block] = None
        request.blocks = []

    def looks_again_at(self):
        return math.inf


@dataclasses.dataclass
class Vllm(Engine):
    max_running: int
    chunked: bool = True
    longest_chunk: float = math.inf
    prefix_cache: bool = False

    def name(self, request, at):
        is_shared = at < len(request.prefix) and (at + 1) * self.block <= request.prompt
        return (at, request.prefix[at]) if is_shared else (at, "of", request.index)

    def hits(self, request):
        holders = {name: block for block, name in reversed(self.contents.items())}
        found = []
        while (len(found) + 1) * self.block < request.length and self.name(request, len(found)) in holders:
            found.append(holders[self.name(request, len(found))])
        return found

    def remember(self, request, before, after):
        for at in range(before // self.block, after // self.block) if self.prefix_cache else ():
            self.contents[request.blocks[at]] = self.name(request, at)

    def schedule(self, now):
        batch, budget, has_preempted = [], self.budget, False
        while len(batch) < len(self.running) and budget:
            request = self.running[len(batch)]
            tokens = min(request.length - request.computed, self.longest_chunk, budget)
            if self.allocate(request, request.computed + tokens):
                self.remember(request, request.computed, request.computed + tokens)
                batch.append((request, tokens))
                budget -= tokens
            else:
                victim, has_preempted = self.running.pop(), True
                self.release(victim)
                victim.computed = 0
                self.waiting.insert(0, victim)
        while not has_preempted and self.waiting and budget and len(self.running) < self.max_running:
            request = self.waiting[0]
            hits = self.hits(request)
            cached = len(hits) * self.block
            wanted = min(request.length - cached, self.longest_chunk)
            tokens = min(wanted, budget)
            if (tokens < wanted and not self.chunked) or not self.allocate(request, cached + tokens, hits):
                break
            request.computed = cached
            self.remember(request, cached, cached + tokens)
            self.running.append(self.waiting.pop(0))
            batch.append((request, tokens))
            budget -= tokens
        return batch or (self.schedule(now) if has_preempted else [])


@dataclasses.dataclass
class Mindie(Engine):
    max_batch: int
    max_prefill_batch: int
    policy: int = 0
    queue_delay: float = 0
    prefill_cost: float = 3
    decode_cost: float = 1
    first_token_wait: float = math.inf
    max_swaps: int = 0
    waste: float = 0
    last_decode: float = 0
    is_v0: bool = False  # vLLM's old engine, which differs in two rules

    def looks_again_at(self):
        return self.waiting[0].arrival + self.queue_delay if self.waiting else math.inf

    def wants_prefill(self, now):
        if not self.waiting:
            self.waste = 0
        if not self.waiting or self.swapped:
            return False
        if self.policy == 0:
            is_full = self.queue_delay > 0.005 and len(self.waiting) >= self.max_prefill_batch
            has_room = (100 if self.is_v0 else 20) * len(self.free) >= self.blocks
            return has_room and (now >= self.looks_again_at() or is_full)
        if self.policy == 2:  # whichever has used more of the time that is expected of it
            waited, paused = now - self.waiting[0].arrival, now - self.last_decode
            return not self.running or waited / self.prefill_cost >= paused / self.decode_cost
        self.waste += self.decode_cost * max(self.max_batch - len(self.running), 0)
        if self.prefill_cost * len(self.running) > self.waste:
            return False
        self.waste = 0
        return True

    def evict(self, now, swaps):
        victim = self.running.pop()
        self.release(victim)
        if len(swaps) < self.max_swaps:
            swaps.append(victim)
            self.swapped.append(victim)
        else:
            victim.computed, victim.arrival = 0, now
            self.waiting.insert(0 if self.is_v0 else len(self.waiting), victim)

    def prefill(self, now):
        batch, swaps = [], []
        while self.waiting and len(batch) < self.max_prefill_batch:
            request = self.waiting[0]
            if request.length + sum(tokens for _, tokens in batch) > self.budget:
                break
            if self.allocate(request, request.length):
                request.has_started = True
                self.running.append(self.waiting.pop(0))
                batch.append((request, request.length))
            elif not (batch or request.has_started) and self.running and now - request.arrival > self.first_token_wait:
                request.has_started = True  # it forces one eviction, and no more
                self.evict(now, swaps)
            else:
                break
        return batch

    def decode(self, now):
        self.last_decode = now
        while self.swapped and self.allocate(self.swapped[0], self.swapped[0].length):
            self.running.append(self.swapped.pop(0))
        batch, swaps = [], []
        while len(batch) < min(len(self.running), self.max_batch):
            request = self.running[len(batch)]
            if self.allocate(request, request.length):
                batch.append((request, 1))
            else:
                self.evict(now, swaps)
        self.running = self.running[len(batch) :] + self.running[: len(batch)]
        return batch

    def schedule(self, now):
        return (self.prefill(now) if self.wants_prefill(now) else []) or self.decode(now)


def run(engine, requests, seconds_of):
    """Each step's start, and its batch as (request, tokens). `seconds_of` takes the step's tokens."""
    unsent, now, steps = collections.deque(requests), 0, []
    while unsent or engine.waiting or engine.running or engine.swapped:
        while unsent and unsent[0].arrival <= now:
            engine.waiting.append(unsent.popleft())
        batch = engine.schedule(now)
        if not batch:
            now = min(engine.looks_again_at(), unsent[0].arrival if unsent else math.inf)
            continue
        steps.append((now, [(request.index, tokens) for request, tokens in batch]))
        now += seconds_of(sum(tokens for _, tokens in batch))
        for request, tokens in batch:
            request.computed += tokens
            request.generated += request.computed == request.length
            if request.generated == request.output:
                engine.running.remove(request)
                engine.release(request)
    return steps
