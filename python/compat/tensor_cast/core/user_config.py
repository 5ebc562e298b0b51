import dataclasses


@dataclasses.dataclass
class UserInputConfig:
    """Any other field of the vendor's raises a TypeError that names it."""

    device: str = "TEST_DEVICE"
    model_id: str = ""
    num_queries: int = 0
    query_len: int = 0
    context_length: int = 0
    decode: bool = False
    world_size: int = 1
    tp_size: int = 1
    dp_size: int | None = None
    pp_size: int = 1
    ep_size: int = 1
    quantize_linear_action: str = "W8A8_DYNAMIC"
    quantize_attention_action: str = "DISABLED"
    reserved_memory_gb: float = 0
    prefix_cache_hit_rate: float = 0
    # A step is always priced as the fused kernels that an engine runs.
    do_compile: bool = False
    allow_graph_break: bool = False
    num_mtp_tokens: int = 0
    num_hidden_layers_override: int = 0
    quantize_lmhead: bool = False
    quantize_non_expert_linear_action: str = "DISABLED"
    dcp_size: int = 1
    o_proj_tp_size: int | None = None
    o_proj_dp_size: int | None = None
    mlp_tp_size: int | None = None
    mlp_dp_size: int | None = None
    lmhead_tp_size: int | None = None
    lmhead_dp_size: int | None = None
    moe_tp_size: int | None = None
    moe_dp_size: int = 1
    word_embedding_tp: str | None = None
    enable_redundant_experts: bool = False
    enable_shared_expert_tp: bool = False
    image_batch_size: int | None = None
    image_height: int | None = None
    image_width: int | None = None
    vision_tp_size: int = 1
