"""Prints the time of a decode step for some batches, and the memory that the engine's processes then have together.

python time_steps.py MODEL OPTIONS_AS_JSON
"""

import json
import sys
import time

import psutil

BATCHES, PROMPT, STEPS = (1, 8, 32), 256, 16


def seconds(engine, batch, tokens):
    sampling = SamplingParams(temperature=0, max_tokens=tokens, detokenize=False, ignore_eos=True)
    began = time.perf_counter()
    engine.generate([{"prompt_token_ids": [7] * PROMPT}] * batch, sampling, use_tqdm=False)
    return time.perf_counter() - began


if __name__ == "__main__":
    from vllm import LLM, SamplingParams

    engine = LLM(sys.argv[1], skip_tokenizer_init=True, enable_prefix_caching=False, **json.loads(sys.argv[2]))
    steps = {batch: (seconds(engine, batch, 4 + STEPS) - seconds(engine, batch, 4)) / STEPS for batch in BATCHES}
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    print(json.dumps({"step_seconds": steps, "host_bytes": sum(each.memory_full_info().pss for each in processes)}))
