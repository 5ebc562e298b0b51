"""Dumps each call of one training step with msprobe (pip install mindstudio-probe), to the folder that it is given."""

import sys

import torch
from msprobe.pytorch import PrecisionDebugger

import torch_npu

debugger = PrecisionDebugger(task="tensor", dump_path=sys.argv[1], level="L1")

# Made on the CPU, so that they are the same on every machine.
torch.manual_seed(0)
x, scale, up, down = (torch.randn(shape).npu().requires_grad_() for shape in ((8, 64), 64, (64, 256), (128, 64)))

debugger.start()
hidden = torch_npu.npu_swiglu(torch.matmul(torch_npu.npu_rms_norm(x, scale)[0], up))
torch.matmul(hidden, down).square().mean().backward()
debugger.stop()
debugger.step()
