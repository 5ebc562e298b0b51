"""`foothill run --clock predicted`."""

import subprocess
import textwrap

from foothill._clock.keeper import kept_clock
from foothill._clock.member import Clock
from support import FOOTHILL, run_source, write

FLAGS = "--no-values", "--clock", "predicted"

PROGRAM = """
    from time import perf_counter
    import pickle, queue, time, timeit, pytest, torch

    x = torch.randn(1, 40, 75600, 128, device="npu", dtype=torch.bfloat16)

    def work():
        for _ in range(10):
            torch.nn.functional.scaled_dot_product_attention(x, x, x)

    def timed(clock, run):
        torch.npu.synchronize()
        began = clock()
        run()
        return clock() - began

    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    start.record(), work(), end.record(), end.synchronize()
    seconds = pytest.approx(start.elapsed_time(end) / 1e3, rel=1e-3)
    for clock in (perf_counter, time.time, time.monotonic, lambda: time.time_ns() / 1e9):
        assert timed(clock, lambda: (work(), torch.npu.synchronize())) == seconds
    assert timeit.timeit(lambda: (work(), torch.npu.synchronize()), number=1) == seconds
    assert 0 < timed(time.time, work) < 0.01, "without a sync it is the time of the launches"
    assert timed(time.time, lambda: (work(), time.sleep(0.1), torch.npu.synchronize())) == seconds
    assert timed(time.time, lambda: time.sleep(0.1)) == pytest.approx(0.1, rel=1e-3)

    deadline = time.time() + 0.05
    while time.time() < deadline:
        with pytest.raises(queue.Empty):
            queue.Queue().get(timeout=0.1)

    class Timer:
        now = time.time

    assert Timer().now() and pickle.loads(pickle.dumps(time.time)) is time.time
"""


def test_a_script_that_times_itself_reads_predicted_time(tmp_path):
    run = run_source(tmp_path, PROGRAM, *FLAGS)
    assert run.status == 0, run.stderr
    assert "own timings are predicted" in run.stderr


WORK = '''
    import asyncio, json, mmap, multiprocessing, os, socket, sys, threading, time, pytest

    def device_work():
        """A function that keeps the device busy, and for how long."""
        import torch

        x = torch.empty(16384, 16384, device="npu", dtype=torch.bfloat16)
        start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
        start.record(), x @ x, end.record(), end.synchronize()
        return lambda: (x @ x, torch.npu.synchronize()), start.elapsed_time(end) / 1e3

    def burn(seconds):
        until = time.process_time() + seconds
        while time.process_time() < until:
            pass

    def serve(listener):
        work, seconds = device_work()
        while (peer := listener.accept()[0]).recv(1) == b"w":
            burn(0.05), work(), peer.sendall(json.dumps(seconds).encode()), peer.close()

    async def ask(port, due):
        await asyncio.sleep(due)
        began = time.perf_counter()
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"w")
        return json.loads(await reader.read()), time.perf_counter() - began

    async def load(port):
        """The second request waits for the first, and the third finds the server idle."""
        seconds, _ = await ask(port, 0)
        answers = await asyncio.gather(*(ask(port, due * seconds) for due in (0.1, 0.6, 5)))
        assert [each for _, each in answers] == pytest.approx([seconds, 1.5 * seconds, seconds], rel=0.02), answers
        socket.create_connection(("127.0.0.1", port)).close()
'''


def run_clocked(folder, source):
    run = run_source(folder, WORK + textwrap.indent(textwrap.dedent(source), "    "), *FLAGS)
    assert run.status == 0, run.stderr
    return run


def test_processes_share_it_and_work_on_the_cpu_takes_no_time(tmp_path):
    run_clocked(
        tmp_path,
        """
        listener = socket.create_server(("127.0.0.1", 0))
        multiprocessing.get_context("fork").Process(target=serve, args=[listener], daemon=True).start()
        asyncio.run(load(listener.getsockname()[1]))
        """,
    )


def test_a_client_takes_the_clock_of_a_server_in_another_run(tmp_path):
    serving = """
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    serve(listener)
    """
    command = [*FOOTHILL, "run", *FLAGS, write(tmp_path / "server.py", WORK + serving)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            run_clocked(tmp_path, f"asyncio.run(load({int(server.stdout.readline())}))")
        finally:
            server.terminate()


def test_it_goes_through_polls(tmp_path):
    """One process polls shared memory and passes a flag on to another, while a third thread waits for the device."""
    run_clocked(
        tmp_path,
        """
        flags = mmap.mmap(-1, 2)
        def await_flag(index):
            while not flags[index]:
                os.sched_yield()
        if os.fork() == 0:
            await_flag(0), burn(0.01), flags.__setitem__(1, 1), os._exit(0)
        work, seconds = device_work()
        began = time.monotonic()
        threading.Thread(target=lambda: (work(), flags.__setitem__(0, 1), work())).start()
        await_flag(1)
        assert time.monotonic() - began == pytest.approx(seconds, rel=0.02)
        """,
    )


def test_a_sleep_ends_beside_a_thread_that_never_rests(tmp_path):
    run_clocked(
        tmp_path,
        """
        done = []
        def spin():
            while not done:
                pass
        threading.Thread(target=spin).start()
        began = time.time()
        time.sleep(0.2)
        done.append(time.time() - began)
        assert 0.2 <= done[0] < 0.3
        """,
    )


def test_a_process_that_outlives_the_keeper_goes_on():
    with kept_clock() as name:
        clock = Clock(name)
    began = clock.now()
    clock.sleep(0.05)
    assert clock.now() - began >= 0.05e9


def test_a_dataclass_reads_the_clock_of_whoever_makes_it(tmp_path):
    run_clocked(
        tmp_path,
        """
        import dataclasses
        from foothill._io import progress

        @dataclasses.dataclass
        class Stamp:
            at: float = dataclasses.field(default_factory=time.monotonic)

        burn(0.5)
        assert Stamp().at == pytest.approx(time.monotonic(), abs=0.01)
        with progress.shown("foothill's own timeouts are real"):
            assert progress._shown.get().started > time.monotonic() + 0.4
        """,
    )
