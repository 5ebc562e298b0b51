"""The operators in vllm-ascend's binary, as torch.ops._C_ascend.*. It asks for some, so only built ones exist."""

from foothill._ops.vllm_ascend import experts, norms, runtime  # noqa: F401
from foothill._ops.vllm_ascend.namespace import PLUGIN

PLUGIN.finish()
