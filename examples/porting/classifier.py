"""An image classifier with a prefetcher, written for CUDA."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.backends.cudnn.benchmark = True
torch.manual_seed(0)
on_gpu = torch.cuda.is_available()
device = torch.device("cuda:0" if on_gpu else "cpu")


def prefetched(loader):
    """Uploads each batch on a side stream, while the one before is worked on."""
    side, ready = torch.cuda.Stream(device), None
    for images, labels in loader:
        with torch.cuda.stream(side):
            images = images.to(device, non_blocking=True, memory_format=torch.channels_last)
            labels = labels.to(device, non_blocking=True)
        if ready is not None:
            yield ready
        torch.cuda.current_stream().wait_stream(side)
        ready = images, labels
        for tensor in ready:
            tensor.record_stream(torch.cuda.current_stream())
    yield ready


def stage(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


classes = torch.randint(4, (96,))
pictures = torch.randn(96, 3, 16, 16) + classes.view(-1, 1, 1, 1)
loader = DataLoader(TensorDataset(pictures, classes), batch_size=16, pin_memory=on_gpu)
model = nn.Sequential(stage(3, 8), stage(8, 16), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 4))
if on_gpu:
    model = model.cuda(device)
    model = model.to(memory_format=torch.channels_last)
    print("has tensor cores:", torch.cuda.get_device_properties(device).major >= 7)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02, fused=True)

with torch.profiler.profile() as profile:
    for step, (images, labels) in enumerate(prefetched(loader) if on_gpu else loader):
        loss = F.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")
print(profile.key_averages().table(row_limit=3))
if on_gpu:
    print("peak bytes:", torch.cuda.memory.max_memory_allocated())
