"""Prints what a transfer_to_npu replaces, and what comes of some calls after it.

With a folder as its argument it runs the vendor's files from there, on foothill's device; else foothill's own.
"""

import ast
import contextlib
import importlib
import io
import json
import runpy
import sys
import types
import zipfile
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed.fsdp
import torch.distributed.pipelining
import torch.utils.cpp_extension

import torch_npu

OWNERS = (
    "torch torch.Tensor torch.UntypedStorage torch.storage.TypedStorage torch.nn.Module torch.fft torch.jit "
    "torch._utils torch.amp torch.amp.GradScaler torch.autocast torch.cuda torch.cuda.amp torch.cuda.random "
    "torch.cuda.memory torch.profiler torch.distributed torch.distributed.ProcessGroup torch.distributed.DeviceMesh "
    "torch.distributed.device_mesh torch.distributed.distributed_c10d torch.distributed.fsdp.FullyShardedDataParallel "
    "torch.distributed.pipelining.stage torch.distributed.pipelining.PipelineStage torch.utils.cpp_extension "
    "torch.nn.parallel.DistributedDataParallel torch.utils._device.DeviceContext"
)


def members():
    return {f"{owner}.{name}": value for owner in OWNERS.split() for name, value in vars(eval(owner)).items()}


def transfer_as_the_vendor(folder):
    def load(path):
        spec = importlib.util.spec_from_file_location(f"torch_npu.{path.replace('/', '.')}", folder / f"{path}.py")
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def definition(path, name):
        nodes = ast.parse((folder / path).read_text()).body
        node = next(each for each in nodes if name in (getattr(each, "name", ""), ast.unparse(each).split(" ")[0]))
        names = {"torch": torch, "torch_npu": torch_npu}
        exec(ast.unparse(node), names)
        return names[name]

    for name in ("_init.patches.patch_manager", "contrib.function", "contrib.module", "utils._error_code"):
        sys.modules[f"torch_npu.{name}"] = mock.MagicMock(pta_error=lambda _: "")
    load("_init/patches/monkey_patches")
    npu = torch_npu.npu
    npu.__all__ = definition("npu/__init__.py", "__all__")
    for name in set(npu.__all__) - set(vars(npu)):
        setattr(npu, name, getattr(torch.cuda, name) if name.endswith("Storage") else lambda: None)
    npu._lazy_call, npu.utils.is_support_inf_nan = lambda call: call(), lambda: True
    npu.memory._record_memory_history = npu.memory._snapshot = npu.memory._dump_snapshot = lambda: None
    npu.random.__all__ = definition("npu/random.py", "__all__")
    npu.amp.common, npu.amp.grad_scaler = load("npu/amp/common"), load("npu/amp/grad_scaler")
    npu.amp.GradScaler = npu.amp.grad_scaler.GradScaler
    npu.amp.autocast_mode.__all__ = definition("npu/amp/autocast_mode.py", "__all__")
    torch_npu.utils._dynamo = types.SimpleNamespace(use_jit_script=False)
    torch_npu._C._npu_hostEmptyCache, torch_npu.profiler._KinetoProfile = None, torch_npu.profiler.profile
    torch.nn.Module.npu, torch.nn.Module.cast_weight = definition("utils/_module.py", "npu"), lambda *_: None
    runpy.run_path(str(folder / "contrib/transfer_to_npu.py"))


