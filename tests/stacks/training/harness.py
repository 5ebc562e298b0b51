"""What the programs of this folder share. `python PROGRAM.py RECIPE...` runs each on two ranks, in the working folder.

Each recipe leaves its losses in RECIPE.DEVICE.json. With RANK set, the program is that one rank of a job.
"""

import json
import multiprocessing.connection
import os
import sys
from pathlib import Path

import torch

DEVICE = "cpu" if os.environ.get("FOOTHILL") == "0" else "npu"
STEPS, RATE = 3, 1e-3
TEXTS = [f"{number} squared is {number * number}, and its half is {number / 2}." for number in range(11, 35)]


def save_tokenizer(folder):
    """One token for each byte."""
    import tokenizers
    import transformers

    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    whole = tokenizers.Tokenizer(tokenizers.models.BPE({letter: at for at, letter in enumerate(letters)}, []))
    whole.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    whole.decoder = tokenizers.decoders.ByteLevel()
    special = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=whole, **special).save_pretrained(folder)


def tiny_model():
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.Qwen3Config(vocab_size=264, num_hidden_layers=2, head_dim=16, use_cache=False, **sizes)
    with torch.device("cpu"):
        return transformers.Qwen3ForCausalLM(config)


def _as_rank(recipe, name, rank):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "MASTER_PORT": 29500}
    os.environ.update({key: str(value) for key, value in place.items()}, MASTER_ADDR="127.0.0.1")
    # They meet in a file, so that nothing listens on that port.
    store = torch.distributed.FileStore(f"{name}.{DEVICE}.store")
    torch.distributed.distributed_c10d.rendezvous = lambda *_, **__: iter([(store, rank, 2)])
    losses = recipe(name)
    if losses is not None and rank == 0:
        Path(f"{name}.{DEVICE}.json").write_text(json.dumps(losses))


def main(recipe):
    torch.set_num_threads(1)
    for name in sys.argv[1:]:
        if "RANK" in os.environ:
            recipe(name)
            continue
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=_as_rank, args=(recipe, name, rank)) for rank in range(2)]
        for rank in ranks:
            rank.start()
        multiprocessing.connection.wait([rank.sentinel for rank in ranks])
        for rank in ranks:
            rank.join(60)
            rank.kill()
        assert [rank.exitcode for rank in ranks] == [0, 0], name
