"""distilgpt2 generates text on the NPU, from a prompt that a side stream uploads.

As written, the default stream does not wait for that upload. `--wait` adds the missing line.
"""

import sys

import torch
import transformers

import torch_npu  # noqa: F401

NAME = "distilbert/distilgpt2"
PROMPT = "The foothills of the Himalayas are"

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
try:
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float16)
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
except (OSError, ValueError):
    print(f"{NAME} could not be downloaded, so this run uses random weights and prints token ids.")
    tokenizer = None
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)).half()
    prompt = torch.arange(8)[None]

model = model.npu().eval()
prompt = prompt.pin_memory()

side = torch.npu.Stream()
with torch.npu.stream(side):
    ids = prompt.to("npu", non_blocking=True)
if "--wait" in sys.argv:
    torch.npu.current_stream().wait_stream(side)

with torch.profiler.record_function("generate"):
    tokens = model.generate(ids, max_new_tokens=20, no_repeat_ngram_size=2)
print(tokenizer.decode(tokens[0]) if tokenizer else tokens[0].tolist())
