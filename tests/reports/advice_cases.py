"""Programs for test_advice.py. Each runs in a fork of its own, with and without the change, so torch loads once.

What each returns is saved in the folder that is the argument.
"""

import importlib.util
import os
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.utils import _pytree

import torch_npu
from foothill._device.pitfalls import peek

_spec = importlib.util.spec_from_file_location("examples_advice", Path(__file__).parents[2] / "examples/advice.py")
examples = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(examples)


def tensor(*shape, dtype=torch.float16):
    """In one launch, like the example's ones."""
    return torch.rand(shape, dtype=dtype, device="npu")


examples.tensor = tensor


def repeat(work):
    return [work() for _ in range(5)][-1]


def gelu(followed):
    x = tensor(1024, 1024)
    by_hand = lambda: 0.5 * x * (1 + torch.tanh(0.7978 * (x + 0.044715 * x.pow(3))))  # noqa: E731
    return repeat((lambda: F.gelu(x, approximate="tanh")) if followed else by_hand)


def exact_gelu(followed):
    x = tensor(1024, 1024)
    return repeat((lambda: F.gelu(x)) if followed else lambda: x * 0.5 * (1 + torch.erf(x / 1.41421)))


def softmax(followed):
    x = tensor(1024, 1024)

    def by_hand():
        powers = (x - x.amax(-1, keepdim=True)).exp()
        return powers / powers.sum(-1, keepdim=True)

    return repeat((lambda: x.softmax(-1)) if followed else by_hand)


def softmax_down_columns(followed):
    x = tensor(2048, 2048).mul_(0)
    return repeat(lambda: x.softmax(-1 if followed else 0))


def wide_arithmetic(followed):
    x = torch.ones(1 << 22, dtype=torch.int32 if followed else torch.int64, device="npu")
    return repeat(lambda: x * x)[:2].float()


def layer_norm(followed):
    x, weight, bias = tensor(1024, 1024), tensor(1024), tensor(1024)

    def by_hand():
        centred = x - x.mean(-1, keepdim=True)
        return centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + 1e-5) * weight + bias

    return repeat((lambda: F.layer_norm(x, (1024,), weight, bias)) if followed else by_hand)


def swiglu(followed):
    x = tensor(256, 2048)
    return repeat((lambda: torch_npu.npu_swiglu(x)) if followed else lambda: F.silu(x[:, :1024]) * x[:, 1024:])


def rotary(followed):
    x, cos, sin = tensor(1, 8, 512, 128), tensor(1, 1, 512, 128), tensor(1, 1, 512, 128)
    by_hand = lambda: x * cos + torch.cat((-x[..., 64:], x[..., :64]), -1) * sin  # noqa: E731
    return repeat((lambda: torch_npu.npu_rotary_mul(x, cos, sin)) if followed else by_hand)


def attention(followed):
    q, k, v = (tensor(1, 4, 128, 64) for _ in range(3))
    by_hand = lambda: (q @ k.mT / 8).softmax(-1, dtype=torch.float32).half() @ v  # noqa: E731
    return repeat((lambda: F.scaled_dot_product_attention(q, k, v)) if followed else by_hand)


def paired_rotary(followed):
    x, cos, sin = tensor(1, 8, 512, 128), tensor(1, 1, 512, 128), tensor(1, 1, 512, 128)
    by_hand = lambda: x * cos + torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2) * sin  # noqa: E731
    return repeat((lambda: torch_npu.npu_rotary_mul(x, cos, sin, "interleave")) if followed else by_hand)


def masked_attention(followed):
    q, k, v = (tensor(1, 4, 128, 64) for _ in range(3))
    hidden, seen = torch.ones(128, 128).triu(1).bool().npu(), torch.ones(128, 128).tril().bool().npu()
    by_hand = lambda: (q @ k.mT * 0.5).masked_fill(hidden, -torch.inf).softmax(-1) @ v  # noqa: E731
    return repeat((lambda: F.scaled_dot_product_attention(q, k, v, seen, scale=0.5)) if followed else by_hand)


def trained_norm(followed):
    x, weight = tensor(64, 256, dtype=torch.float32).requires_grad_(), tensor(256, dtype=torch.float32).requires_grad_()

    def step():
        if followed:
            y = torch_npu.npu_rms_norm(x, weight, 1e-6)[0]
        else:
            y = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight
        return torch.autograd.grad(y.sum(), (x, weight))

    with torch.enable_grad():
        return repeat(step)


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
    return a.sum().item()


def running_total(followed):
    x, total = tensor(64, dtype=torch.float32), 0
    for _ in range(20):
        torch.npu._sleep(100_000)
        total += x.sum() if followed else x.sum().item()
    return float(total)


def downloads(followed):
    x = tensor(1 << 14)
    results = [x + 1 if followed else (x + 1).cpu() for _ in range(20)]
    return torch.cat(results).cpu()


