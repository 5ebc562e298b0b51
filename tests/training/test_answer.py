"""The figures of a training job, against those worked out by hand."""

import json

import pytest

from support import ROOT, foothill_run, run_source

PRETRAIN = ROOT / "examples/pretrain.py"
SMALL = ["--layers=4", "--hidden=2048", "--ffn=8192", "--heads=16", "--vocab=4096", "--seq=2048"]
START = """
    import os, torch, torch_npu, torch.distributed as dist
    from torch import nn
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    rank = dist.get_rank()
"""


def test_eight_implied_ranks_are_eight_real_ones(tmp_path):
    recipe = [PRETRAIN, *SMALL, "--tp=2", "--pp=2", "--global-batch=8", "--sharded-optimizer", "--tp-overlap", "--tied"]
    forks = f"""
        import os, runpy, sys, torch, torch_npu, torch.utils.checkpoint, torch._dynamo
        rank = next((rank for rank in range(1, 8) if os.fork() == 0), 0)
        os.environ["LOCAL_RANK"], start = str(rank), torch.distributed.init_process_group
        meeting = dict(init_method="file://{tmp_path}/store", rank=rank, world_size=8)
        torch.distributed.init_process_group = lambda name: start(name, **meeting)
        sys.argv = {list(map(str, recipe))}
        runpy.run_path(sys.argv[0])
        assert rank or not any(os.wait()[1] for _ in range(7))
    """
    real = run_source(tmp_path, forks, "--no-values").report["training"]
    run = foothill_run(tmp_path, "--ranks", "8", "--live", "0,4", *recipe)
    implied = run.report["training"]
    assert (run.status, len(real["live"]), implied["tokens_per_step"]) == (0, 8, 8 * 2048)
    for key in ("step_seconds", "tokens_per_second_per_device", "mfu", "memory_bytes", "headroom_bytes"):
        assert implied[key] == pytest.approx(real[key], rel=1e-3), key
    weights = 4 * (4 * 2048**2 + 3 * 2048 * 8192) + 4096 * 2048
    for_a_token = 6 * weights + 6 * 4 * 2048 * 2048
    assert implied["mfu"] == pytest.approx(
        for_a_token * implied["tokens_per_second_per_device"] / implied["peak_flops"], rel=1e-3
    )


