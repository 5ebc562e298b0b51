"""What is one launch, where tensors may live, and the operators that need more than the CPU's kernel."""

import copy
import threading

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode


def npu(*shape, **options):
    return torch.randn(*shape, **options).npu().detach().requires_grad_(options.get("requires_grad", False))


def gradients(function, inputs, device):
    leaves = [x.detach().to(device).requires_grad_(x.is_floating_point()) for x in inputs]
    torch.manual_seed(1)
    output = function(*leaves)
    output.backward(torch.linspace(-1, 1, output.numel()).view(output.shape).to(output))
    return [output.detach().cpu(), *(x.grad.cpu() for x in leaves if x.requires_grad)]


def test_fused_operators_are_one_launch(watch):
    image, weight, mask = npu(1, 2, 8, 8), npu(4, 2, 3, 3), torch.ones(8, 8, dtype=torch.bool).npu()
    for call in (
        lambda: functional.conv2d(image, weight, weight[:, 0, 0, 0]),
        lambda: functional.scaled_dot_product_attention(image, image, image, is_causal=True),
        lambda: functional.scaled_dot_product_attention(image, image, image, mask, dropout_p=0.5),
        lambda: functional.rms_norm(image, [8]),
        lambda: torch._foreach_mul_([image, weight], 2),
    ):
        watch.restart()
        call()
        assert list(watch.ops().values()) == [1]


def test_views_and_empty_are_no_launch_and_other_threads_count(watch):
    x = npu(4, 6)
    watch.restart()
    x.T[1:].unfold(0, 2, 1), x.view(-1).expand(2, -1), x.new_empty(3), x.chunk(2)
    thread = threading.Thread(target=x.neg)
    thread.start()
    thread.join()
    assert watch.ops() == {"aten::neg": 1}


@pytest.mark.parametrize(
    "layer",
    [
        nn.Linear(12, 5),
        nn.Conv2d(4, 6, 3, stride=2, groups=1),
        nn.ConvTranspose2d(4, 6, 3, stride=2),
        lambda x: x @ x.mT,
    ],
)
def test_cube_flops_match_pytorchs_counter(layer, watch):
    x = torch.randn(2, 4, 12, 12, requires_grad=True)
    with FlopCounterMode(display=False) as counter:
        layer(x).sum().backward()
    moved = copy.deepcopy(layer).npu() if isinstance(layer, nn.Module) else layer
    moved(x.npu()).sum().backward()
    assert sum(watch.ops("cube_flops").values()) == counter.get_total_flops()


def test_causal_attention_is_priced_by_the_pairs_it_keeps(watch):
    x = npu(2, 3, 64, 16, requires_grad=True)
    functional.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
    pairs = 2 * 3 * int(torch.ones(64, 64).tril().sum())
    assert sorted(watch.ops("cube_flops").values()) == [4 * 16 * pairs, 10 * 16 * pairs]


def test_devices_do_not_mix():
    x = npu(3)
    for call in (lambda: x + torch.ones(3), lambda: torch.cat([torch.ones(3), x]), lambda: x * x.to("npu:1")):
        with pytest.raises(RuntimeError, match="same device"):
            call()
    with pytest.raises(RuntimeError, match="device"):
        torch.ones(3)[torch.tensor([0]).npu()]
    assert_close((x * torch.tensor(2.0))[torch.tensor([1])].cpu(), x.cpu()[1:2] * 2)


def test_out_arguments_grow_and_overlap_is_refused():
    x, out = npu(100, 100), torch.empty(0, device="npu")
    assert torch.add(x, 1, out=out) is out
    assert_close(out.cpu(), x.cpu() + 1)
    with pytest.raises(RuntimeError, match="single memory location"):
        x.view(-1)[1:].add_(x.view(-1)[:-1])


def test_foreach_bumps_versions():
    x = npu(3)
    before = x._version
    torch._foreach_add_([x], 1)
    assert x._version > before


def test_conjugates_and_forward_mode():
    z = torch.randn(3, 3, dtype=torch.complex64)
    assert_close((z.npu().conj() * z.npu().mH).cpu(), z.conj() * z.mH)
    assert_close(z.npu().conj().imag.cpu(), -z.imag)
    x = torch.randn(3)
    _, tangent = torch.func.jvp(lambda v: v * x.npu(), (x.npu(),), (torch.ones(3).npu(),))
    assert_close(tangent.cpu(), x)


