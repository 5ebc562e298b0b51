"""Two real ranks on loopback."""

from support import marks, run_source, torchrun, two_ranks


def test_collectives_give_the_right_values_and_no_findings(tmp_path):
    run = two_ranks(
        tmp_path,
        """
        def mine(dtype=torch.float32):
            return (torch.arange(4, device="npu") + 10 * rank).to(dtype)
        def blank(*shape):
            return torch.zeros(shape, device="npu")
        both = [[0, 1, 2, 3], [10, 11, 12, 13]]

        for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.int16, torch.int64):
            dist.all_reduce(x := mine(dtype))
            assert x.tolist() == [10, 12, 14, 16]
        dist.all_reduce(x := mine(), dist.ReduceOp.AVG)
        assert x.tolist() == [5, 6, 7, 8]
        dist.reduce(x := mine(), 1, dist.ReduceOp.MIN)
        assert x.tolist() == both[0]
        dist.broadcast(x := mine(), 1)
        assert x.tolist() == both[1]
        dist.all_gather(parts := [blank(4), blank(4)], mine())
        assert [part.tolist() for part in parts] == both
        dist.all_gather_into_tensor(x := blank(2, 4), mine())
        assert x.tolist() == both
        dist.reduce_scatter_tensor(x := blank(2), mine())
        assert x.tolist() == [[10, 12], [14, 16]][rank]
        dist.reduce_scatter(x := blank(2), list(mine().chunk(2)))
        assert x.tolist() == [[10, 12], [14, 16]][rank]
        dist.all_to_all_single(x := blank([2, 6][rank]), mine(), [[1, 1], [3, 3]][rank], [1, 3])
        assert x.tolist() == [[0, 10], [1, 2, 3, 11, 12, 13]][rank]
        dist.all_to_all(parts := [blank(2), blank(2)], list(mine().chunk(2)))
        assert torch.cat(parts).tolist() == [[0, 1, 10, 11], [2, 3, 12, 13]][rank]
        dist.gather(mine(), parts := [blank(4), blank(4)] if rank == 0 else None)
        assert rank == 1 or [part.tolist() for part in parts] == both
        dist.scatter(x := blank(2), list(mine().chunk(2)) if rank == 1 else None, src=1)
        assert x.tolist() == [[10, 11], [12, 13]][rank]
        dist.all_gather_object(names := [None, None], f"rank {rank}")
        assert names == ["rank 0", "rank 1"]

        x = blank(4)
        calls = [lambda: dist.isend(mine(), 1 - rank), lambda: dist.irecv(x, 1 - rank)]
        for work in [call() for call in (calls[::-1] if rank else calls)]:
            work.wait()
        assert x.tolist() == both[1 - rank]
        batch = [dist.P2POp(dist.isend, x + 1, 1 - rank), dist.P2POp(dist.irecv, x, 1 - rank)]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        assert x.tolist() == [value + 1 for value in both[rank]]

        options = torch_npu._C._distributed_c10d.ProcessGroupHCCL.Options()
        options.hccl_config = {"hccl_buffer_size": 200}
        group = dist.new_group([0, 1], pg_options=options)
        gathered = [blank(2, 4) for _ in range(3)]
        works = [dist.all_gather_into_tensor(x, mine(), group=group, async_op=True) for x in gathered]
        works[-1].wait()
        assert [x.tolist() for x in gathered] == [both] * 3

        x, graph = mine(), torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            dist.all_reduce(x)
        graph.replay()
        assert x.tolist() == [10, 12, 14, 16]
        dist.barrier()
        """,
    )
    assert run.status == 0, run.stderr
    assert run.report["races"] == run.report["warnings"] == []
    assert next(op for op in run.report["ops"] if op["name"] == "hccl::all_reduce")["launches"] == 2 * 7


