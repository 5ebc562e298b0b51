"""`foothill run --clock predicted`."""

from support import run_source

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
    run = run_source(tmp_path, PROGRAM, "--no-values", "--clock", "predicted")
    assert run.status == 0, run.stderr
    assert "own timings are predicted" in run.stderr
