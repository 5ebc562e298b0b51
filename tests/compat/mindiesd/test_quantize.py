import json

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from mindiesd import OnlineQuantConfig, QuantConfig, TimestepManager, TimestepPolicyConfig, quantize
from mindiesd.utils import ConfigError, ModelExecError, ModelInitError, ParametersInvalid
from mutation import survives
from reference import assert_accurate


def model():
    return nn.Sequential(nn.Sequential(nn.Linear(32, 6)), nn.Linear(6, 6))


def export(folder, scheme, **tensors):
    """For the first layer of model()."""
    description = {"model_quant_type": scheme, "1.weight": "FLOAT", **{f"0.0.{name}": scheme for name in tensors}}
    save_file({f"0.0.{n}": t for n, t in tensors.items()}, folder / f"quant_model_weight_{scheme.lower()}.safetensors")
    path = folder / "quant_model_description.json"
    path.write_text(json.dumps(description))
    return str(path)


def stored(bits=8, groups=1):
    torch.manual_seed(0)
    weight = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (6, 32), dtype=torch.int8)
    return {"weight": weight, "weight_scale": (torch.rand(6, groups) / 99).half(), "bias": torch.randn(6).half()}


def static(*steps):
    return {
        "input_scale": (torch.rand(*steps, 1) / 50 + 0.01).half(),
        "input_offset": torch.randint(-9, 9, (*steps, 1), dtype=torch.int8),
        "quant_bias": torch.randint(-999, 999, (*steps, 6), dtype=torch.int32),
        "deq_scale": torch.rand(*steps, 6) / 9999,
    }


def by_stored_scales(x, weight, input_scale, input_offset, quant_bias, deq_scale):
    integers = ((x.double() / input_scale).round() + input_offset).clamp(-128, 127)
    return (integers @ weight.double().T + quant_bias) * deq_scale


def by_token(x, largest, weight, weight_scale, bias):
    scale = x.float().abs().amax(-1, keepdim=True) / largest
    return (x / scale).round().double() * scale @ (weight.double() * weight_scale).T + bias


def run(path, x, **options):
    given = model().npu()
    assert quantize(given, path, dtype=torch.float16, **options) is given and type(given[1]) is nn.Linear
    return given[0](x.npu())


X = torch.randn(2, 3, 32, generator=torch.Generator().manual_seed(1)).half()


