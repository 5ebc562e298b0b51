"""What a live rank sees of the ranks that do not run."""

import sys

import pytest

from support import FOOTHILL, execute, run_source, write

START = """
    import os, torch, torch_npu, torch.distributed as dist
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    rank, size = dist.get_rank(), dist.get_world_size()
"""


@pytest.mark.parametrize(("live", "stand_ins"), [("0", [0] * 6), ("4,1", [1, 1, 1, 1, 4, 4])])
def test_an_implied_rank_holds_what_its_live_one_does(tmp_path, live, stand_ins):
    program = f"""{START}
    held = [each + 2 for each in {stand_ins}]
    for device, group in (("npu", None), ("cpu", dist.new_group(backend="gloo"))):
        own = lambda: torch.tensor([rank + 2.0], device=device)
        for op, expected in (("SUM", sum(held)), ("MAX", max(held)), ("PRODUCT", torch.tensor(held).prod().item())):
            dist.all_reduce(x := own(), getattr(dist.ReduceOp, op), group)
            assert x.item() == expected, (device, op)
        dist.all_gather_into_tensor(x := torch.empty(6, device=device), own(), group)
        assert x.tolist() == held
        dist.reduce_scatter_tensor(x := own(), torch.arange(6.0, device=device) * (rank + 2), group=group)
        assert x.item() == rank * sum(held)
        dist.all_to_all_single(x := own().repeat(6), torch.arange(6.0, device=device) * (rank + 2), group=group)
        assert x.tolist() == [rank * each for each in held]
        dist.broadcast(x := own(), 5, group)
        assert x.item() == held[5]
        dist.all_gather_object(things := [None] * 6, {{"from": rank}}, group)
        assert things == [{{"from": each}} for each in {stand_ins}]
        dist.barrier(group)
    dist.monitored_barrier(group)
    assert (dist.get_backend(group), group.size(), os.environ["WORLD_SIZE"]) == ("gloo", 6, "6")
    dist.destroy_process_group()
    """
    run = run_source(tmp_path, program, "--ranks", "6", "--live", live)
    assert run.status == 0, run.stderr
    assert run.report["training"]["live"] == sorted(set(stand_ins))
    assert "are taken to be alike, unchecked" in run.stderr


def test_a_group_is_priced_on_the_links_that_it_crosses(tmp_path):
    program = f"""{START}
    for ranks in (range(8), range(0, 64, 8)):
        x, group = torch.empty(1 << 28, device="npu"), dist.new_group(list(ranks))
        start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
        start.record(); dist.all_reduce(x, group=group); end.record(); end.synchronize()
        print(start.elapsed_time(end))
    """
    run = run_source(tmp_path, program, "--ranks", "64")
    chip, (inside, across) = run.report["device"], map(float, run.stdout.split())
    assert across / inside == pytest.approx(chip["link_bytes_per_second"] / chip["network_bytes_per_second"], rel=0.05)


def test_torchrun_gives_the_nodes_and_starts_only_the_live_ranks(tmp_path):
    program = write(
        tmp_path / "train.py", START + '    print(rank, size, os.environ["LOCAL_RANK"], os.environ["GROUP_RANK"])'
    )
    line = ["torchrun", "--nnodes=3", "--nproc-per-node=4", "--master-addr=head.invalid", program]
    done = execute([*FOOTHILL, "run", "--ranks", "12", "--live", "6", *line])
    assert (done.returncode, done.stdout) == (0, "6 12 2 1\n"), done.stderr


def test_of_the_processes_that_a_launcher_starts_one_goes_on(tmp_path):
    worker = write(tmp_path / "train.py", START + "    print(rank, size)")
    launcher = f"""
        import os, subprocess
        for local in "012":
            own = os.environ | dict(RANK=local, LOCAL_RANK=local, WORLD_SIZE="3")
            subprocess.run([{sys.executable!r}, {str(worker)!r}], env=own, check=True)
    """
    assert run_source(tmp_path, launcher, "--ranks", "32").stdout == "0 32\n"


def test_live_ranks_that_disagree_are_found_and_a_failure_ends_all(tmp_path):
    run = run_source(
        tmp_path, START + '    dist.all_reduce(torch.ones(1 + rank, device="npu"))', "--ranks", "8", "--stages", "2"
    )
    assert run.status == 1
    assert [error["kind"] for error in run.report["errors"]] == ["ranks-disagree"]
    assert "rank 4 calls all_reduce of 5" in run.stderr


def test_a_program_with_its_own_size_is_told(tmp_path):
    program = "import torch, torch_npu; torch.distributed.init_process_group('hccl', rank=0, world_size=2)"
    assert "asks for 2 ranks, but --ranks is 8" in run_source(tmp_path, program, "--ranks", "8").stderr


def test_the_fake_group_has_implied_peers(tmp_path):
    program = """
        import torch, torch_npu, torch.distributed as dist
        dist.init_process_group("fake", rank=3, world_size=64)
        dist.all_reduce(x := torch.ones(2, device="npu"), group=dist.new_group([3, 11, 19]))
        print(x.tolist())
    """
    run = run_source(tmp_path, program)
    assert run.stdout == "[3.0, 3.0]\n"
    assert "hccl::all_reduce" in [op["name"] for op in run.report["ops"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--ranks 0", "--ranks 0: must be from 1 to"),
        ("--ranks 8 --live 0,8", "--live 0,8: must list"),
        ("--ranks 8 --live first", "--live first: must list"),
        ("--ranks 8 --stages 3", "--stages 3: must divide the 8 ranks"),
        ("--ranks 8 --stages 2 --live 0", "either --live or --stages"),
        ("--live 0", "need --ranks"),
        ("--tokens-per-step 0", "--tokens-per-step 0: must be at least 1"),
    ],
)
def test_bad_options_are_named(tmp_path, options, message):
    done = execute([*FOOTHILL, "run", *options.split(), write(tmp_path / "train.py", "print('ran')")])
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