def saved_on_a_gpu():
    torch.save(torch.ones(2), plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(tagged := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:1"))
    return io.BytesIO(tagged.getvalue())


def autocast(call):
    with torch.autocast("cuda", torch.bfloat16):
        return call()


def step(scaler, optimizer, factor=1.0, **options):
    weight = torch.ones(2, device="cuda", requires_grad=True)
    optimizer = optimizer([weight], lr=0.5, **options)
    scaler.scale((weight * factor).sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    return weight.tolist(), scaler.get_scale()


def within(context, call):
    with context:
        return call()


def group(*args, **kwargs):
    dist.init_process_group(*args, store=dist.HashStore(), rank=0, world_size=1, **kwargs)
    return dist.get_backend()


def profiled(**options):
    with torch.profiler.profile(**options) as profile:
        return profile


CALLS = """
x.cuda(); x.cuda(2); x.cuda(gpu); x.cuda("cuda:1"); x.cuda(device=gpu); x.cuda(y.device); x.cuda(non_blocking=True)
x.to(gpu); x.to("cuda"); x.to(3); x.to(device=2); x.to("cuda", torch.half); x.to(y); x.to("cpu", torch.int8, True)
x.new_ones(1, device="cuda:3"); x.new_tensor([1], device=1); y.new(1, device="cuda"); y.is_cuda; x.is_cuda
layer().cuda().weight; layer().cuda(1).weight; layer().cuda(gpu); layer().cuda("cuda"); layer().cuda(y.device)
layer().to(gpu).weight; layer().to(2).weight; layer().to_empty(device="cuda").weight; layer(device="cuda").weight
torch.nn.LazyLinear(2).to("cuda")(y); torch.nn.LazyLinear(2).cuda()(y)
torch.ones(1, device=gpu); torch.tensor(1, device=0); torch.zeros_like(x, device="cuda"); torch.eye(2, device="cuda")
torch.asarray([1], device="cuda"); torch.empty_permuted((1,), (0,), device="cuda"); torch.fft.rfftfreq(4, device=gpu)
torch.signal.windows.hann(4, device="cuda"); torch.cuda.FloatTensor(2); torch.cuda.DoubleTensor([1])
within(torch.device("cuda:2"), lambda: torch.ones(1)); within(torch.cuda.device(gpu), torch.cuda.current_device)
torch.Generator("cuda").device; torch.Generator(device=gpu).device; isinstance(torch.default_generator, torch.Generator)
torch.Event("cuda").device; isinstance(torch.cuda.Event(), torch.Event); torch.UntypedStorage(4, device="cuda").device
torch.get_device_module("cuda").__name__; torch._utils._get_available_device_type(); torch.device("cuda").type
torch.load(saved_on_a_gpu()); torch.load(saved_on_a_gpu(), "cuda:2"); torch.load(saved_on_a_gpu(), map_location="cpu")
torch.load(saved_on_a_gpu(), map_location={"cuda:1": "cpu"}); torch.load("a_cuda.pt"); torch.load("b_cuda.pt")
torch.load(f="a_cuda.pt"); torch.load(Path("a_cuda.pt")); torch.from_file("a_cuda.pt", size=1)
torch.cuda.is_available(); torch.cuda.device_count(); torch.cuda.get_device_name(gpu); torch.cuda.synchronize(gpu)
torch.cuda.get_device_name(device=0); torch.cuda.get_device_capability(gpu); torch.cuda.get_device_properties(gpu).major
torch.cuda.memory_allocated(gpu) >= 0; torch.cuda.memory_cached(gpu); torch.cuda.memory.memory_allocated()
torch.cuda.reset_accumulated_memory_stats("cuda"); torch.npu.synchronize("cuda"); torch.cuda.ipc_collect()
torch.cuda.Stream(gpu).device; torch.cuda.current_stream("cuda").device; torch.cuda.CUDAGraph is torch.npu.NPUGraph
torch.cuda.get_rng_state("cuda").dtype; torch.cuda.random.get_rng_state(gpu).dtype; len(torch.cuda.default_generators)
autocast(lambda: layer().cuda()(y)); within(torch.cuda.amp.autocast(), lambda: y @ y); torch.is_autocast_enabled()
autocast(torch.is_autocast_enabled); autocast(lambda: torch.is_autocast_enabled("cuda"))
autocast(lambda: torch.get_autocast_dtype("cuda")); autocast(torch.get_autocast_gpu_dtype)
autocast(lambda: (torch.set_autocast_enabled(False), y @ y)[1]); autocast(lambda: torch.is_autocast_enabled("cpu"))
autocast(lambda: (torch.set_autocast_gpu_dtype(torch.half), y @ y)[1])
autocast(lambda: torch.amp.custom_fwd(lambda _, v: v, device_type="cuda", cast_inputs=torch.float32)(step, y.half()))
step(Scaler(), AdamW); step(Scaler(), AdamW, inf); step(Scaler(), AdamW, fused=True); step(Scaler(), SGD, fused=True)
step(Scaler(enabled=False), AdamW, fused=True); step(Scaler(4.0, dynamic=False), SGD, inf)
step(Scaler(4.0, growth_interval=1), SGD); Scaler().state_dict(); Scaler(enabled=False).state_dict()
Scaler().load_state_dict(torch.amp.GradScaler("cuda").state_dict()); step(torch.amp.GradScaler("cuda"), SGD, inf)
torch.jit.script(step) is step; profiled(activities=[torch.profiler.ProfilerActivity.CUDA], use_cuda=True).step_num
profiled(experimental_config=torch._C._profiler._ExperimentalConfig()).step_num
dist.is_nccl_available(); group("nccl", device_id=0); group("cpu:gloo,cuda:nccl"); dist.destroy_process_group()
group(); dist.destroy_process_group(); group(backend="nccl", device_id=torch.device("cuda:0"))
dist.get_backend(dist.new_group(backend="nccl")); dist.init_device_mesh("cuda", (1,)).device_type
dist.DeviceMesh.from_group(dist.group.WORLD, "cuda").device_type; dist.broadcast(y, 0); dist.all_reduce(y)
torch.nn.parallel.DistributedDataParallel(layer().cuda(), device_ids=[torch.device("cuda:0")])(y)
dist.fsdp.FullyShardedDataParallel(layer(), device_id=0)(y); dist.ProcessGroupNCCL.Options().is_high_priority_stream
dist.pipelining.PipelineStage(layer(), 0, 1, gpu).device; dist.destroy_process_group()
importlib.import_module("transformers.utils.import_utils").is_torch_cuda_available()
torch.cuda.is_available()
"""


def outcome(call, names):
    try:
        result = eval(call, globals() | names)
    except Exception as error:
        # PyTorch's build decides which error a call gets that reaches CUDA.
        is_cudas = any(word in str(error) for word in ("NVIDIA", "CUDA enabled", "CUDA error"))
        return "reaches CUDA" if is_cudas else type(error).__name__
    return f"{result.device} {result.dtype} {list(result.shape)}" if torch.is_tensor(result) else repr(result)


if __name__ == "__main__":
    before = members()
    if sys.argv[1:]:
        transfer_as_the_vendor(Path(sys.argv[1]))
    else:
        importlib.import_module("torch_npu.contrib.transfer_to_npu")
    after = members()
    for name, size in (("a_cuda.pt", 1), ("b_cuda.pt", 2), ("b_npu.pt", 3)):
        torch.save(torch.ones(size), name)
    names = {"x": torch.ones(2), "y": torch.ones(2, 2).npu(), "gpu": torch.device("cuda:1"), "inf": float("inf")}
    names |= {"Scaler": torch.cuda.amp.GradScaler, "AdamW": torch.optim.AdamW, "SGD": torch.optim.SGD}
    names["layer"] = lambda **options: torch.nn.Linear(2, 2, **options)
    with contextlib.redirect_stdout(sys.stderr):
        calls = [(call, outcome(call, names)) for line in CALLS.strip().splitlines() for call in line.split("; ")]
    replaced = [name for name, value in before.items() if after[name] is not value]
    inherited = [
        name
        for name in after.keys() - before.keys()
        if hasattr(torch._C.TensorBase, name.removeprefix("torch.Tensor."))
    ]
    print(json.dumps({"replaced": replaced + inherited, "calls": calls}))
