"""What is to be generated, and with which settings."""

import dataclasses

ATTENTIONS = ("dense", "laser", "sparse", "block-sparse", "8-bit")
CACHES = ("attention", "block")
OFFLOADS = ("blocks", "model")


@dataclasses.dataclass(frozen=True)
class Job:
    height: int
    width: int
    frames: int
    text_len: int
    steps: int
    guidance: bool  # a step has a second pass, on the negative prompt
    batch: int = 1
    source_tokens: int = 0  # of the images that are edited
    ulysses: int = 1
    guidance_parallel: bool = False
    dtype: str = "bfloat16"
    quant: str | None = None  # of the blocks' linear layers
    compile: bool = False
    attention: str = "dense"
    sparsity: float = 0
    sparse_block: int = 128
    cache: str | None = None
    cache_hits: int = 0  # steps
    cache_blocks: range | None = None  # all, if none
    offload: str | None = None

    @property
    def devices(self) -> int:
        return self.ulysses * (2 if self.guidance_parallel else 1)

    @property
    def passes(self) -> int:
        """That a device makes in a step."""
        return 2 if self.guidance and not self.guidance_parallel else 1
