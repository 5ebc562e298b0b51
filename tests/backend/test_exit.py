"""A program's end, while PyTorch's threads may still be at work."""

from support import python


def test_exit_waits_for_a_backward_pass_to_be_freed():
    source = """
        import contextlib, contextvars, os, threading, time, torch

        class SlowToFree:
            def __del__(self, sleep=time.sleep):
                for _ in range(30):
                    sleep(0.01)

        def give_way(_):
            global worker
            worker = threading.get_native_id()
            os.sched_setscheduler(worker, os.SCHED_IDLE, os.sched_param(0))

        # The pass keeps a copy of the context. Its thread gives way to this one, and so is the last to let go.
        held = contextvars.ContextVar("held")
        token = held.set(SlowToFree())
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        x = torch.ones(4, device="npu:1", requires_grad=True)
        x.register_hook(give_way)
        x.square().sum().backward()
        held.reset(token)
        with contextlib.suppress(PermissionError):  # or a busy machine would starve it
            os.sched_setscheduler(worker, os.SCHED_OTHER, os.sched_param(0))
        time.sleep(0.05)
        print(x.grad.sum().item())
    """
    assert python(source) == "8.0"
