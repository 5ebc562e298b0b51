import dataclasses
from typing import Any


class ProcessGroupHCCL:
    """Groups are made by torch.distributed.init_process_group("hccl") and new_group()."""

    @dataclasses.dataclass
    class Options:
        """These size the real library's buffers and choose its algorithms; no value or order depends on them."""

        is_high_priority_stream: bool = False
        hccl_config: dict[str, Any] = dataclasses.field(default_factory=dict)
        global_ranks_in_group: list[int] = dataclasses.field(default_factory=list)
        group_id: str = ""
