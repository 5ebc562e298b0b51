"""Programs for test_advice.py. Each runs in a fork of its own, with and without the change, so torch loads once."""

import importlib.util
import os
import sys
from pathlib import Path

import torch
import torch.nn.functional as F

import torch_npu

_spec = importlib.util.spec_from_file_location("examples_advice", Path(__file__).parents[2] / "examples/advice.py")
examples = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(examples)
tensor = examples.tensor


def repeat(work):
    for _ in range(5):
        work()


def gelu(followed):
    x = tensor(1024, 1024)
    by_hand = lambda: 0.5 * x * (1 + torch.tanh(0.7978 * (x + 0.044715 * x.pow(3))))  # noqa: E731
    repeat((lambda: F.gelu(x, approximate="tanh")) if followed else by_hand)


def exact_gelu(followed):
    x = tensor(1024, 1024)
    repeat((lambda: F.gelu(x)) if followed else lambda: x * 0.5 * (1 + torch.erf(x / 1.41421)))


def softmax(followed):
    x = tensor(1024, 1024)

    def by_hand():
        powers = (x - x.amax(-1, keepdim=True)).exp()
        return powers / powers.sum(-1, keepdim=True)

    repeat((lambda: x.softmax(-1)) if followed else by_hand)


def layer_norm(followed):
    x, weight, bias = tensor(1024, 1024), tensor(1024), tensor(1024)

    def by_hand():
        centred = x - x.mean(-1, keepdim=True)
        return centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + 1e-5) * weight + bias

    repeat((lambda: F.layer_norm(x, (1024,), weight, bias)) if followed else by_hand)


def swiglu(followed):
    x = tensor(256, 2048)
    repeat((lambda: torch_npu.npu_swiglu(x)) if followed else lambda: F.silu(x[:, :1024]) * x[:, 1024:])


def rotary(followed):
    x, cos, sin = tensor(1, 8, 512, 128), tensor(1, 1, 512, 128), tensor(1, 1, 512, 128)
    by_hand = lambda: x * cos + torch.cat((-x[..., 64:], x[..., :64]), -1) * sin  # noqa: E731
    repeat((lambda: torch_npu.npu_rotary_mul(x, cos, sin)) if followed else by_hand)


def attention(followed):
    q, k, v = (tensor(1, 4, 128, 64) for _ in range(3))
    by_hand = lambda: (q @ k.mT / 8).softmax(-1, dtype=torch.float32).half() @ v  # noqa: E731
    repeat((lambda: F.scaled_dot_product_attention(q, k, v)) if followed else by_hand)


def trained_norm(followed):
    x, weight = tensor(64, 256, dtype=torch.float32).requires_grad_(), tensor(256, dtype=torch.float32).requires_grad_()

    def step():
        if followed:
            y = torch_npu.npu_rms_norm(x, weight, 1e-6)[0]
        else:
            y = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight
        torch.autograd.grad(y.sum(), (x, weight))

    with torch.enable_grad():
        repeat(step)


def early_wait(followed):
    a, side = tensor(16), torch.npu.Stream()
    main = torch.npu.current_stream()
    side.wait_stream(main)
    for turn in range(20):
        with torch.npu.stream(side):
            torch.npu._sleep(2_000_000 if turn == 0 else 1)
            a.add_(1)
        if not followed:
            main.wait_stream(side)
        torch.npu._sleep(200_000)
    main.wait_stream(side)
    a.sum().item()


def running_total(followed):
    x, total = tensor(64), 0
    for _ in range(20):
        torch.npu._sleep(100_000)
        total += x.sum() if followed else x.sum().item()
    return float(total)


def downloads(followed):
    x = tensor(1 << 14)
    results = [x + 1 if followed else (x + 1).cpu() for _ in range(20)]
    return torch.cat(results).cpu()


def short_loop(followed):
    x = tensor(64)

    def rounds(count):
        for _ in range(count):
            x.mul_(0.5).add_(1)

    if not followed:
        return rounds(160)
    rounds(8)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        rounds(8)
    for _ in range(19):
        graph.replay()


