"""A job of which only some ranks run, as `foothill run --ranks` tells each of its processes.

Every interpreter of such a job imports this as it starts.
"""

import dataclasses
import json
import os

RANKS = "_FOOTHILL_RANKS"  # the variable


@dataclasses.dataclass(frozen=True)
class Job:
    size: int
    live: list[int]  # in order
    per_node: int
    own: int = 0

    @staticmethod
    def requested() -> "Job | None":
        text = os.environ.get(RANKS)
        return Job(**json.loads(text)) if text else None

    def environment(self) -> dict[str, str]:
        """What torchrun would give this rank."""
        node, local = divmod(self.own, self.per_node)
        figures = {
            "RANK": self.own,
            "ROLE_RANK": self.own,
            "LOCAL_RANK": local,
            "GROUP_RANK": node,
            "WORLD_SIZE": self.size,
            "ROLE_WORLD_SIZE": self.size,
            "LOCAL_WORLD_SIZE": self.per_node,
            "GROUP_WORLD_SIZE": -(-self.size // self.per_node),
        }
        # No one listens on that port.
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lo"}
        own = {RANKS: json.dumps(dataclasses.asdict(self)), "TORCHELASTIC_RUN_ID": "none"}
        return {name: str(figure) for name, figure in figures.items()} | meeting | own


def take_place() -> None:
    """A launcher such as DeepSpeed's starts a process for each device. One becomes the live rank, and the rest end."""
    job, local = Job.requested(), os.environ.get("LOCAL_RANK", "")
    if job is None or not local.isdecimal():
        return
    if int(local) != job.own % job.per_node:
        os._exit(0)
    os.environ.update(job.environment())
