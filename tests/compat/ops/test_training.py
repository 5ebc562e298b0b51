"""The fused optimizers and loss."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from torch.nn import functional

import torch_npu
from reference import FLOATS, assert_accurate, check_with_gradients, given

FLAG = st.booleans()


@given(dtype=FLOATS, amsgrad=FLAG, maximize=FLAG, step=st.integers(1, 9))
def test_adam_w(dtype, amsgrad, maximize, step):
    var, m, v, grad, most = torch.rand(5, 3, 4).to(dtype)
    exact = var.double()
    optimizer = torch.optim.AdamW([exact], 0.1, (0.9, 0.99), 1e-3, 0.2, amsgrad, maximize=maximize)
    state = {"exp_avg": m.double(), "exp_avg_sq": v.double(), "max_exp_avg_sq": most.double()}
    exact.grad, optimizer.state[exact] = grad.double(), state | {"step": torch.tensor(step - 1.0)}
    optimizer.step()
    out, powers = (var.npu(), m.npu(), v.npu()), (0.9 ** (step - 1), 0.99 ** (step - 1))
    results = torch_npu.npu_apply_adam_w(
        *powers, 0.1, 0.2, 0.9, 0.99, 1e-3, grad.npu(), most.npu(), amsgrad, maximize, out=out
    )
    moments = state["exp_avg"], state["max_exp_avg_sq" if amsgrad else "exp_avg_sq"]
    for result, target, expected in zip(results, out, (exact, *moments), strict=True):
        assert result.data_ptr() == target.data_ptr()
        assert_accurate(target, expected)


@given(dtype=FLOATS, nesterov=FLAG)
def test_adam(dtype, nesterov):
    tensors = torch.rand(4, 6).to(dtype)
    *out, grad = tensors.npu()
    torch_npu.npu_apply_adam(0.5, 0.75, 0.1, 0.9, 0.99, 1e-3, grad, False, nesterov, out=out)
    var, m, v, grad = tensors.double()
    m, v = 0.9 * m + 0.1 * grad, 0.99 * v + 0.01 * grad**2
    var = var - 0.1 * (0.9 * m + 0.1 * grad if nesterov else m) / (v.sqrt() + 1e-3)
    assert_accurate(torch.stack(out), torch.stack([var, m, v]))


def test_an_optimizer_needs_its_state_and_reads_it(watch):
    options, (grad, *state) = (1, 1, 0.1, 0, 0.9, 0.99, 1e-3), torch.rand(4, 6).npu()
    with pytest.raises(RuntimeError, match=r"out=\(var, m, v\)"):
        torch_npu.npu_apply_adam_w(*options, grad, None, False, False)
    torch_npu.npu_apply_adam_w(*options, grad, None, False, False, out=state)
    with torch.npu.stream(torch.npu.Stream()):
        state[1].sum()
    assert len(watch.findings().races) == 1


@given(
    dtype=FLOATS, reduction=st.sampled_from(["mean", "sum", "none"]), weighted=FLAG, smoothing=st.sampled_from([0, 0.2])
)
def test_cross_entropy(dtype, reduction, weighted, smoothing):
    logits, target, weight = torch.randn(5, 7).to(dtype), torch.tensor([3, 0, -100, 6, 3]), torch.rand(7)
    options = {"reduction": reduction, "label_smoothing": smoothing}

    def fused(logits):
        return torch_npu.npu_cross_entropy_loss(logits, target.npu(), weight.npu() if weighted else None, **options)

    def plain(logits):
        return functional.cross_entropy(logits, target, weight.to(logits.dtype) if weighted else None, **options).view(
            -1
        )

    check_with_gradients(lambda logits: fused(logits)[0], plain, [logits], magnitude=1)
    assert_accurate(fused(logits.npu())[1], logits.double().log_softmax(1))


@given(count=st.integers(9, 16), dtype=st.sampled_from([torch.float16, torch.float32]))
def test_sign_bits(count, dtype):
    x = torch.randn(count).round().to(dtype)
    packed = torch_npu.npu_sign_bits_pack(x.npu(), 2)
    assert packed.tolist() == np.packbits(x.numpy() >= 0, bitorder="little").reshape(2, 1).tolist()
    signs = torch_npu.npu_sign_bits_unpack(packed.flatten(), 4, dtype)
    assert torch.equal(signs.cpu(), functional.pad(x, (0, 16 - count), value=-1).ge(0).to(dtype).view(4, 4) * 2 - 1)


def test_prefetch_launches_nothing(watch):
    weight = torch.empty(8, device="npu")
    torch_npu.npu_prefetch(weight, None, 1000, 4)
    assert watch.ops() == {}
    with pytest.raises(RuntimeError, match="offset"):
        torch_npu.npu_prefetch(weight, None, 1000, 32)
