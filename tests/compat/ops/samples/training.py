import torch

from samples import call, half


def calls():
    x, state = half(4, 16), [torch.rand(4, 16).half() for _ in range(3)]
    yield call("npu_apply_adam.out", 0.9, 0.99, 0.1, 0.9, 0.99, 1e-3, x, False, False, out=state)
    yield call("npu_apply_adam_w.out", 0.9, 0.99, 0.1, 0.01, 0.9, 0.99, 1e-3, x, None, False, False, out=state)
    yield call("npu_cross_entropy_loss", x, torch.arange(4))
    yield call("npu_sign_bits_pack", x[0], 2)
    yield call("npu_sign_bits_unpack", torch.tensor([159, 15]).byte(), 2, torch.float32)
