"""Pretrained models from Hugging Face give the CPU's outputs, and report no race."""

import pytest
import torch
import transformers
from torch.testing import assert_close

GREEDY = {"max_new_tokens": 6, "do_sample": False}


def tokens():
    return {"input_ids": torch.randint(100, 1000, (2, 9)), "attention_mask": torch.tensor([[1] * 9, [0] * 3 + [1] * 6])}


MODELS = {
    "openai-community/gpt2": ("AutoModelForCausalLM", tokens),
    "google-t5/t5-small": (
        "AutoModelForSeq2SeqLM",
        lambda: {**tokens(), "decoder_input_ids": torch.randint(9, (2, 3))},
    ),
    "sentence-transformers/all-MiniLM-L6-v2": ("AutoModel", tokens),
    "openai/whisper-tiny": (
        "AutoModelForSpeechSeq2Seq",
        lambda: {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": torch.tensor([[50258, 50259]])},
    ),
    "microsoft/resnet-50": ("AutoModelForImageClassification", lambda: {"pixel_values": torch.randn(1, 3, 224, 224)}),
}


@pytest.mark.parametrize("name", MODELS)
def test_pretrained_model(name, watch, cpu_arithmetic):
    loader, make_inputs = MODELS[name]
    model = getattr(transformers, loader).from_pretrained(name).eval()
    torch.manual_seed(0)
    inputs = make_inputs()

    def outputs(device):
        given = {key: value.to(device) for key, value in inputs.items()}
        with torch.no_grad():
            results = [model.to(device)(**given)[0].cpu()]
        given.pop("decoder_input_ids", None)
        return results + ([model.generate(**given, **GREEDY).cpu()] if model.can_generate() else [])

    assert_close(outputs("npu"), outputs("cpu"), rtol=1e-3, atol=1e-3)
    assert watch.ops()
    findings = watch.findings()
    assert findings.races == findings.errors == findings.warnings == []


def test_trainer_fine_tunes_in_fp16_saves_and_resumes(tmp_path, watch):
    ids = torch.randint(64, (24, 12), generator=torch.Generator().manual_seed(0))

    def train(resume):
        transformers.set_seed(0)
        config = transformers.GPT2Config(vocab_size=64, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
        arguments = transformers.TrainingArguments(
            tmp_path,
            fp16=True,
            optim="adamw_torch",
            max_steps=6,
            save_steps=3,
            per_device_train_batch_size=4,
            learning_rate=1e-2,
            logging_steps=1,
        )
        dataset = [{"input_ids": row, "labels": row} for row in ids[:4].repeat(6, 1)]
        trainer = transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=dataset)
        trainer.train(resume_from_checkpoint=resume)
        return trainer

    straight, resumed = train(None), train(str(tmp_path / "checkpoint-3"))
    losses = [entry["loss"] for entry in straight.state.log_history if "loss" in entry]
    assert straight.model.device.type == "npu"
    assert straight.accelerator.scaler.is_enabled()
    assert losses[-1] < losses[0]
    assert_close(resumed.model.state_dict(), straight.model.state_dict())
    findings = watch.findings()
    assert findings.races == findings.errors == findings.warnings == []