def test_findings_of_all_ranks_merge(tmp_path):
    run = torchrun(
        tmp_path,
        """
        import pytest, torch, torch_npu
        import torch.distributed as dist
        dist.init_process_group("hccl")
        torch.npu.set_device(dist.get_rank())
        for fixed in (False, True):
            bucket = torch.ones(8, device="npu")
            work = dist.all_reduce(bucket, async_op=True)  # reduce
            if fixed:
                work.wait()
            bucket.zero_()  # refill
            torch.npu.synchronize()

            dist.all_reduce(bucket)  # awaited
            side = torch.npu.Stream()
            if fixed:
                side.wait_stream(torch.npu.current_stream())
            with torch.npu.stream(side):
                bucket.sum()  # elsewhere
            torch.npu.synchronize()
        with pytest.raises(RuntimeError, match="BAND"):
            dist.all_reduce(bucket.int(), dist.ReduceOp.BAND)
        with pytest.raises(RuntimeError, match="reduces only"):
            dist.all_reduce(torch.ones(1, dtype=torch.float64).npu())
        """,
    )
    assert run.status == 3, run.stderr
    assert [process["rank"] for process in run.report["processes"]] == [0, 1]
    races = [(marks(race), race["ranks"], race["count"]) for race in run.report["races"]]
    assert races == [(("reduce", "refill"), [0, 1], 2), (("awaited", "elsewhere"), [0, 1], 2)]
    assert "wait()" in run.report["races"][0]["fix"]
    assert [item["kind"] for item in run.report["portability"]] == ["hccl-bitwise", "hccl-dtype"]


def test_data_parallel_training_matches_one_process(tmp_path):
    run = two_ranks(
        tmp_path,
        """
        import copy
        from torch import nn
        from torch.nn.parallel import DistributedDataParallel as DDP
        from torch.distributed.fsdp import FullyShardedDataParallel as FSDP, fully_shard
        from torch.distributed.fsdp.wrap import ModuleWrapPolicy

        torch.manual_seed(0)
        plain = nn.Sequential(nn.Linear(8, 16), nn.GELU("tanh"), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 2))
        normed = nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2))
        batches, probe = torch.randn(4, 8, 8), torch.randn(3, 8)

        def train(model, device):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
            for batch in batches:
                optimizer.zero_grad()
                model((batch if device == "cpu" else batch.chunk(2)[rank]).to(device)).square().mean().backward()
                if isinstance(model, FSDP):
                    model.clip_grad_norm_(0.5)
                else:
                    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                optimizer.step()
            with torch.no_grad():
                return model.eval()(probe.to(device)).cpu()

        def shard(model):
            for layer in (model[0], model[2], model):
                fully_shard(layer)
            return model

        for model, wrap in [
            (plain, lambda model: DDP(model.npu(), device_ids=[rank])),
            (normed, lambda model: DDP(nn.SyncBatchNorm.convert_sync_batchnorm(model.npu()))),
            (plain, lambda model: FSDP(model, device_id=rank, auto_wrap_policy=ModuleWrapPolicy([nn.Linear]))),
            (plain, shard),
        ]:
            torch.testing.assert_close(train(wrap(copy.deepcopy(model)), "npu"), train(copy.deepcopy(model), "cpu"))
        """,
    )
    assert run.status == 0, run.stderr
    assert run.report["races"] == run.report["warnings"] == run.report["portability"] == [], run.stderr
    assert run.report["steps"]["count"] >= 16


def test_a_group_is_priced_on_the_links_between_its_members(tmp_path):
    source = """
        import os, torch, torch_npu, torch.distributed as dist
        rank = next((rank for rank in (1, 2) if os.fork() == 0), 0)
        dist.init_process_group("hccl", "file://" + os.path.abspath("store"), rank=rank, world_size=3)
        torch.npu.set_device(rank)
        x, near, far = torch.ones(1 << 22, device="npu"), dist.new_group([0, 1]), dist.new_group([0, 2])
        if rank != 2:
            dist.all_reduce(x, group=near)  # near
            dist.recv(x, 0) if rank else dist.send(x, 1)  # near pair
        if rank != 1:
            dist.all_reduce(x, group=far)  # far
            dist.recv(x, 0) if rank else dist.send(x, 2)  # far pair
        dist.barrier()
        assert rank or os.wait()[1] == os.wait()[1] == 0
    """
    (tmp_path / "pairs.toml").write_text("format = 1\nserver_devices = 2\n")
    for flags, variables in ((["--device", "pairs.toml"], {}), ([], {"LOCAL_WORLD_SIZE": "2"})):
        (tmp_path / "store").unlink(missing_ok=True)
        run = run_source(tmp_path, source, *flags, **variables)
        assert run.status == 0, run.stderr
        times = {each["source"].partition("# ")[2]: each["predicted_seconds"] for each in run.report["lines"]}
        assert times["far"] > 1.1 * times["near"] and times["far pair"] > 1.1 * times["near pair"]
