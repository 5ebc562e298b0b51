"""What only the 950 runs, against the same in bf16. The bounds are those of the formats."""

import json

from support import python

SOURCE = """
    import copy, json, torch, torch_npu, mindiesd
    from mindiesd import OnlineQuantConfig, TimestepManager, TimestepPolicyConfig, quantize
    torch.manual_seed(0)
    errors = {}

    def compare(name, found, wanted):
        errors[name] = ((found.float() - wanted.float()).norm() / wanted.float().norm()).item()

    def random(*shape):
        return torch.randn(shape).bfloat16().npu()

    model, x = torch.nn.Sequential(torch.nn.Linear(1024, 32)).bfloat16().npu(), random(8, 1024)
    for scheme in ("W8A8_MXFP8", "W4A4_MXFP4", "W4A4_MXFP4_DUALSCALE"):
        compare(scheme, quantize(copy.deepcopy(model), online_config=OnlineQuantConfig(scheme))(x), model(x))
    policy = TimestepPolicyConfig()
    policy.register(1, "W4A8")
    TimestepManager.set_timestep_idx(1)
    by_step = OnlineQuantConfig("W4A4_MXFP4", timestep_config=policy)
    compare("W4A8", quantize(copy.deepcopy(model), online_config=by_step)(x), model(x))

    qkv, model.head_dim = random(3, 1, 320, 2, 64), 64
    dense = mindiesd.attention_forward(*qkv)
    quantize(model, online_config=OnlineQuantConfig(fa_layers="Sequential", fa_quant_type="FP8_DYNAMIC"))
    compare("FP8_DYNAMIC", model.fa_quant(*qkv, layout="BSND"), dense)
    rotations = {f"a.{name}": getattr(model.fa_quant, name) for name in ("q_rot", "k_rot")}
    by_32 = mindiesd.quantization.layer.MXFP8RotateQuantFA("a", rotations)
    compare("MXFP8_DYNAMIC", by_32(*qkv, layout="BSND"), dense)
    options = {"head_num": 2, "input_layout": "BSND", "sparse_type": "rf_v2", "latent_shape_q": (5, 8, 8)}
    for precision in ("fp8", "mix"):
        compare(precision, mindiesd.sparse_attention(*qkv, precision=precision, **options), dense)

    routed, weights = (random(6, 64), random(6, 4), 4, 2), (random(4, 64, 128) / 8, random(4, 64, 64) / 8)
    pairs = [torch_npu.npu_dynamic_mx_quant(each, axis=-2, dst_type=torch.float8_e4m3fn) for each in weights]
    (first, a), (second, b) = pairs
    found = mindiesd.fused_moe(*routed, first, second, None, None, mindiesd.QuantConfig(quant_algo="W8A8_MXFP8"), a, b)
    compare("experts", found, mindiesd.fused_moe(*routed, *weights))
    print(json.dumps(errors))
"""


def test_small_floats_lose_what_their_bits_do():
    errors = json.loads(python(SOURCE, FOOTHILL_DEVICE="950"))
    assert errors["W4A8"] < errors["W4A4_MXFP4"]
    for name, error in errors.items():
        assert 0.08 < error < 0.25 if name.startswith("W4") else 0.01 < error < 0.12, errors
