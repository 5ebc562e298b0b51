"""Where the device's kernels for PyTorch's operators take or give something else than the CPU's."""

import sys

import pytest
import torch
from torch.nn import functional
from torch.nn.utils import rnn

import torch_npu
from foothill._ops import no_gradient
from support import execute, foothill_run


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def kinds(watch):
    return [each.kind for each in watch.findings().shown]


def as_hf32(tensor):
    """Twelve significant bits, in float64."""
    fraction, exponent = tensor.detach().double().frexp()
    return torch.ldexp((fraction * 4096).round() / 4096, exponent)


def test_convolution_rounds_its_operands_to_hf32(monkeypatch):
    shapes = (2, 3, 6, 6), (4, 3, 3, 3), (4,), (2, 4, 4, 4)
    *inputs, upstream = (torch.randn(shape) for shape in shapes)

    def results(tensors, upstream):
        leaves = [each.detach().requires_grad_() for each in tensors]
        output = functional.conv2d(*leaves)
        return [each.cpu().double() for each in (output, *torch.autograd.grad(output, leaves, upstream))]

    exact = results([each.double() for each in inputs], upstream.double())
    rounded = results([as_hf32(inputs[0]), as_hf32(inputs[1]), inputs[2].double()], as_hf32(upstream))
    on_device = [each.npu() for each in inputs], upstream.npu()
    assert (rounded[0] - exact[0]).abs().max() > 5e-4
    torch.testing.assert_close(results(*on_device), [*rounded[:3], exact[3]], atol=2e-5, rtol=0)
    monkeypatch.setattr(torch.npu.conv, "allow_hf32", False)
    torch.testing.assert_close(results(*on_device), exact, atol=2e-5, rtol=0)


@pytest.mark.parametrize("product", [torch.mm, functional.linear, lambda a, b: torch.addmm(a[0], a, b, beta=0)])
def test_products_round_to_hf32_on_request(product, monkeypatch):
    a, b = torch.randn(2, 16, 16)
    torch.testing.assert_close(product(a.npu(), b.npu()).cpu(), product(a, b))
    monkeypatch.setattr(torch.npu.matmul, "allow_hf32", True)
    torch.testing.assert_close(product(a.npu(), b.npu()).cpu(), product(as_hf32(a), as_hf32(b)).float())


def test_hf32_ties_go_to_even_and_specials_stay(monkeypatch):
    monkeypatch.setattr(torch.npu.matmul, "allow_hf32", True)
    given = torch.tensor([1 + 2**-12, 1 + 3 * 2**-12, -torch.inf, torch.nan])
    found = given[:, None].npu() @ torch.ones(1, 1).npu()
    torch.testing.assert_close(
        found.cpu()[:, 0], torch.tensor([1, 1 + 2**-10, -torch.inf, torch.nan]), equal_nan=True, atol=0, rtol=0
    )


def test_gelu_is_the_tanh_form_unless_compatible(watch):
    def with_gradient(x, **form):
        x = x.clone().requires_grad_()
        output = functional.gelu(x, **form)
        return output.cpu(), torch.autograd.grad(output.sum(), x)[0].cpu()

    x = torch.linspace(-4, 4, 101)
    functional.gelu(x.half().npu())
    torch.npu.use_compatible_impl(True)
    try:
        torch.testing.assert_close(with_gradient(x.npu()), with_gradient(x))
    finally:
        torch.npu.use_compatible_impl(False)
    assert kinds(watch) == []
    torch.testing.assert_close(with_gradient(x.npu()), with_gradient(x, approximate="tanh"))
    assert kinds(watch) == ["approximate-gelu"]


PROGRAM = """
import torch, torch_npu
from torch.nn import functional, utils
x, weight = torch.randn(2, 3, 8), torch.randn(4, 3, 3)
for function in (
    lambda x: functional.gelu(x),
    lambda x: functional.conv1d(x, weight.to(x.device)),
    lambda x: utils.rnn.pack_padded_sequence(x, [2, 1, 1]).data,
):
    print(torch.equal(function(x.npu()).cpu(), function(x)))
"""


