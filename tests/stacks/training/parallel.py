"""DeepSpeed, and PyTorch's own parallelisms. The reference is the same loop in one plain process, on the CPU."""

import contextlib
import json
import os
from pathlib import Path

import deepspeed
import torch
import torch.distributed as dist
from harness import RATE, STEPS, main, tiny_model
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import init_device_mesh
from torch.distributed.tensor.experimental import context_parallel
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

BATCHES = torch.randint(256, (STEPS, 4, 33), generator=torch.Generator().manual_seed(0))
tiny_model()  # imports its code once


def loss_of(logits, labels):
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def train(parameters, step, device="npu"):
    optimizer, losses = torch.optim.AdamW(parameters, RATE, foreach=False), []
    for batch in BATCHES:
        losses.append(step(batch[:, :-1].contiguous().to(device), batch[:, 1:].contiguous().to(device)).detach())
        optimizer.step()
        optimizer.zero_grad()
    return losses


def plain_step(model, share=lambda x: x):
    def step(tokens, labels):
        (loss := loss_of(model(share(tokens)).logits, share(labels))).backward()
        return loss

    return step


def own_rows(x):
    return x.chunk(2)[dist.get_rank() % 2]


def zero(model, stage):
    config = {"train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": stage, "overlap_comm": True}}
    config["zero_optimization"] |= {"reduce_bucket_size": 10_000, "stage3_param_persistence_threshold": 100}
    config["gradient_clipping"] = 0
    engine = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(model.parameters(), RATE), config=config)[0]
    losses = []
    for batch in BATCHES:
        batch = own_rows(batch).npu()
        engine.backward(loss := loss_of(engine(batch[:, :-1]).logits, batch[:, 1:]))
        engine.step()
        losses.append(loss.detach())
    return losses


def fsdp(model, mesh):
    for part in (*model.model.layers, model):
        fully_shard(part, mesh=mesh)
    return train(model.parameters(), plain_step(model, own_rows))


def tensor(model, mesh):
    columns = "self_attn.q_proj self_attn.k_proj self_attn.v_proj mlp.gate_proj mlp.up_proj"
    for layer in model.model.layers:
        plan = {name: ColwiseParallel() for name in columns.split()}
        parallelize_module(
            layer, mesh, plan | {"self_attn.o_proj": RowwiseParallel(), "mlp.down_proj": RowwiseParallel()}
        )
        for norm in (layer.self_attn.q_norm, layer.self_attn.k_norm):  # each rank has seen only its heads
            norm.weight.register_hook(summed)
    return train(model.parameters(), plain_step(model))


def summed(x):
    dist.all_reduce(x := x.clone())
    return x


def context(model, mesh):
    for weight in model.parameters():
        weight.register_hook(lambda gradient: summed(gradient) / 2)

    def step(tokens, labels):
        positions = torch.arange(32, device="npu").repeat(4, 1)
        buffers = [tokens, labels, positions]
        with context_parallel(mesh, buffers=buffers, buffer_seq_dims=[1] * 3, no_restore_buffers=set(buffers)):
            logits = model(tokens, position_ids=positions, attention_mask={"full_attention": None}).logits
            (loss := loss_of(logits, labels)).backward()
        return loss

    return train(model.parameters(), step)


class Half(torch.nn.Module):
    def __init__(self, model, index):
        super().__init__()
        inner = model.model
        self.before = inner.embed_tokens if index == 0 else torch.nn.Identity()
        self.layer, self.rotary = inner.layers[index], inner.rotary_emb
        self.after = torch.nn.Identity() if index == 0 else torch.nn.Sequential(inner.norm, model.lm_head)

    def forward(self, x):
        x = self.before(x)
        return self.after(self.layer(x, position_embeddings=self.rotary(x, torch.arange(32, device="npu")[None])))


def pipeline(model, _):
    half = Half(model, rank := dist.get_rank())
    schedule = Schedule1F1B(PipelineStage(half, rank, 2, torch.device("npu", rank)), 4, loss_of)

    def step(tokens, labels):
        losses = []
        schedule.step(target=labels, losses=losses) if rank else schedule.step(tokens)
        return 2 * torch.stack(losses).mean() if rank else torch.zeros((), device="npu")

    return train(half.parameters(), step)


def recipe(name):
    model = tiny_model()
    expected = train(model.parameters(), plain_step(model), "cpu")
    Path(f"{name}.cpu.json").write_text(json.dumps([float(loss) for loss in expected]))
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    with contextlib.ExitStack() as stack:
        stack.callback(dist.destroy_process_group)
        if name.startswith("zero"):
            losses = zero(tiny_model(), int(name[-1]))
        else:
            losses = globals()[name](tiny_model().npu(), init_device_mesh("npu", (dist.get_world_size(),)))
        return (summed(torch.stack(losses)) / 2).tolist()


main(recipe)
