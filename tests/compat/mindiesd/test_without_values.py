"""At sizes that no CPU could compute, the predicted times still follow the settings."""

import json

from support import run_source

SOURCE = """
    import json, torch, mindiesd
    from mindiesd.offload import enable_offload

    def milliseconds(function, *args, **kwargs):
        start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
        start.record()
        function(*args, **kwargs)
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    qkv = [torch.randn(1, 75600, 8, 128, dtype=torch.bfloat16, device="npu")] * 3
    options = {"head_num": 8, "input_layout": "BSND", "latent_shape_q": (21, 45, 80), "sparsity": 0.8}
    times = {
        kind: milliseconds(mindiesd.sparse_attention, *qkv, sparse_type=kind, **options)
        for kind in ("rf_v2", "rf_v3", "ada_bsa")
    }
    times["dense"] = milliseconds(mindiesd.attention_forward, *qkv, opt_mode="static")
    times["laser"] = milliseconds(mindiesd.attention_forward, *qkv)

    blocks = torch.nn.ModuleList(torch.nn.Linear(32768, 32768, device="npu") for _ in range(12))
    enable_offload(blocks, blocks, 1)
    times["offload"] = milliseconds(torch.no_grad()(torch.nn.Sequential(*blocks)), qkv[0].flatten()[:32768].float())
    print(json.dumps(times))
"""


def test_sparsity_and_offloading_are_priced(tmp_path):
    run = run_source(tmp_path, SOURCE, "--no-values")
    assert (run.status, run.report["portability"], run.report["races"]) == (0, [], []), run.stderr
    times = json.loads(run.stdout)
    shares = {kind: times[kind] / times["dense"] for kind in ("rf_v2", "rf_v3", "ada_bsa")}
    assert all(0.2 < share < 0.4 for share in shares.values()), shares
    assert 0.6 < times["laser"] / times["dense"] < 0.7
    assert 1 <= times["offload"] / 1e3 / (11 * 4 * 2**30 / 25e9) < 1.1  # eleven blocks of 4 GiB, at 25 GB/s
