"""Gives vLLM's reason to refuse each command, or null. It runs in vLLM's environment."""

import json
import sys

from vllm import platforms
from vllm.config import KVTransferConfig, ParallelConfig, SchedulerConfig
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.platforms.cpu import CpuPlatform
from vllm.utils.argparse_utils import FlexibleArgumentParser

SIZES = (
    *("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "data_parallel_size_local"),
    *("decode_context_parallel_size", "prefill_context_parallel_size", "enable_expert_parallel"),
    *("nnodes", "node_rank"),
)


def refuse(self, message):
    raise ValueError(message)


def check(words):
    given = parser.parse_args(words)
    serve.validate(given)
    SchedulerConfig(
        max_model_len=given.max_model_len,
        is_encoder_decoder=False,
        max_num_seqs=given.max_num_seqs,
        max_num_batched_tokens=given.max_num_batched_tokens,
        enable_chunked_prefill=given.enable_chunked_prefill is not False,
    )
    sizes = {name: value for name in SIZES if (value := getattr(given, name)) is not None}
    ParallelConfig(**sizes, distributed_executor_backend="mp")
    assert isinstance(given.kv_transfer_config, KVTransferConfig | None)


def reason(words):
    try:
        check(words)
    except ValueError as error:
        return str(error)
    return None


platforms.current_platform = CpuPlatform()  # the parser's defaults need some device
FlexibleArgumentParser.error = refuse
parser, serve = FlexibleArgumentParser(), ServeSubcommand()
serve.subparser_init(parser.add_subparsers(dest="subparser"))
print(json.dumps([reason(words) for words in json.load(sys.stdin)]))