@pytest.mark.parametrize(("bits", "groups"), [(8, 1), (8, 2), (4, 1), (4, 4)])
def test_weights_alone(bits, groups, tmp_path):
    tensors = stored(bits, groups)
    matrix = tensors["weight"].double() * tensors["weight_scale"].repeat_interleave(32 // groups, 1)
    assert_accurate(run(export(tmp_path, f"W{bits}A16", **tensors), X), X.double() @ matrix.T + tensors["bias"])


@pytest.mark.parametrize("bits", [8, 4])
def test_activations_by_token(bits, tmp_path, watch):
    tensors = stored(bits)
    found = run(export(tmp_path, f"W{bits}A{bits}_DYNAMIC", **tensors), X)
    assert_accurate(found, by_token(X, 2 ** (bits - 1) - 1, **tensors | {"bias": tensors["bias"] * (bits == 8)}))
    assert [each.kind for each in watch.findings().shown] == ["dropped-parameter"] * (bits == 4)
    assert {"npu::npu_dynamic_quant", "npu::npu_quant_matmul"} <= watch.ops().keys()


@pytest.mark.parametrize("packed", [False, True])
def test_activations_by_stored_scales_after_smoothing(packed, tmp_path):
    tensors, smoothing = {"weight": stored()["weight"], **static()}, torch.rand(32).half()
    wanted = by_stored_scales(X * smoothing, **tensors)
    if packed:
        tensors["deq_scale"] = tensors["deq_scale"].view(torch.int32).long()
    assert_accurate(run(export(tmp_path, "W8A8", **tensors, **{"div.mul_scale": smoothing}), X), wanted)


def test_weights_alone_drop_the_smoothing_that_wraps_them(tmp_path, watch):
    tensors = stored()
    wanted = run(export(tmp_path, "W8A16", **tensors), X)
    wrapped = {f"linear.{name}": tensor for name, tensor in tensors.items()} | {"div.mul_scale": torch.rand(32)}
    assert torch.equal(run(export(tmp_path, "W8A16", **wrapped), X), wanted)
    assert [each.kind for each in watch.findings().shown] == ["dropped-parameter"]


def test_a_config_overrides_the_description(tmp_path):
    tensors = stored()
    path = export(tmp_path, "W8A16", **tensors)
    given = quantize(model().npu(), quant_config=QuantConfig(path, "w8a8_dynamic", dtype=torch.float16))
    assert_accurate(given[0](X.npu()), by_token(X, 127, **tensors))
    assert type(quantize(model(), path, quant_config=QuantConfig(exclude_layers=["0.0"]))[0][0]) is nn.Linear
    with pytest.raises(ModelInitError, match="use_nz must be of type bool"):
        QuantConfig(use_nz=1)


def test_a_model_is_quantised_from_its_own_weights():
    given = model().half()
    weight, bias = (each.detach() for each in given[0][0].parameters())
    scale = weight.float().abs().amax(1, keepdim=True) / 127
    quantize(given.npu(), online_config=OnlineQuantConfig(fallback_layers={"{1,2}*": "W16A16"}), dtype=torch.float16)
    assert_accurate(given[0](X.npu()), by_token(X, 127, (weight.cpu() / scale.cpu()).round(), scale.cpu(), bias.cpu()))
    assert type(given[1]) is nn.Linear


def test_mx_weights_have_an_exponent_for_each_32_inputs(tmp_path):
    """Values that fp4 holds, with the largest in each block, so that nothing is lost."""
    torch.manual_seed(0)
    weight, x = (torch.randint(-4, 5, shape).float().index_fill(1, torch.tensor(0), 6) for shape in ((6, 32), (3, 32)))
    exponents, bias = torch.randint(120, 127, (6, 1), dtype=torch.uint8), torch.randn(6)
    tensors = {"weight": weight.to(torch.float8_e4m3fn), "weight_scale": exponents, "bias": bias}
    wanted = x.double() @ (weight * 2 ** (exponents - 127.0)).double().T + bias
    for scheme in ("W8A8_MXFP8", "W4A4_MXFP4"):
        assert_accurate(quantize(model(), export(tmp_path, scheme, **tensors))[0](x), wanted)


def test_the_step_chooses_between_them(tmp_path):
    tensors, scales, policy = stored(), static(3), TimestepPolicyConfig()
    path = export(tmp_path, "W8A8_TIMESTEP", **tensors, **scales)
    policy.register(range(1, 4), "static")
    for step in range(3):
        TimestepManager.set_timestep_idx(step)
        own = {name: table[step] for name, table in scales.items()}
        wanted = by_stored_scales(X, tensors["weight"], **own) if step else by_token(X, 127, **tensors)
        assert_accurate(run(path, X, timestep_config=policy), wanted)
    TimestepManager.set_timestep_idx(3)
    with pytest.raises(ModelExecError, match="steps 0 to 2"):
        run(path, X, timestep_config=policy)


@pytest.mark.parametrize("scheme", ["W4A4_MXFP4_SVD", "MXFP4_DYNAMIC"])
def test_other_schemes_are_named(scheme, tmp_path):
    with pytest.raises(ParametersInvalid, match=f"does not support {scheme}, only .*W8A16"):
        quantize(model(), export(tmp_path, scheme, **stored()))


def test_bad_input_leaves_the_model_alone(tmp_path):
    given, tensors = model(), stored()
    for path in ("", None, str(tmp_path), str(tmp_path / "absent.json"), "a\0b"):
        with pytest.raises(ConfigError):
            quantize(given, path)
    for scheme, changed, message in [
        ("W8A8", {}, "lacks 0.0.deq_scale"),
        ("W8A16", {"weight": tensors["weight"].T.contiguous()}, r"int8 \[6, 32\]"),
        ("W4A16", {}, "-8 to 7"),
        ("W8A8_DYNAMIC", {"weight_scale": torch.ones(5)}, "1 or 6 values"),
    ]:
        with pytest.raises(ParametersInvalid, match=message):
            quantize(given, export(tmp_path, scheme, **{**tensors, **changed}))
    path = export(tmp_path, "W8A16", **tensors)
    for arguments, message in [
        ((None, path), "Module"),
        ((given, path, OnlineQuantConfig()), "mutually exclusive"),
        ((nn.ReLU(), path), "none of its layers"),
    ]:
        with pytest.raises(ParametersInvalid, match=message):
            quantize(*arguments)
    with open(path, "r+b") as file:
        file.truncate(33 << 20)
    with pytest.raises(ParametersInvalid, match="at most 32 MiB"):
        quantize(given, path)
    assert type(given[0][0]) is nn.Linear


@pytest.mark.parametrize("victim", ["quant_model_description.json", "quant_model_weight_w8a16.safetensors"])
def test_mutated_files_give_only_clear_errors(tmp_path, victim):
    path = export(tmp_path, "W8A16", **stored())
    survives(tmp_path / victim, lambda: quantize(model(), path), refusal=ParametersInvalid)
