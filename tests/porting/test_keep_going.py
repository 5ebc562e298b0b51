"""One run lists every fault, and computes what CUDA would."""

import re

import pytest

from support import MARKUP, foothill_run, run_source, write

# A comment names the kind of finding on its line.
FAULTS = """
import torch
from torch.cuda import device_count
from torch_npu.contrib import transfer_to_npu  # imported-too-early
assert device_count() == 8
gpu = torch.device("cuda:1")
x = torch.ones(1, 2, 3, 3).cuda(gpu)  # not-redirected
layer = torch.nn.Conv2d(2, 2, 1).cuda(gpu)  # module-device
assert x.device == layer.weight.device == torch.device("npu:1")
assert x.to(memory_format=torch.channels_last).equal(x)  # channels-last
assert torch.asarray([1], device="cuda").is_npu  # not-redirected
assert x.new([1], device="cuda:1").is_npu  # not-redirected
assert torch.cuda.get_device_capability()[0] == 8  # capability-needed
assert torch.cuda.get_device_properties(0).major >= 8  # capability-needed
assert torch.cuda.get_device_capability() is None  # no-device-capability
assert torch.cuda.get_device_properties(0).max_threads_per_block == 1024  # cuda-only
assert not hasattr(torch.cuda.get_device_properties(0), "clock_rate")
assert torch.cuda.memory.max_memory_allocated(1) > 0  # cuda-memory-figure
torch.cuda.memory.reset_peak_memory_stats()  # not-redirected
torch.cuda.nvtx.range_push("step")  # cuda-only
torch.save(x, "last_cuda.pt")
assert torch.load("last_cuda.pt").equal(x)  # path-not-found
with torch.profiler.profile() as profile:
    x.sum()
profile.key_averages().table()  # cuda-only

def after_an_overflow(scaler):
    weight = torch.ones(2, device="cuda", requires_grad=True)
    optimizer = torch.optim.AdamW([weight], lr=0.5, weight_decay=0, fused=True)
    for factor in (torch.inf, 1):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        scaler.step(optimizer)  # fused-step-with-scaler fused-adamw-ignores-scaler
        scaler.update()
    return weight.allclose(torch.full_like(weight, 0.5))

assert after_an_overflow(torch.cuda.amp.GradScaler()) and after_an_overflow(torch.amp.GradScaler("cuda"))
torch.cuda.amp.GradScaler().load_state_dict(torch.amp.GradScaler().state_dict())  # cuda-scaler-state
torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
torch.distributed.broadcast(torch.ones(2, device="cuda"), 0)  # capability-needed
assert x.type("torch.cuda.HalfTensor").type() == "torch.npu.HalfTensor"  # not-redirected
assert torch.backends.cudnn.version() is None
torch.set_default_tensor_type("torch.cuda.HalfTensor")  # not-redirected
assert torch.ones(1).type() == "torch.npu.HalfTensor"
print("done")
""".lstrip()


def found_in(report):
    return sorted((each["line"], each["kind"]) for key in ("errors", "warnings", "portability") for each in report[key])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("port")


@pytest.fixture(scope="module")
def run(folder):
    program = write(folder / f"{MARKUP}.py", FAULTS)
    return foothill_run(folder, "--keep-going", "--html", "report.html", program)


def test_each_fault_is_listed_at_its_line(run):
    assert (run.status, run.stdout) == (3, "done\n"), run.stderr
    lines = enumerate(FAULTS.splitlines(), 1)
    marked = sorted((number, kind) for number, text in lines for kind in text.partition("# ")[2].split())
    assert found_in(run.report) == marked


def test_the_transport_of_collectives_leaves_no_range(run):
    assert {each["name"].partition(".")[0] for each in run.report["ranges"]} == {"Optimizer"}


def test_the_summary_and_the_page_lead_with_all_of_them(run, folder):
    found, page = run.report["portability"], (folder / "report.html").read_text()
    assert f"foothill: {len(found)} things to change (" in run.stderr
    changes = re.search(r'id="changes".*?</section>', page, re.DOTALL)[0]
    assert changes.count("<tr><td") == len(found) and MARKUP not in page
    for each in found:
        assert f".py:{each['line']}  " in run.stderr and each["fix"] in run.stderr
        assert f".py:{each['line']}<" in changes


def test_without_the_option_the_first_ends_the_run_and_the_option_is_named(tmp_path):
    run = run_source(tmp_path, FAULTS.replace("assert device_count() == 8", ""))
    assert run.status == 1 and found_in(run.report) == [(3, "imported-too-early"), (6, "not-redirected")]
    assert "--keep-going lists all" in run.stderr


def test_a_list_that_is_cut_short_says_so(tmp_path):
    source = "import torch\ntorch.ones(1).cuda()\nimport flash_attn"
    run = run_source(tmp_path, source, "--keep-going", TORCH_TRANSFER_TO_NPU="1")
    assert found_in(run.report) == [(3, "cuda-package")] and "there may be more to change" in run.stderr


def test_a_program_that_chooses_the_cpu_is_told_of_transfer_to_npu(tmp_path):
    run = run_source(tmp_path, "import torch\ntorch.ones(1, device='cuda' if torch.cuda.is_available() else 'cpu')")
    assert "TORCH_TRANSFER_TO_NPU=1" in run.stderr


def test_cuda_without_transfer_to_npu_ends_even_a_run_that_keeps_going(tmp_path):
    run = run_source(tmp_path, "import torch\ntorch.ones(1, device='cuda')", "--keep-going")
    assert run.status == 1 and found_in(run.report) == [(2, "cuda-not-transferred")]


@pytest.mark.parametrize(("flags", "printed"), [([], "-1.0 missing\n"), (["--keep-going"], "1.0 ")])
def test_what_changes_meaning_does_so_unless_the_run_keeps_going(tmp_path, flags, printed):
    source = """
        import torch
        from torch_npu.contrib import transfer_to_npu
        for name, value in {"a_cuda.pt": 1.0, "a_npu.pt": -1.0, "b_cuda.pt": 2.0}.items():
            torch.save(value, name)
        print(torch.load("a_cuda.pt"), end=" ")
        try:
            torch.load("b_cuda.pt")
        except FileNotFoundError:
            print("missing")
        twice = torch.amp.custom_fwd(lambda _, x: x * 2, device_type="cuda", cast_inputs=torch.float32)
        with torch.autocast("cuda"):
            assert twice(twice, torch.ones(1).half().cuda()).dtype == torch.float32
    """
    run = run_source(tmp_path, source, *flags)
    assert (run.status, run.stdout) == (3, printed)
    assert found_in(run.report) == [(5, "path-renamed"), (7, "path-not-found"), (10, "recent-redirect")]