def test_the_cpus_arithmetic_on_request(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    run = foothill_run(tmp_path, "--arithmetic", "cpu", tmp_path / "program.py")
    assert run.stdout.split() == ["True"] * 3
    assert {each["kind"] for each in run.report["portability"]} == {
        "approximate-gelu",
        "hf32-convolution",
        "padded-packing",
    }
    wrong = execute([sys.executable, "-m", "foothill", "run", "program.py"], tmp_path, FOOTHILL_ARITHMETIC="gpu")
    assert wrong.returncode == 2 and "FOOTHILL_ARITHMETIC must be device or cpu" in wrong.stderr


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
@pytest.mark.parametrize("batch_first", [False, True])
def test_packing_keeps_the_padding_and_recurrent_layers_skip_it(kind, batch_first, watch):
    layer, x = kind(3, 4, bidirectional=True), torch.randn(5, 5, 3)

    def run(device):
        leaf = x.to(device).requires_grad_()
        packed = rnn.pack_padded_sequence(leaf, [2, 4, 1, 3, 2], batch_first, enforce_sorted=False)
        output, states = layer.to(device)(packed)
        padded, lengths = rnn.pad_packed_sequence(output, batch_first, padding_value=7)
        return len(packed.data), [padded, lengths, states[0], *torch.autograd.grad(padded.square().sum(), leaf)]

    (rows, found), (real_rows, expected) = run("npu"), run("cpu")
    assert (rows, real_rows) == (20, 12) and "padded-packing" in kinds(watch)
    torch.testing.assert_close(found, expected, check_device=False)


@pytest.mark.parametrize(
    ("loss", "shape", "targets"),
    [
        (functional.cross_entropy, (5, 4), (5,)),
        (functional.cross_entropy, (2, 4, 3, 3), (2, 3, 3)),
        (functional.nll_loss, (5, 4), (5,)),
        (functional.multilabel_margin_loss, (5, 4), (5, 4)),
    ],
)
def test_class_targets_may_be_int32(loss, shape, targets):
    def with_gradient(x, target):
        value = loss(x.requires_grad_(), target)
        return value, torch.autograd.grad(value, x)

    x, target = torch.randn(shape), torch.randint(4, targets)
    torch.testing.assert_close(with_gradient(x.npu(), target.int().npu()), with_gradient(x, target), check_device=False)


@pytest.mark.parametrize("product", [torch.mm, torch.matmul, lambda a, b: a[None] @ b[None]])
def test_products_promote_half_and_float(product):
    a, b = torch.randn(2, 8, 8)
    torch.testing.assert_close(product(a.npu(), b.half().npu()).cpu(), product(a, b.half().float()))
    torch.testing.assert_close(product(a.half().npu(), b.npu()).cpu(), product(a.half().float(), b).half())
    with pytest.raises(RuntimeError):
        product(a.npu(), b.bfloat16().npu())


def test_kernels_that_only_the_device_has():
    x = torch.randn(4, 4).half() + 4 * torch.eye(4).half()
    leaf, wide = x.npu().requires_grad_(), x.float().requires_grad_()
    found, expected = torch._softmax(leaf, 1, True), wide.softmax(1)
    torch.testing.assert_close(found.cpu(), expected)
    found[:, 0].sum().backward()
    expected[:, 0].sum().backward()
    torch.testing.assert_close(leaf.grad.cpu(), wide.grad.half())
    torch.testing.assert_close(x.npu().inverse().cpu(), x.float().inverse().half())
    out, mean, scale = torch.empty(0, device="npu"), torch.randn(4), torch.rand(4)
    torch.batch_norm_elemt(x.float().npu(), None, None, mean.npu(), scale.npu(), 1e-5, out=out)
    torch.testing.assert_close(out.cpu(), (x - mean) * scale)


def test_attention_groups_heads_unasked_and_wants_a_mask_like_the_query():
    query, (key, value) = torch.randn(1, 4, 5, 8), torch.randn(2, 1, 2, 5, 8)
    attend = functional.scaled_dot_product_attention
    torch.testing.assert_close(
        attend(query.npu(), key.npu(), value.npu()).cpu(), attend(query, key, value, enable_gqa=True)
    )
    with pytest.raises(RuntimeError, match="attn_mask is float32 and the query bfloat16"):
        attend(*[query.bfloat16().npu()] * 3, torch.zeros(5, 5).npu())


def test_who_ignores_channels_last_and_who_refuses_it():
    x, last = torch.randn(2, 3, 4, 4).npu(), {"memory_format": torch.channels_last}
    assert all(make(x, **last).is_contiguous() for make in (torch.clone, torch.empty_like, torch.zeros_like))
    for refused in (x.contiguous, x.to, x.cpu):
        with pytest.raises(RuntimeError, match="contiguous memory format"):
            refused(**last)


def test_only_a_plain_transfer_has_no_limit_on_dimensions():
    x = torch.randn([2] * 9)
    assert torch.equal(x.npu().cpu(), x)
    with pytest.raises(RuntimeError, match="at most 8 dimensions"):
        x.npu().half()


def test_coo_tensors():
    def work(device):
        indices = torch.tensor([[0, 2, 0, 1], [1, 0, 1, 1]], device=device)
        sparse = torch.sparse_coo_tensor(
            indices, torch.arange(8.0, device=device).view(4, 2), (3, 2, 2), check_invariants=False
        )
        dense, merged = sparse.to_dense(), sparse.coalesce()
        sums = sparse + sparse.neg().clone() + sparse, torch.empty_like(sparse).copy_(sparse), dense.to_sparse(2)
        moved = sparse.cpu().to(device).to_dense()
        return dense, moved, merged.indices(), merged.values(), dense + sparse, [each.to_dense() for each in sums]

    torch.testing.assert_close(work("npu"), work("cpu"), check_device=False)
    with pytest.raises(NotImplementedError, match="foothill does not emulate this"):
        torch.eye(2).npu().to_sparse().sin()


def test_empty_tensors_are_filled_only_on_request():
    torch.use_deterministic_algorithms(True)
    try:
        torch.utils.deterministic.fill_uninitialized_memory = True
        assert torch.empty(3, device="npu").isnan().all()
        assert torch.ones(2, device="npu").resize_(4).isnan().tolist() == [False, False, True, True]
    finally:
        torch.utils.deterministic.fill_uninitialized_memory = False
        torch.use_deterministic_algorithms(False)


def test_a_gradient_that_reaches_an_operator_without_one(watch):
    x, gamma = (torch.randn(shape).half().npu().requires_grad_() for shape in ((4, 16), 16))
    output = torch_npu.npu_gemma_rms_norm(x, gamma)[0]
    assert kinds(watch) == []
    (output.sum() + x.sum()).backward()
    assert kinds(watch) == ["no-gradient"] and gamma.grad is None and (x.grad == 1).all()
    with pytest.raises(RuntimeError, match="derivative for 'npu::npu_add_rms_norm' is not implemented"):
        torch_npu.npu_add_rms_norm(x, x, gamma)[0].sum().backward()
    assert kinds(watch) == ["no-derivative"]
    assert all(not no_gradient.has_gradient(getattr(torch_npu, name).default) for name in no_gradient.RAISING)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
@pytest.mark.parametrize(("k", "dim", "largest"), [(8, -1, True), (300, 1, False), (3, 0, True), (0, 1, True)])
def test_topk_is_sorted_with_the_lower_index_first_among_equals(dtype, k, dim, largest):
    x = torch.randint(-20, 20, (300, 5)).to(dtype).T
    if dtype.is_floating_point:
        x[1, 10::7] = torch.nan
    expected = [each.narrow(dim, 0, k) for each in x.sort(dim=dim, descending=largest, stable=True)]
    found = x.npu().topk(k, dim, largest, sorted=False)
    out = tuple(each.new_empty(each.shape[::-1]).T for each in found)
    torch.topk(x.npu(), k, dim, largest, out=out)
    torch.testing.assert_close([each.cpu() for each in (*found, *out)], expected * 2, equal_nan=True)


def test_integers_can_be_drawn_uniformly():
    assert torch.rand(4, 8, dtype=torch.int32, device="npu").tolist() == [[0] * 8] * 4
    drawn = torch.empty(1000, dtype=torch.int8, device="npu").uniform_(2, 6)
    assert drawn.unique().tolist() == [2, 3, 4, 5]
