"""vllm-ascend's binary. Importing it defines torch.ops._C_ascend."""

import foothill._ops.vllm_ascend  # noqa: F401
