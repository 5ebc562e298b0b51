"""The names of ATB's operators: those of torch_npu, and those of torch_npu.atb."""

import functools

from foothill._ops import unbuilt
from foothill._ops.atb import OPERATORS

_UNBUILT = (
    "_npu_paged_attention_quant",
    "_npu_quant_rms_norm",
    "_npu_quantize_per_tensor",
    "npu_fused_add_topk_div",
    "npu_mla_preprocess",
)
# torch_npu.atb has the public names, and these.
_NEWER = (
    "_npu_flash_attention_prefix_v2",
    "_npu_flash_attention_v2",
    "_npu_multi_head_latent_attention_get_workspace",
    "_npu_paged_attention_v2",
    "_npu_paged_attention_v2_get_workspace",
)

_ALL = OPERATORS | {name: functools.partial(unbuilt.refuse, name) for name in _UNBUILT}
EXPORTED = {name: own for name, own in _ALL.items() if name.startswith("_") and name not in _NEWER}
IN_ATB = {name: own for name, own in _ALL.items() if name not in EXPORTED}


def _register_atb_extensions() -> None:
    """The operators are registered already."""
