"""Plain float64 references, and what the tests of the fused operators share."""

import hypothesis
import torch
from hypothesis import strategies as st

FLOATS = st.sampled_from([torch.float32, torch.float16, torch.bfloat16])
HALVES = st.sampled_from([torch.float16, torch.bfloat16])


def given(**strategies):
    """Seeded and quick."""

    def decorate(test):
        def seeded(**values):
            torch.manual_seed(0)
            test(**values)

        settings = hypothesis.settings(max_examples=40, derandomize=True, deadline=None, database=None)
        return settings(hypothesis.given(**strategies)(seeded))

    return decorate


def device(tensor, strided=False):
    """On the NPU; if strided, as every other element of a wider buffer."""
    if tensor is None:
        return None
    moved = torch.stack([tensor.detach()] * 2, -1).npu()[..., 0] if strided else tensor.detach().npu()
    return moved.requires_grad_(tensor.requires_grad)


def assert_accurate(actual, exact, peer=None, magnitude=0):
    """At most twice the error of `peer`, PyTorch's own result in that dtype, or else of rounding to the dtype."""
    assert actual.shape == exact.shape
    if exact.numel() == 0:
        return
    # A peer can be nearly exact by luck, so it is credited with a few roundings in fp32 and one to the dtype.
    rounding = (
        (torch.finfo(actual.dtype).eps + 4 * torch.finfo(torch.float32).eps)
        * max(magnitude, exact.detach().abs().max())
        + 5e-6 * magnitude
        + 1e-12
    )
    allowed = 2 * (rounding if peer is None else max(rounding, (peer.double() - exact).abs().max()))
    assert (actual.detach().cpu().double() - exact).abs().max() <= allowed


def check_with_gradients(fused, plain, tensors, strided=False, magnitude=0):
    """`plain` runs in float64 for the truth, and in the tensors' own dtype as the peer.

    `magnitude` is that of terms that cancel, as they do in any fused attention's backward pass.
    """

    def run(function, inputs):
        output = function(*inputs)
        upstream = (
            torch.linspace(-1, 1, output.numel())
            .to(tensors[0].dtype)
            .view(output.shape)
            .to(output.device, output.dtype)
        )
        return [output, *torch.autograd.grad(output, inputs, upstream)]

    actual = run(fused, [device(tensor, strided).requires_grad_() for tensor in tensors])
    exact = run(plain, [tensor.double().requires_grad_() for tensor in tensors])
    peers = run(plain, [tensor.clone().requires_grad_() for tensor in tensors])
    assert actual[0].dtype == tensors[0].dtype
    for index, triple in enumerate(zip(actual, exact, peers, strict=True)):
        assert_accurate(*triple, magnitude if index else 0)


def attention(query, key, value, scale, visible=None, bias=None):
    """[..., heads, sequence, size]. Returns the output and the log of the softmax's sum."""
    key, value = (each.repeat_interleave(query.shape[-3] // key.shape[-3], -3) for each in (key, value))
    scores = query @ key.mT * scale + (0 if bias is None else bias)
    if visible is not None:
        scores = scores.masked_fill(~visible, -torch.inf)
    return torch._safe_softmax(scores, -1) @ value, scores.logsumexp(-1)


def band(mode, queries, keys, before, after):
    i, j, surplus = torch.arange(queries)[:, None], torch.arange(keys), keys - queries
    modes = {2: j <= i, 3: j <= i + surplus, 4: (i + surplus - before <= j) & (j <= i + surplus + after)}
    return modes.get(mode, torch.ones(queries, keys, dtype=torch.bool))
