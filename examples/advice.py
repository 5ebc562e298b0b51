"""One slow program for each kind of advice, with the change that foothill proposes.

foothill run examples/advice.py KIND              # gives the advice, and predicts its gain
foothill run examples/advice.py KIND --followed   # takes about that much less
"""

import sys

import torch

import torch_npu

ROUNDS = 20


def tensor(*shape, dtype=torch.float16):
    return torch.ones(shape, dtype=dtype, device="npu")


def sync_in_loop(followed):
    x, losses = tensor(1 << 20), []
    for _ in range(ROUNDS):
        loss = (x * x).mean()
        losses.append(loss if followed else loss.item())
    return torch.stack(losses).tolist() if followed else losses


def host_bound(followed):
    layers = [module for _ in range(8) for module in (torch.nn.Linear(64, 64, device="npu"), torch.nn.ReLU())]
    model, x = torch.nn.Sequential(*layers), tensor(4, 64, dtype=torch.float32)
    if followed:
        model(x)
        graph = torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            y = model(x)
        for _ in range(ROUNDS - 1):
            graph.replay()
    else:
        for _ in range(ROUNDS):
            y = model(x)
    return y


def cpu_fallback(followed):
    table, rows = tensor(512, 256, dtype=torch.float32), tensor(512, 256, dtype=torch.float32)
    index = torch.arange(512, device="npu")
    expanded = index[:, None].expand_as(rows)
    for _ in range(ROUNDS):
        if followed:
            table.scatter_reduce_(0, expanded, rows, "amax")
        else:
            table.index_reduce_(0, index, rows, "amax")
    return table


def unfused(followed):
    x, weight = tensor(256, 1024), tensor(1024)
    for _ in range(ROUNDS):
        if followed:
            x = torch_npu.npu_rms_norm(x, weight, 1e-6)[0]
        else:
            wide = x.float()
            x = weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).half()
    return x


def unpinned_copy(followed):
    batch, sums = torch.empty(1 << 18), []
    for number in range(ROUNDS):
        batch.fill_(number)
        x = (batch.pin_memory() if followed else batch).to("npu", non_blocking=True)
        sums.append((x + 1).relu().sum())
    return sums


def slow_axis(followed):
    scores = torch.ones((2048, 1024) if followed else (1024, 2048), device="npu")
    return [scores.argmax(1 if followed else 0) for _ in range(ROUNDS)]


def slow_dtype(followed):
    counts = torch.arange(1 << 19, dtype=torch.int32, device="npu").view(512, 1024)
    keys = counts.float() if followed else counts
    return [keys.topk(8).indices for _ in range(ROUNDS)]


def unaligned(followed):
    padding = 1 if followed else 0
    x, weight = (torch.nn.functional.pad(tensor(2047, 2047), (0, padding, 0, padding)) for _ in range(2))
    for _ in range(ROUNDS):
        y = x @ weight
    return y[:2047, :2047]


def long_scan(followed):
    decay = torch.full((4096, 8), 0.999, device="npu")
    if not followed:
        return decay.cumprod(0)
    within = decay.view(64, 64, 8).cumprod(1)
    before = torch.cat([torch.ones_like(within[:1, -1]), within[:-1, -1].cumprod(0)])
    return (within * before[:, None]).view(4096, 8)


def needless_wait(followed):
    x, host = tensor(1 << 22), torch.empty(1 << 22, dtype=torch.float16, pin_memory=True)
    snapshot, side = x.clone(), torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        host.copy_(snapshot, non_blocking=True)
    if not followed:
        torch.npu.current_stream().wait_stream(side)
    torch.npu._sleep(1_000_000)  # stands for a long kernel
    x.mul_(2)
    torch.npu.synchronize()
    return x, host


KINDS = {
    program.__name__.replace("_", "-"): program
    for program in (
        sync_in_loop,
        host_bound,
        cpu_fallback,
        unfused,
        unpinned_copy,
        slow_axis,
        slow_dtype,
        unaligned,
        long_scan,
        needless_wait,
    )
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in KINDS:
        sys.exit(f"usage: advice.py {{{','.join(KINDS)}}} [--followed]")
    with torch.no_grad():
        KINDS[sys.argv[1]]("--followed" in sys.argv)
