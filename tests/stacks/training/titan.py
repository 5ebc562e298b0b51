"""torchtitan with its NPU plugin. The reference is a plain loop on the CPU, from the same weights and batches."""

import copy
import json
from pathlib import Path

import datasets
import torch
import torch.distributed as dist
import torchtitan_npu.train
from harness import RATE, STEPS, TEXTS, main, save_tokenizer
from torchtitan.config.manager import ConfigManager
from torchtitan.hf_datasets.text_datasets import DATASETS
from torchtitan.models.llama3 import Transformer, TransformerModelArgs, llama3_args
from torchtitan.train import Trainer

OPTIONS = {
    "titan-fsdp": "--model.converters npu_rms_norm",
    "titan-tensor": "--parallelism.tensor_parallel_degree 2 --model.converters npu_rms_norm",
    "titan-context": "--parallelism.context_parallel_degree 2",
    "titan-pipeline": "--parallelism.pipeline_parallel_degree 2",
}
COMMON = f"""--model.name llama3 --model.flavor tiny --model.hf_assets_path tokenizer --training.steps {STEPS}
    --training.seq_len 32 --training.local_batch_size 2 --training.mixed_precision_param float32 --debug.seed 0
    --optimizer.lr {RATE} --lr_scheduler.warmup_steps 0 --lr_scheduler.min_lr_factor 1 --metrics.log_freq 1"""
# As its entry point does.
torchtitan_npu.train._patch_for_parallel_dims_build_mesh()
torchtitan_npu.train._patch_torchtitan_model_reshape_for_broadcast()
SIZES = TransformerModelArgs(dim=64, n_layers=2, n_heads=4, vocab_size=264, multiple_of=32)
llama3_args["tiny"] = copy.copy(SIZES)
DATASETS["c4_test"].loader = lambda _: datasets.Dataset.from_dict({"text": TEXTS})
save_tokenizer("tokenizer")


def from_all(thing):
    dist.all_gather_object(things := [None] * dist.get_world_size(), thing)
    return things


def on_the_cpu(weights, batches):
    model = Transformer(SIZES)
    model.load_state_dict(weights)
    optimizer, losses = torch.optim.AdamW(model.parameters(), RATE, (0.9, 0.95), weight_decay=0.1), []
    for tokens, labels in batches:
        (loss := torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten())).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def recipe(name):
    trainer = Trainer(ConfigManager().parse_args(f"{COMMON} {OPTIONS[name]}".split()))
    own = {key: each for part in trainer.model_parts for key, each in part.state_dict().items()}
    own = {key: (each.full_tensor() if hasattr(each, "full_tensor") else each).cpu() for key, each in own.items()}
    weights = {key: each for part in from_all(own) for key, each in part.items()}
    batches, losses, generate = [], [], trainer.batch_generator

    def noting(data):
        for inputs, labels in generate(data):
            batches.append((inputs["input"].cpu().clone(), labels.cpu().clone()))
            yield inputs, labels

    trainer.batch_generator = noting
    trainer.metrics_processor.log = lambda _, loss, *__, **___: losses.append(float(loss))
    trainer.train()
    if name == "titan-fsdp":
        batches = [tuple(map(torch.cat, zip(*step, strict=True))) for step in zip(*from_all(batches), strict=True)]
    losses = from_all(losses)[-1]
    trainer.close()
    dist.destroy_process_group()
    Path(f"{name}.cpu.json").write_text(json.dumps(on_the_cpu(weights, batches)))
    return losses


main(recipe)
