"""`foothill run --no-values`. The mode belongs to a whole process, so each test is a program."""

import json

import pytest

from foothill._llm.estimate import estimate
from support import ROOT, marks, run_source, two_ranks, write

START = """
        import resource, pytest, torch, torch_npu
        from torch.nn import functional
        torch.set_default_device("npu")
        def host_gib():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
"""


def skipped_reads(run):
    return [read["source"].partition("# ")[2] for read in run.report["skipped_reads"]]


def test_control_flow_goes_on_and_findings_are_true(tmp_path):
    run = run_source(
        tmp_path,
        START
        + """
        weight = torch.randn(1 << 17, 1 << 17, dtype=torch.bfloat16)
        hidden = weight[:64] @ weight
        assert torch.npu.memory_allocated() > 32 << 30
        with pytest.raises(torch.OutOfMemoryError):
            weight.float()
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            hidden @ hidden

        # What owes nothing to a skipped value is exact, and is not reported.
        assert (torch.arange(6).view(2, 3).cumsum(1) > 2).sum().item() == 4
        assert torch.linspace(0, 1, 3).exp().argmax().item() == 2
        assert hidden[torch.arange(64) % 4 == 0].shape == (16, 1 << 17)

        assert hidden.sum().item() == 0 and hidden.isfinite().all()  # sum
        assert torch.ones(512, 512).long().all()  # ones
        torch._assert_async(hidden.sum() > 0)
        torch.linalg.inv(hidden[:4, :4].float())  # status
        scaler, parameter = torch.npu.amp.GradScaler(), torch.ones(4, requires_grad=True)
        scaler.scale((parameter * hidden[0, :4]).sum()).backward()
        scaler.step(torch.optim.SGD([parameter]))  # overflow
        scaler.update()
        assert scaler.get_scale() == 65536  # scale

        scores, experts = hidden[:, :32].softmax(1).topk(4)
        assert torch.bincount(experts.flatten()).tolist() == [8] * 32  # even
        assert torch.zeros(64, 32).scatter(1, experts, scores.float()).gt(0).sum(1).eq(4).all()  # distinct
        assert hidden[:, :32].argsort()[:, :4].flatten().bincount().tolist() == [8] * 32  # order
        assert weight[:, :32].topk(4).indices.int().histc(32, 0, 31).tolist() == [1 << 14] * 32  # many
        assert hidden.argmax(1).unique().numel() == 64 and hidden.float().multinomial(1).min() > 1000  # tokens

        # The mask and the softmax's sums are skipped, which must not pass for a mistake. The scale is one.
        query = weight[:8].view(1, 2, 4096, 128)
        mask = torch.ones(2048, 2048).triu(1).bool()
        torch_npu.npu_fusion_attention(query, query, query, 2, "BNSD", atten_mask=mask, sparse_mode=3, scale=0.1)
        torch_npu.npu_fusion_attention(query, query, query, 2, "BNSD")

        matrices, rows = weight[:32].view(32, 1024, 128), hidden[:, :1024]
        counts = (hidden[:, :32] > 0).sum(0)
        torch_npu.npu_grouped_matmul(
            [rows], [matrices], group_list=counts, split_item=2, group_type=0, group_list_type=1
        )

        with torch.npu.stream(torch.npu.Stream()):
            hidden.zero_()  # early
        assert host_gib() < 1.5
        """,
        "--no-values",
    )
    assert run.status == 3 and run.report["exit_status"] == 0, run.stderr
    assert skipped_reads(run) == [
        "sum",
        "ones",
        "status",
        "overflow",
        "scale",
        "even",
        "distinct",
        "order",
        "many",
        "tokens",
    ]
    assert f"program.py:{run.report['skipped_reads'][0]['line']}" in run.stderr
    assert {marks(race)[1] for race in run.report["races"]} == {"early"}
    assert [item["kind"] for item in run.report["portability"] if "npu::" in item["op"]] == ["attention-scale"]
    flops = {op["name"]: op["cube_flops"] for op in run.report["ops"]}
    assert flops["npu::npu_grouped_matmul"] == 2 * 64 * 1024 * 128