def syncs_side_by_side(followed):
    """Each round is host-bound and then device-bound, so only with neither sync do the rounds overlap."""
    batch, total = torch.ones(64, pin_memory=True), tensor(1, dtype=torch.float32)
    for _ in range(20):
        x = batch.to("npu", non_blocking=followed)
        for _ in range(20):
            x.add_(1)
        torch.npu._sleep(700_000)
        loss = x.sum()
        total += loss if followed else loss.item()
    total.item()


def sync_between_streams(followed):
    """Were the sync simply gone, the two streams would overlap, and race."""
    x, streams = tensor(16), (torch.npu.current_stream(), torch.npu.Stream())
    for turn in range(20):
        with torch.npu.stream(streams[turn % 2]):
            if followed:
                streams[turn % 2].wait_stream(streams[1 - turn % 2])
            x.add_(1)
            torch.npu._sleep(200_000)
            if not followed:
                torch.npu.synchronize()
    torch.npu.synchronize()


def trained_step(followed):
    layers = (torch.nn.Linear(32, 32, device="npu") for _ in range(3))
    model, x = torch.nn.Sequential(*layers), tensor(4, 32, dtype=torch.float32)

    @torch.enable_grad()
    def step():
        torch.autograd.grad(model(x).square().mean(), list(model.parameters()))

    step()
    if followed:
        with torch.npu.graph(graph := torch.npu.NPUGraph()):
            step()
    for _ in range(19):
        graph.replay() if followed else step()


def erratic():
    x = tensor(1)
    for count in range(6, 16):
        for _ in range(count):
            x.neg_()
        x.item()


def growing():
    x = tensor(1)
    for _ in range(10):
        x = torch.cat([x, x[:1]]).abs().sqrt().neg().exp().sin()


def two_streams(before, after):
    """The default stream waits for a slow side stream, between `before` on that and `after` on itself."""
    side = torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        torch.npu._sleep(1_000_000)
        before()
    torch.npu.current_stream().wait_stream(side)
    torch.npu._sleep(1_000_000)
    after()
    torch.npu.synchronize()


def wait_for_data():
    x = tensor(16)
    two_streams(x.zero_, x.sum)


def wait_for_reader():
    x = tensor(16)
    two_streams(x.sum, x.zero_)


def wait_before_free():
    held = [tensor(16)]
    two_streams(lambda: held[0].sum(), held.clear)


def wait_for_host():
    x, host = tensor(16), torch.empty(16, dtype=torch.float16, pin_memory=True)
    two_streams(lambda: host.copy_(x, non_blocking=True), torch.npu.current_stream().synchronize)


def one_pass_through_layers():
    x = tensor(4, 64)
    for weights in [[tensor(64, 64) for _ in range(4)] for _ in range(12)]:
        for weight in (weights[0], weights[1]):
            x = (x @ weight).relu()
        x = (x @ weights[2]).relu() @ weights[3]


def shared_intermediate():
    x = tensor(64, 64)
    gate = F.silu(x)
    return gate * x, gate.sum()


def loading():
    torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(8))).npu()


def initialising():
    torch.nn.Sequential(*(torch.nn.Linear(16, 16, device="npu") for _ in range(40)))


PATTERNS = (gelu, exact_gelu, softmax, layer_norm, swiglu, rotary, attention, trained_norm)
FOLLOWED = {
    **examples.KINDS,
    **{
        case.__name__: case
        for case in (
            *PATTERNS,
            early_wait,
            trained_step,
            running_total,
            downloads,
            short_loop,
            syncs_side_by_side,
            sync_between_streams,
        )
    },
}
ALONE = (
    wait_for_data,
    wait_for_reader,
    wait_before_free,
    wait_for_host,
    one_pass_through_layers,
    shared_intermediate,
    loading,
    initialising,
    growing,
    erratic,
)


def in_fork(name, program, *arguments):
    sys.orig_argv = [name]  # which its record keeps
    if (child := os.fork()) == 0:
        try:
            with torch.no_grad():
                program(*arguments)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, name


if __name__ == "__main__":
    for name, program in FOLLOWED.items():
        in_fork(name, program, False)
        in_fork(f"{name} followed", program, True)
    for program in ALONE:
        in_fork(program.__name__, program)
