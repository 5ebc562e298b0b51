"""Ranks that disagree get an error with both lines, and ranks that only differ in pace get none."""

import re

import pytest

from support import two_ranks

# Both ranks must raise, and say so.
CAUGHT = """
import contextlib, time
x = torch.ones(4, device="npu")
@contextlib.contextmanager
def caught():
    try:
        yield
        torch.npu.synchronize()
    except RuntimeError as error:
        os.write(1, f"{rank}: {error}\\n".encode())
"""


def kinds(run):
    return {each["kind"] for key in ("races", "errors", "warnings", "portability") for each in run.report[key]}


def test_each_way_to_disagree(tmp_path):
    ways = {
        "all_reduce of 4 float32.*broadcast": ("dist.all_reduce(x)", "dist.broadcast(x, 0)"),
        "of 4 float32.*of 3 float32": ("dist.all_reduce(x)", "dist.all_reduce(x[:3])"),
        "of 4 float32.*of 4 int32": ("dist.all_reduce(x)", "dist.all_reduce(x.int())"),
        "with SUM.*with MAX": ("dist.all_reduce(x)", "dist.all_reduce(x, dist.ReduceOp.MAX)"),
        "root 0.*root 1": ("dist.broadcast(x, 0)", "dist.broadcast(x, 1)"),
        "barrier.*all_reduce": ("dist.barrier()", "dist.all_reduce(x + 0, async_op=True)"),
        "send of 4.*recv of 2": ("dist.send(x, 1)", "dist.recv(x[:2], 0)"),
        "sends 3 elements to rank 1, which expects 2": (
            "dist.all_to_all_single(x + 0, x, [1, 3], [1, 3])",
            "dist.all_to_all_single(x + 0, x)",
        ),
    }
    steps = (
        f"with caught():\n    if rank == 0:\n        {first}\n    else:\n        {second}\n"
        for first, second in ways.values()
    )
    run = two_ranks(tmp_path, CAUGHT + "".join(steps))
    assert run.status == 3 and kinds(run) == {"ranks-disagree"}
    source = (tmp_path / "program.py").read_text().splitlines()
    for rank in (0, 1):
        errors = [line for line in run.stdout.splitlines() if line.startswith(f"{rank}: ")]
        for error, (pattern, calls) in zip(errors, ways.items(), strict=True):
            assert re.search(pattern, error)
            assert tuple(source[int(line) - 1].strip() for line in re.findall(r"program\.py:(\d+)", error)) == calls


@pytest.mark.parametrize(
    ("source", "words", "raisers"),
    [
        ("rank == 0 and dist.all_reduce(x)", "rank 1 has destroyed its process group at", 1),
        ("os._exit(0) if rank == 1 else dist.all_reduce(x)", "has exited or was killed", 1),
        ("dist.all_reduce(x, group=[None, dist.new_group()][rank])", "the ranks wait for each other", 2),
        ("dist.send(x, 1 - rank); dist.recv(x, 1 - rank)", "the ranks wait for each other", 2),
        ("os.environ['HCCL_EXEC_TIMEOUT'] = '2'; time.sleep(10) if rank else dist.all_reduce(x)", "nothing for 2 s", 1),
    ],
    ids=["left", "killed", "two groups", "both send first", "idle"],
)
def test_a_rank_that_will_never_come(source, words, raisers, tmp_path):
    run = two_ranks(tmp_path, f"{CAUGHT}with caught():\n    {source}\n")
    assert run.status == 3 and kinds(run) == {"ranks-stalled"}
    assert words in run.stdout and len(run.stdout.splitlines()) == raisers


def test_what_is_no_fault(tmp_path):
    run = two_ranks(
        tmp_path,
        f"""
        import time
        x, signals = torch.ones(4, device="npu"), dist.FileStore("{tmp_path}/signals", 2)

        # The host goes on past a collective that the other rank joins only because it did.
        if rank == 1:
            signals.wait(["issued"])
        work = dist.all_reduce(x, async_op=True)
        signals.set("issued", "")
        work.wait()
        assert x.tolist() == [2] * 4

        time.sleep(6 * rank)
        dist.all_reduce(x)
        assert x.tolist() == [4] * 4

        side = torch.npu.Stream()
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            x.add_(rank)
        dist.barrier()
        x.mul_(2)

        graph = torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            dist.send(x, 0) if rank else dist.recv(x, 1)
        graph.replay()
        assert x.tolist() == [10] * 4

        # Unwritten padding goes through a collective as through a copy.
        (padded := torch.empty(4, device="npu"))[:2] = rank
        dist.all_gather_into_tensor(whole := torch.empty(2, 4, device="npu"), padded)
        assert whole[:, :2].tolist() == [[0, 0], [1, 1]]
        dist.all_gather_object(names := [None, None], "long" * rank)
        assert names == ["", "long"]
        """,
    )
    assert (run.status, kinds(run)) == (0, set()), run.stderr


def test_other_faults_between_ranks(tmp_path):
    run = two_ranks(
        tmp_path,
        """
        import pytest
        x = torch.ones(4, 4, device="npu")
        with pytest.raises(RuntimeError, match="contiguous"):
            dist.all_reduce(x.T)

        # A message has a stream of its own, so a later collective says nothing of it.
        work = dist.isend(x, 1) if rank == 0 else dist.irecv(x.clone(), 0)
        dist.all_reduce(torch.ones(1, device="npu"))
        x.zero_()
        work.wait()

        dist.broadcast(x := (torch.zeros if rank else torch.empty)(4, device="npu"), 0)
        if rank == 1:
            x.cpu()

        torch.npu.set_device(0)
        with pytest.raises(RuntimeError, match="both use device 0"):
            dist.all_reduce(x := torch.ones(1, device="npu"), group=dist.new_group())
            x.item()
        """,
    )
    assert kinds(run) == {"hccl-strides", "write-after-read", "unwritten-memory", "hccl-shared-device"}, run.stderr
    assert "Traceback" not in run.stderr
