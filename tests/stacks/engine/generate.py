"""Fails unless vLLM gives a tiny model's saved tokens.

python generate.py FOLDER OPTIONS_AS_JSON
"""

import json
import sys
from pathlib import Path

SMALL = {
    "skip_tokenizer_init": True,
    "max_model_len": 256,
    "max_num_seqs": 4,
    "max_num_batched_tokens": 128,
    "kv_cache_memory_bytes": 1 << 25,
}

if __name__ == "__main__":
    from vllm import LLM, SamplingParams

    answers = json.loads(Path(sys.argv[1], "answers.json").read_text())
    engine = LLM(sys.argv[1], **SMALL | json.loads(sys.argv[2]))
    prompts = [{"prompt_token_ids": answer["prompt"]} for answer in answers]
    expected = [answer["tokens"] for answer in answers]
    for _ in range(2):  # the second time from the prefix cache
        results = engine.generate(prompts, SamplingParams(temperature=0, max_tokens=len(expected[0]), detokenize=False))
        found = [list(result.outputs[0].token_ids) for result in results]
        assert found == expected, f"wrong tokens: {found} != {expected}"
