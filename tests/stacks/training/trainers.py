"""Trainers that take over the whole run. The reference is this program on the CPU, with FOOTHILL=0."""

import json
import os
import sys
from pathlib import Path

import torch
from harness import DEVICE, RATE, STEPS, TEXTS, main, save_tokenizer, tiny_model

ON_CPU = {"use_cpu": True, "ddp_backend": "gloo"} if DEVICE == "cpu" else {}
COMMON = {
    "max_steps": STEPS,
    "learning_rate": RATE,
    "per_device_train_batch_size": 2,
    "gradient_accumulation_steps": 2,
    "logging_steps": 1,
    "save_steps": STEPS,
    "report_to": "none",
    "optim": "adamw_torch",
    "bf16": False,
    "fp16": False,
    "disable_tqdm": True,
    "dataloader_num_workers": 0,
    **ON_CPU,
}

if not os.path.exists("model"):
    tiny_model().save_pretrained("model")
    save_tokenizer("model")
    chats = [[{"role": "user", "content": text[:13]}, {"role": "assistant", "content": text[13:]}] for text in TEXTS]
    Path("chats.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))
    Path("texts.json").write_text(
        json.dumps([{"instruction": text[:13], "input": "", "output": text[13:]} for text in TEXTS])
    )
    Path("dataset_info.json").write_text(json.dumps({"texts": {"file_name": "texts.json"}}))
if "trl" in sys.argv:
    import datasets
    import peft
    from trl import SFTConfig, SFTTrainer
if "llamafactory" in sys.argv:
    from llamafactory.train.tuner import run_exp
if "swift" in sys.argv:
    from swift import SftArguments, sft_main


def trl(out):
    torch.manual_seed(0)
    lora = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    data = datasets.Dataset.from_dict({"text": TEXTS})
    SFTTrainer("model", SFTConfig(out, **COMMON), train_dataset=data, peft_config=lora).train()


def llamafactory(out):
    data = {"dataset": "texts", "dataset_dir": ".", "template": "qwen", "stage": "sft", "finetuning_type": "full"}
    fused = {"use_v1_kernels": True} if DEVICE == "npu" else {}
    run_exp({"model_name_or_path": "model", "do_train": True, "output_dir": out, **data, **fused, **COMMON})


def swift(out):
    model = {"model": "model", "model_type": "qwen3", "template": "qwen3", "use_hf": True, "check_model": False}
    data = {"dataset": ["chats.jsonl"], "tuner_type": "full", "torch_dtype": "float32", "add_version": False}
    sft_main(SftArguments(output_dir=out, **model, **data, **COMMON))


def recipe(name):
    globals()[name](out := f"{name}-{DEVICE}")
    if os.environ["RANK"] == "0":
        history = json.loads(Path(out, f"checkpoint-{STEPS}/trainer_state.json").read_text())["log_history"]
        return [entry["loss"] for entry in history if "loss" in entry]
    return None


main(recipe)