WORKLOAD = """
        with torch.device("npu"):
            torch.manual_seed(0)
            layers = torch.nn.Conv1d(8, 64, 3), torch.nn.GroupNorm(4, 64), torch.nn.Dropout(), torch.nn.Linear(510, 512)
            model = torch.nn.Sequential(*layers)
            experts = torch.randn(4, 512, 64, dtype=torch.float16, requires_grad=True)
            optimizer = torch.optim.AdamW([*model.parameters(), experts])
            for _ in range(2):
                with torch.autocast("npu", torch.float16):
                    x = model(torch.randn(4, 8, 512))[None]
                x = torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True, dropout_p=0.1)
                x = torch_npu.npu_rms_norm(x, torch.ones(512).half())[0].view(256, 512)
                y = torch._grouped_mm(x, experts, torch.tensor([64, 64, 200, 256], dtype=torch.int32))
                y.float().square().mean().backward()
                optimizer.step()

            tokens = x.detach()
            torch.heaviside(tokens, tokens)
            weights, chosen, _ = torch_npu.npu_moe_gating_top_k_softmax(tokens[:, :4], k=4)
            rows, order, counts, scales = torch_npu.npu_moe_init_routing_v2(
                tokens, chosen, expert_num=4, expert_tokens_num_flag=True, quant_mode=1
            )
            (rows,) = torch_npu.npu_grouped_matmul(
                [rows], [experts.detach().char()], scale=[torch.ones(4, 64)], per_token_scale=[scales],
                group_list=counts, split_item=2, group_type=0, output_dtype=torch.float16,
            )
            query = torch_npu.npu_moe_token_unpermute(rows, order, weights)[:2, None]
            cache = torch.zeros(64, 128, 1, 64, dtype=torch.float16)
            torch_npu.npu_scatter_pa_kv_cache(query, query, cache, cache, torch.tensor([5, 130]), cache_mode="Norm")
            graph, table, cache = torch.npu.NPUGraph(), torch.tensor([[0], [1]]).int(), cache.flatten(2)
            with torch.npu.graph(graph):
                torch_npu.npu_incre_flash_attention(
                    query, cache, cache, block_table=table, actual_seq_lengths=[6, 3], scale_value=0.1
                ).relu()
            graph.replay()
"""


def test_launches_are_those_of_a_run_with_values(tmp_path):
    runs = [run_source(tmp_path, START + WORKLOAD, *flags) for flags in ([], ["--no-values"])]
    assert [run.status for run in runs] == [0, 0], runs[1].stderr
    assert runs[0].report["portability"]  # which fails only a strict run
    for key in ("ops", "predicted_seconds", "peak_memory_bytes", "portability", "skipped_reads"):
        assert runs[0].report[key] == runs[1].report[key], key


def test_ranks_exchange_only_what_is_present(tmp_path):
    run = two_ranks(
        tmp_path,
        START
        + """
        gradients = torch.randn(1 << 31)
        dist.all_reduce(gradients)
        (dist.send, dist.recv)[rank](gradients, 1 - rank)
        (dist.send, dist.recv)[rank](lengths := torch.arange(3) + rank, 1 - rank)
        dist.all_reduce(lengths)
        assert lengths.tolist() == [0, 2, 4]
        dist.broadcast(loss := (gradients.sum(), torch.ones(()))[rank], 0)
        assert loss.item() == 0  # from the root
        assert host_gib() < 1.5
        """,
        "--no-values",
    )
    assert run.status == 0, run.stderr
    assert skipped_reads(run) == ["from the root"] and run.report["skipped_reads"][0]["count"] == 2


def test_transformers_models_fit_the_host_and_agree_with_their_configs(tmp_path):
    models = ROOT / "examples/models"
    latent = {**json.loads((models / "deepseek-v3/config.json").read_text()), "num_hidden_layers": 4}
    mixture = {"model_type": "mixtral", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 2}
    mixture |= {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 32000}
    mixture |= {"num_local_experts": 8, "num_experts_per_tok": 2}
    for name, config in (("latent", latent), ("mixture", mixture)):
        write(tmp_path / name / "config.json", json.dumps(config))
    run = run_source(
        tmp_path,
        f"""
        import json, resource, runpy, sys, torch, transformers
        from foothill._device import machine

        def matmul_flops():
            ops = json.loads(machine.record())["ops"]
            return sum(op["total"]["cube_flops"] for op in ops if op["family"] == "matmul")

        def count(model):
            before = matmul_flops()
            with torch.no_grad():
                model(torch.randint(1000, (2, 256), device="npu"), logits_to_keep=1)
            print(matmul_flops() - before)

        def build(name, experts):
            config = transformers.AutoConfig.from_pretrained(name)
            with torch.device("npu"):
                return transformers.AutoModelForCausalLM.from_config(
                    config, dtype=torch.float16, experts_implementation=experts
                ).eval()

        count(build("latent", "grouped_mm"))
        count(model := build("mixture", "eager"))
        for options in ({{}}, {{"do_sample": True, "top_p": 0.9}}, {{"num_beams": 2}}):
            assert model.generate(torch.tensor([[5, 6]]).npu(), max_new_tokens=4, **options).shape == (1, 6)
        del model

        sys.argv[1:] = [{str(models / "qwen3-32b")!r}]
        count(runpy.run_path({str(ROOT / "examples/full_size.py")!r})["forward"])
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 < 2e9
        """,
        "--no-values",
    )
    assert run.status == 0, run.stderr
    latent_flops, mixture_flops, example, dense_flops = run.stdout.splitlines()
    counted = {
        tmp_path / "latent": latent_flops,
        tmp_path / "mixture": mixture_flops,
        models / "qwen3-32b": dense_flops,
    }
    for model, flops in counted.items():
        prefill = estimate(str(model), batch=2, input_len=256)["prefill"]
        assert float(flops) == pytest.approx(prefill["matmul_flops"], rel=0.02), model
    assert example.startswith("32,762,123,264 parameters")
    assert {item["name"]: item["count"] for item in run.report["ranges"]} == {"prefill": 1, "decode": 16}