def test_freed_storage_raises_instead_of_crashing():
    x = npu(8)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="freed"):
        x + 1


def test_custom_cpu_operator_falls_back_and_a_missing_one_is_named(watch):
    twice = torch.library.custom_op("test::twice", mutates_args=(), device_types="cpu", schema="(Tensor x) -> Tensor")(
        lambda x: x * 2
    )
    assert twice(torch.ones(2).npu()).tolist() == [2, 2]
    assert [item["kind"] for item in watch.findings().portability] == ["cpu-fallback"]
    with pytest.raises(NotImplementedError, match="_masked_scale"):
        torch._masked_scale(npu(2), npu(2), 1.0)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers(kind):
    layer, x = kind(3, 4, num_layers=2, bidirectional=True), torch.randn(5, 2, 3)
    moved = copy.deepcopy(layer).npu()
    assert_close(gradients(lambda x: moved(x)[0], [x], "npu"), gradients(lambda x: layer(x)[0], [x], "cpu"))
    assert_close([p.grad.cpu() for p in moved.parameters()], [p.grad for p in layer.parameters()])


def test_padded_transformer_encoder_in_evaluation():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    x, padding = torch.randn(2, 5, 8), torch.tensor([[False] * 5, [False] * 3 + [True] * 2])
    with torch.no_grad():
        actual = copy.deepcopy(encoder).npu()(x.npu(), src_key_padding_mask=padding.npu()).cpu()
    assert_close(actual[~padding], encoder(x, src_key_padding_mask=padding)[~padding])


def test_operators_that_only_accelerators_have():
    assert torch.histc(torch.tensor([0, 2, 2]).npu(), bins=3, min=0, max=2).tolist() == [1, 0, 2]
    x = torch.randn(4, 4).half()
    assert_close(torch.mm(x.npu(), x.npu(), out_dtype=torch.float32).cpu(), x.float() @ x.float())
    assert_close(torch.cdist(x.npu(), x.npu(), p=1).cpu(), torch.cdist(x.float(), x.float(), p=1).half())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("rows", [1, 3, 40])
def test_half_precision_matmul_rounds_once(dtype, rows):
    x, weight, bias = (torch.randn(shape).to(dtype) for shape in ((rows, 67), (67, 45), (45,)))
    expected = torch.addmm(bias.double(), x.double(), weight.double(), beta=2, alpha=0.5).to(dtype)
    for laid_out in (weight.npu(), weight.T.contiguous().npu().T):
        assert_close(torch.addmm(bias.npu(), x.npu(), laid_out, beta=2, alpha=0.5).cpu(), expected)


def test_autocast_follows_cudas_lists():
    x = npu(4, 4)
    with torch.autocast("npu"):
        low = x @ x
        assert (low.dtype, low.softmax(0).dtype, low.sum().dtype, low.exp().dtype) == (
            torch.float16,
            *[torch.float32] * 3,
        )
        assert (torch.addcmul(low, low, x).dtype, low.relu().dtype) == (torch.float32, torch.float16)
    with torch.npu.amp.autocast(dtype=torch.bfloat16):
        assert functional.linear(x, x).dtype == torch.bfloat16


@pytest.mark.parametrize("dynamic", [True, False])
def test_only_a_dynamic_scaler_skips_an_overflow(dynamic):
    weight = torch.ones(2, device="npu", requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], lr=1), torch.npu.amp.GradScaler(8.0, dynamic=dynamic)
    for factor in (float("inf"), 0.25):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (weight.tolist(), scaler.get_scale()) == (([0.75, 0.75], 4) if dynamic else ([-float("inf")] * 2, 8))


@pytest.mark.parametrize("options", [{"foreach": True}, {"fused": True}])
def test_adamw_matches_the_cpu(options):
    def train(device):
        weight = torch.linspace(-1, 1, 9, device=device).requires_grad_()
        optimizer = torch.optim.AdamW([weight], lr=0.1, **options)
        for _ in range(3):
            weight.square().sum().backward()
            optimizer.step()
        return weight.detach().cpu()

    assert_close(train("npu"), train("cpu"))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_log_softmax_of_long_rows_rounds_once(dtype):
    x = torch.randn(4, 32000).to(dtype)
    assert torch.equal(x.npu().log_softmax(1).cpu(), x.float().log_softmax(1).to(dtype))
