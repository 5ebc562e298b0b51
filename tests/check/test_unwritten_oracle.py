"""Random programs of views, copies and partial writes, against PyTorch on the CPU.

Each tensor has a twin on the CPU in which an unwritten byte is 0xFF and any other 0. An operator that only moves data
moves those marks by itself, so the oracle is the same program, run on the twins.
"""

import random

import pytest
import torch

DTYPES = [torch.int8, torch.int32, torch.int64]


def marks(shape, dtype):
    return torch.full((*shape, dtype.itemsize), 0xFF, dtype=torch.uint8).view(dtype).reshape(shape).clone()


def whole(twin):
    """A computed element is unwritten in all its bytes if it is in one."""
    return torch.where(twin != 0, marks(twin.shape, twin.dtype), 0)


class Program:
    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.pairs = []
        for _ in range(3):
            self.allocate()

    def allocate(self):
        shape, dtype = [self.draw.choice([2, 5, 8]) for _ in range(2)], self.draw.choice(DTYPES)
        if self.draw.random() < 0.6:
            self.pairs.append((torch.empty(shape, dtype=dtype, device="npu"), marks(shape, dtype)))
        else:
            self.pairs.append((torch.ones(shape, dtype=dtype, device="npu"), torch.zeros(shape, dtype=dtype)))

    def window(self, pair, shape):
        def part(size, length):
            step = self.draw.randint(1, (size - 1) // (length - 1) if length > 1 else 1)
            start = self.draw.randrange(size - (length - 1) * step)
            return slice(start, start + (length - 1) * step + 1, step)

        place = tuple(map(part, pair[0].shape, shape))
        return [each[place] for each in pair]

    def view(self):
        pair, dtype = self.draw.choice(self.pairs), self.draw.choice(DTYPES)
        if self.draw.random() < 0.4 and pair[1].stride() == (pair[1].size(1), 1) and pair[1].size(1) % 8 == 0:
            pair = [each.view(dtype) for each in pair]
        if self.draw.random() < 0.4:
            pair = [each.T for each in pair]
        return self.window(pair, [self.draw.randint(1, size) for size in pair[0].shape])

    def alike(self):
        """Two views of one shape and dtype, of different tensors."""
        one = self.view()
        others = [pair for pair in self.pairs if pair[0].dtype == one[0].dtype]
        other = self.draw.choice(others or [one])
        if other[1].untyped_storage().data_ptr() == one[1].untyped_storage().data_ptr():
            other = [each.clone() for each in other]
        shape = list(map(min, one[0].shape, other[0].shape))
        return self.window(one, shape), self.window(other, shape)

    def both(self, call, *pairs, given=()):
        return call(*(pair[0] for pair in pairs), *(each.npu() for each in given)), call(
            *(pair[1] for pair in pairs), *given
        )

    def step(self):
        (one, other), draw = self.alike(), self.draw
        rows = torch.tensor(draw.sample(range(len(one[1])), draw.randint(1, len(one[1]))))
        mask = torch.tensor([draw.random() < 0.5 for _ in range(one[1].numel())]).view(one[1].shape)
        dtype = draw.choice(DTYPES)
        made = draw.choice(
            [
                self.allocate,
                lambda: self.pairs.pop(draw.randrange(len(self.pairs))) and self.allocate(),
                lambda: self.both(torch.Tensor.zero_, one),
                lambda: self.both(torch.Tensor.copy_, one, other),
                lambda: self.both(lambda x, y: x.copy_(y[:1]), one, other),
                lambda: self.both(lambda x, y: x.copy_(y), one, (torch.ones_like(one[1]), torch.zeros_like(one[1]))),
                lambda: self.both(lambda x, at: x.index_fill_(0, at, 0), one, given=[rows]),
                lambda: self.both(lambda x, y, at: x.index_copy_(0, at, y[: len(at)]), one, other, given=[rows]),
                lambda: self.both(lambda x, y, at: x.index_put_([at], y[: len(at)]), one, other, given=[rows]),
                lambda: self.both(lambda x, at: x[at], one, given=[rows]),
                lambda: self.both(torch.clone, one),
                lambda: self.both(lambda x, y: torch.cat([x, y], 1), one, other),
                lambda: self.both(lambda x: x.flip(0), one),
                lambda: self.both(lambda x: torch.nn.functional.pad(x, [1, 1]), one),
                lambda: self.both(lambda x, at: x.masked_fill(at, 0), one, given=[mask]),
                lambda: self.both(lambda x, y, at: x.where(at, y), one, other, given=[mask]),
                lambda: (one[0] + other[0], whole(one[1] | other[1])),
                lambda: (one[0].sub_(other[0]), one[1].copy_(whole(one[1] | other[1]))),
                lambda: (one[0].to(dtype) + 1, whole((one[1] != 0).to(dtype))),
            ]
        )()
        if made and made[1]._base is None:
            self.pairs.append(made)


def is_reported(tensor, watch):
    tensor.cpu()
    return any(each["kind"] == "unwritten-memory" for each in watch.findings().errors)


@pytest.mark.parametrize("batch", range(4))
def test_a_read_is_reported_exactly_when_it_meets_an_unwritten_byte(batch, watch, request):
    verdicts = set()
    for seed in range(batch, request.config.getoption("--programs") // 8, 4):
        program = Program(seed)
        for _ in range(25):
            program.step()
        assert not watch.findings().errors, seed
        for _ in range(30):
            tensor, twin = program.view()
            verdicts.add(verdict := is_reported(tensor, watch))
            assert verdict == bool(twin.any()), seed
    assert verdicts == {False, True}
