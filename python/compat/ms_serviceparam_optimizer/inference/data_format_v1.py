"""The records of the static files. Values are kept as the files have them, and misspelt names are the vendor's."""

from collections import namedtuple

HardWare = namedtuple("HardWare", "cpu_count cpu_mem soc_name npu_mem", defaults=(0, 0, "", 0))
EnvField = namedtuple(
    "EnvField",
    "atb_llm_razor_attention_enable atb_llm_razor_attention_rope bind_cpu mies_use_mb_swapper "
    "mies_pecompute_threshold mies_tokenizer_sliding_window_size atb_llm_lcoc_enable lccl_deterministic "
    "hccl_deterministic atb_matmul_shuffle_k_enable",
)
MindieConfig = namedtuple(
    "MindieConfig",
    "cache_block_size mindie__max_seq_len world_size cpu_mem_size npu_mem_size max_prefill_tokens "
    "max_prefill_batch_size max_batch_size",
)
ModelConfig = namedtuple(
    "ModelConfig",
    "architectures hidden_act initializer_range intermediate_size max_position_embeddings model_type "
    "num_attention_heads num_hidden_layers tie_word_embeddings torch_dtype use_cache vocab_size quantize "
    "quantization_config",
)
ModelStruct = namedtuple(
    "ModelStruct",
    "total_param_num total_param_size embed_tokens_param_size_rate self_attn_param_size_rate mlp_param_size_rate "
    "input_layernorm_param_size_rate post_attention_layernorm_param_size_rate norm_param_size_rate "
    "lm_head_param_size_rate",
    defaults=(0, 0, 0, 0, 0, 0, 0, 0, 0),
)
ModelOpField = namedtuple(
    "ModelOpField",
    "op_name call_count input_count input_dtype input_shape output_count output_dtype output_shape host_setup_time "
    "host_execute_time kernel_execute_time aic_cube_fops aiv_vector_fops",
)
BatchField = namedtuple("BatchField", "batch_stage batch_size total_need_blocks total_prefill_token max_seq_len")
RequestField = namedtuple("RequestField", "input_length need_blocks output_length")
