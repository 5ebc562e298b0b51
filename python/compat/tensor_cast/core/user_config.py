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