def test_the_example_learns(tmp_path):
    sizes = ["--layers=2", "--hidden=64", "--ffn=128", "--heads=4", "--vocab=256", "--seq=32", "--global-batch=2"]
    launcher = [
        "torchrun",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    run = foothill_run(tmp_path, "--strict", *launcher, PRETRAIN, *sizes, "--tp=2", "--steps=12")
    losses = [float(line.split()[-1]) for line in run.stdout.splitlines()]
    assert run.status == 0, run.stderr
    assert losses[0] == pytest.approx(5.55, abs=0.1)  # the logarithm of the vocabulary
    assert losses[-1] < losses[0] - 1


PIPELINE = f"""{START}
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B
    group = dist.new_subgroups_by_enumeration([list(range(first, 8, 2)) for first in range(2)])[0]
    with torch.device("npu"):
        part = nn.Sequential(nn.Linear(64, 1 << 17, bias=False), nn.Linear(1 << 17, 64, bias=False)).bfloat16()
        x = torch.empty(6 * 16384, 64, dtype=torch.bfloat16, requires_grad=True)
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    for _ in range(2):
        start.record(); part(x[:16384].detach().requires_grad_()).sum().backward(); end.record(); end.synchronize()
    if rank == 0:
        print(start.elapsed_time(end) / 1e3)
    schedule = Schedule1F1B(PipelineStage(part, rank // 2, 4, x.device, group=group), 6, lambda y, _: y.sum())
    optimizer = torch.optim.SGD(part.parameters())
    for _ in range(3):
        schedule.step(*[x] * (rank == 0), target=x if rank == 6 else None, return_outputs=False)
        optimizer.step()
        dist.barrier()
"""


def test_a_1f1b_pipeline_has_its_bubble(tmp_path):
    run = run_source(tmp_path, PIPELINE, "--ranks", "8", "--stages", "4", "--tokens-per-step", "1000")
    one, job = float(run.stdout), run.report["training"]
    assert job["step_seconds"] == pytest.approx((6 + 4 - 1) * one, rel=0.03)
    assert job["bubble_seconds"] == pytest.approx((4 - 1) * one, rel=0.06)
    assert job["tokens_per_second_per_device"] == pytest.approx(1000 / 8 / job["step_seconds"])


def test_a_pipeline_without_its_stages_has_no_throughput(tmp_path):
    run = foothill_run(tmp_path, "--ranks", "4", PRETRAIN, *SMALL, "--pp=2", "--global-batch=8")
    assert run.report["training"]["tokens_per_second_per_device"] is run.report["training"]["mfu"] is None
    assert "a pipeline stage did not run" in run.stderr


def test_tokens_count_once_and_memory_has_its_kind(tmp_path):
    program = f"""{START}
    from torch.utils.checkpoint import checkpoint
    with torch.device("npu"):
        words, places, head = nn.Embedding(64, 1024), nn.Embedding(512, 1024), nn.Linear(1024, 1 << 14, bias=False)
        table, tokens = torch.zeros(1 << 20), torch.zeros(4, 512, dtype=torch.long)
    optimizers = [torch.optim.Adam(part.parameters(), fused=True) for part in (words, places, head)]
    for _ in range(3):
        with torch.no_grad():
            head(words(tokens))
        for _ in range(2):
            x = checkpoint(lambda: (words(tokens) + places(tokens[0])).square(), use_reentrant=False)
            head(x).square().sum().backward()
        dist.all_reduce(head.weight.grad)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    """
    run = run_source(tmp_path, program, "--ranks", "16", "--html", "page.html")
    job, weights = run.report["training"], 4 * 1024 * (64 + 512 + (1 << 14))
    assert (run.report["steps"]["count"], job["tokens_per_step"]) == (3, 16 * 2 * 4 * 512)
    assert job["mfu"] * job["peak_flops"] == pytest.approx(6 * 1024 * (1 << 14) * job["tokens_per_second_per_device"])
    kinds = job["memory_bytes"]
    assert sum(kinds.values()) == run.report["peak_memory_bytes"]
    expected = {"weights": weights, "gradients": weights, "optimizer": 2 * weights, "buffers": 4 << 20}
    assert {kind: kinds[kind] for kind in expected} == pytest.approx(expected, rel=0.02)
    reducing = next(op for op in run.report["ops"] if op["name"] == "hccl::all_reduce")
    assert job["exposed_communication_seconds"] == pytest.approx(reducing["predicted_seconds"] / 3, rel=0.3)
    assert (64 << 30) - job["headroom_bytes"] - job["reserved_bytes"] == pytest.approx(3.43 * (1 << 30), rel=0.01)
    assert "Predicted tokens/s per device" in (tmp_path / "page.html").read_text()


def test_communication_beside_kernels_is_not_exposed(tmp_path):
    program = f"""{START}
    weight, other = nn.Parameter(torch.empty(8192, 8192, device="npu")), torch.empty(1 << 24, device="npu")
    optimizer = torch.optim.SGD([weight])
    for _ in range(2):
        loss = (weight @ weight).sum()
        work = dist.all_reduce(other, async_op=True)
        loss.backward()
        work.wait()
        optimizer.step()
    """
    run = run_source(tmp_path, program, "--ranks", "8")
    assert run.report["training"]["exposed_communication_seconds"] == 0
    assert "give --tokens-per-step" in run.stderr


def test_a_job_that_does_not_fit_is_told_what_would(tmp_path):
    recipe = [PRETRAIN, "--layers=8", "--global-batch=64", "--sharded-optimizer"]
    run = foothill_run(tmp_path, "--ranks", "8", *recipe, "--micro-batch=8")
    job = run.report["training"]
    assert (run.status, job["fits"], [error["kind"] for error in run.report["errors"]]) == (3, False, ["out-of-memory"])
    assert "at the peak" in run.stderr
    assert any("micro-batch or the sequence 2 times smaller" in remedy for remedy in job["remedies"])
    assert foothill_run(tmp_path, "--ranks", "8", *recipe, "--micro-batch=4").report["training"]["headroom_bytes"] > 0


def test_no_weights_are_read_or_written(tmp_path):
    config = json.loads((ROOT / "examples/models/qwen3-32b/config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 8, "tie_word_embeddings": True}))
    program = f"""{START}
    import resource, transformers
    model = transformers.AutoModelForCausalLM.from_pretrained(".")
    assert model.lm_head.weight is model.model.embed_tokens.weight and model.dtype == torch.bfloat16
    model.float().bfloat16().npu().save_pretrained("out")
    torch.save(model.state_dict(), "out/weights.pt")
    torch.save({{"step": 3}}, "out/step.pt")
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)
    """
    run = run_source(tmp_path, program, "--ranks", "8")
    assert run.status == 0, run.stderr
    assert run.report["training"]["fits"] is None and "Traceback" not in run.stderr
    assert int(run.stdout) < 2 << 30 < 8 << 30 < run.report["peak_memory_bytes"]
    assert sorted(path.name for path in (tmp_path / "out").iterdir() if path.suffix != ".json") == ["step.pt"]
    assert "the model was built from its config" in run.stderr and "no checkpoint was written at" in run.stderr


def test_time_goes_to_the_lines_inside_one_call(tmp_path):
    program = """
        import torch
        layer, x = torch.nn.TransformerEncoderLayer(64, 4).npu(), torch.ones(8, 2, 64).npu()
        for _ in range(9):
            layer(x)
        layer.linear1(x)
    """
    lines = run_source(tmp_path, program).report["lines"]
    assert lines[0]["file"].endswith("nn/modules/transformer.py")
    assert lines[0]["called_from"]["source"] == "layer(x)"
    assert "layer.linear1(x)" in [line["source"] for line in lines]