def short_loop(followed):
    x = tensor(64, dtype=torch.float32)

    def rounds(count):
        for _ in range(count):
            x.mul_(0.99).add_(0.01)

    if not followed:
        rounds(160)
        return x
    rounds(8)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        rounds(8)
    for _ in range(19):
        graph.replay()
    return x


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
    return total.item()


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
    return x


def layers(count):
    return torch.nn.Sequential(
        *(each for _ in range(count) for each in (torch.nn.Linear(32, 32), torch.nn.Tanh()))
    ).npu()


def upload():
    return torch.randn(4, 32).pin_memory().to("npu", non_blocking=True)


@torch.enable_grad()
def trained_step(followed):
    """The next batch is uploaded between forward and backward, and the learning rate changes."""
    model, x = layers(6), upload()
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    for step in range(30):
        optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)
        if not followed:
            loss = model(x).square().mean()
            x = upload()  # the hazard
            loss.backward()
        elif step == 0:
            model(x).square().mean().backward()
        else:
            if step == 1:
                with torch.npu.graph(graph := torch.npu.NPUGraph()):
                    model(x).square().mean().backward()
            graph.replay()
        if followed:
            x.copy_(torch.randn(4, 32).pin_memory(), non_blocking=True)
        optimizer.step()
        optimizer.zero_grad(set_to_none=not followed)
    return list(model.parameters())


def new_inputs(followed):
    model, results = layers(12), []
    for step in range(30):
        x = upload()
        if followed and step == 1:
            with torch.npu.graph(graph := torch.npu.NPUGraph()):
                result = model(buffer := x)
        if followed and step:
            buffer.copy_(x)
            graph.replay()
        results.append(result.clone() if followed and step else model(x))
    return results


def compiled_inputs(followed):
    model = torch.compile(layers(12), mode="reduce-overhead") if followed else layers(12)
    return [model(upload()) for _ in range(30)]


def refilled_buffer(followed):
    """Only the wait for each upload keeps the next batch out of it."""
    staging, sums = torch.empty(1 << 18, pin_memory=True), []
    for number in range(20):
        staging.fill_(number)
        x = (staging.clone().pin_memory() if followed else staging).to("npu", non_blocking=followed)
        sums.append((x + 1).relu().sum())
    return sums


def changed_in_place(followed):
    total, kept = tensor(1, dtype=torch.float32), []
    for _ in range(20):
        torch.npu._sleep(100_000)
        total.add_(1)
        kept.append(total.clone() if followed else total.item())
    return torch.cat(kept).tolist() if followed else kept


def pinned_download(followed):
    x, hosts = tensor(1 << 18), [torch.empty(1 << 18, dtype=torch.half, pin_memory=followed) for _ in range(20)]
    for host in hosts:
        host.copy_((x := x + 1), non_blocking=True)
    torch.npu.synchronize()
    return hosts


def fused_adam(followed):
    weights = [tensor(512, 1024, dtype=torch.float32) for _ in range(2)]
    for weight in weights:
        weight.grad = weight - 0.5
    optimizer = torch.optim.Adam(weights, lr=0.1, **({} if followed else {"fused": True}))
    repeat(optimizer.step)
    return weights


def branch_on_a_value():
    x = tensor(1 << 20)
    for _ in range(20):
        if (x * x).mean().item() < 0:
            break


def wait_for_a_download():
    x, host = tensor(1 << 18), torch.empty(1 << 18, dtype=torch.half, pin_memory=True)
    for _ in range(20):
        host.copy_(x + 1, non_blocking=True)
        torch.npu.synchronize()
        host.sum()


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


def saving():
    torch.save([tensor(256) for _ in range(8)], os.devnull)


def initialising():
    torch.nn.Sequential(*(torch.nn.Linear(16, 16, device="npu") for _ in range(40)))


PATTERNS = (
    gelu,
    exact_gelu,
    softmax,
    layer_norm,
    swiglu,
    rotary,
    paired_rotary,
    attention,
    masked_attention,
    trained_norm,
)
FOLLOWED = {
    **examples.KINDS,
    **{
        case.__name__: case
        for case in (
            *PATTERNS,
            softmax_down_columns,
            wide_arithmetic,
            early_wait,
            trained_step,
            new_inputs,
            compiled_inputs,
            refilled_buffer,
            changed_in_place,
            fused_adam,
            pinned_download,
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
    saving,
    initialising,
    growing,
    erratic,
    branch_on_a_value,
    wait_for_a_download,
)


def seen(value):
    """Without a launch or a wait."""
    if not torch.is_tensor(value):
        return value
    return (peek(value.detach()) if value.is_npu else value).clone()


def in_fork(name, program, *arguments):
    sys.orig_argv = [name]  # which its record keeps
    if (child := os.fork()) == 0:
        try:
            torch.manual_seed(0)
            with torch.no_grad():
                results = _pytree.tree_leaves(program(*arguments))
            torch.save([seen(each) for each in results], Path(sys.argv[1], f"{name}.pt"))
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
