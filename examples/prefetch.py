"""Trains on batches that a side stream uploads. `--wait` adds the two lines that make that safe."""

import sys

import torch

import torch_npu  # noqa: F401

torch.manual_seed(0)
model = torch.nn.Linear(1024, 1024).npu()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
side = torch.npu.Stream()

for _ in range(5):
    batch = torch.randn(512, 1024).pin_memory()
    with torch.npu.stream(side):
        x = batch.to("npu", non_blocking=True)
    if "--wait" in sys.argv:
        torch.npu.current_stream().wait_stream(side)
        x.record_stream(torch.npu.current_stream())
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(f"loss {loss.item():.2f}")
