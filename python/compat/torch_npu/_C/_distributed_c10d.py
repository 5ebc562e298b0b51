from typing import Any

from torch._C._distributed_c10d import Backend


class ProcessGroupHCCL:
    """Groups are made by torch.distributed.init_process_group("hccl") and new_group()."""

    class Options(Backend.Options):
        """These size the real library's buffers and choose its algorithms; no value or order depends on them."""

        def __init__(self) -> None:
            super().__init__("hccl")
            self.is_high_priority_stream = False
            self.hccl_config: dict[str, Any] = {}
            self.group_id = ""
