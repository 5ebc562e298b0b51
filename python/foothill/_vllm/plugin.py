"""What vllm-ascend needs besides torch_npu and Triton."""

from foothill._hooks import placeholders
from foothill._hooks.after_import import after_import
from foothill._vllm import host

# It imports these for every model, and calls them for those with linear attention.
_LINEAR_ATTENTION = (
    "causal_conv1d_fn",
    "causal_conv1d_update",
    "chunk_kda_fwd",
    "recurrent_gated_delta_rule",
    "recurrent_kda",
)


def install() -> None:
    host.install()
    placeholders.offer("acl.rt", "memcpy")  # for sleep mode
    after_import("vllm_ascend", lambda: placeholders.offer("fla_npu.ops.ascendc", *_LINEAR_ATTENTION))
