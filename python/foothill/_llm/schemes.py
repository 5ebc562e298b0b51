"""The schemes of quantisation, and the names that tell of them."""

import re
from typing import NamedTuple


class Scheme(NamedTuple):
    bits: int  # of a weight
    arithmetic: str
    scale_bytes: float = 0  # for each group of weights
    group: int = 128
    beside_experts: str | None = None  # what ModelSlim gives the rest of a mixture of experts, if not the same

    def bytes(self, group: int | None = None) -> float:
        """That a weight takes. A `group` of 0 or less is a whole channel, whose scale is next to nothing."""
        group = self.group if group is None else group
        return self.bits / 8 + (self.scale_bytes / group if group > 0 else 0)


FP8, FP4 = "float8_e4m3fn", "float4_e2m1fn_x2"
SCHEMES = {
    "bf16": Scheme(16, "bfloat16"),
    "fp16": Scheme(16, "float16"),
    "w8a16": Scheme(8, "bfloat16"),
    "w8a8": Scheme(8, "int8"),
    "fp8": Scheme(8, FP8),
    "w8a8-mxfp8": Scheme(8, FP8, 1, 32),
    "w4a16": Scheme(4, "bfloat16", 4, 128, "bf16"),
    "nvfp4": Scheme(4, "bfloat16", 1, 16),
    "w4a8": Scheme(4, "int8", 8, 256, "w8a8"),
    "w4a8-mxfp": Scheme(4, FP8, 1, 32, "w8a8-mxfp8"),
    "w4a4": Scheme(4, "int4", 4, 0, "w8a8"),
    "w4a4-mxfp4": Scheme(4, FP4, 1, 32, "w8a8-mxfp8"),
}  # the widest first
CACHE_BITS = {"bf16": 16, "fp16": 16, "int8": 8, "fp8": 8}

# The first that is found in a name holds: its scheme, and the method that such checkpoints have.
_NAMES = (
    (r"w4a4.*mxfp|mxfp.*w4a4", "w4a4-mxfp4", "ascend"),
    (r"w4a8.*mxfp|mxfp.*w4a8", "w4a8-mxfp", "ascend"),
    (r"w8a8.*mxfp|mxfp8", "w8a8-mxfp8", "ascend"),
    (r"w8a8[-_]?fp8|fp8[-_]w8a8", "fp8", "fp8"),
    (r"w16a16", "bf16", None),
    (r"w\d{1,2}a(4|8|16)", None, "ascend"),
    (r"w4afp8", "w4a8", None),
    (r"mxfp4", "w4a16", "mxfp4"),
    (r"fp4", "nvfp4", "modelopt"),
    (r"(awq|gptq).*(int8|8bit)|(int8|8bit).*(awq|gptq)", "w8a16", None),
    (r"awq|gptq|(?<![a-z]{2})int4(?!\d)", "w4a16", None),
    (r"(?<![a-z]{2})int8(?!\d)", "w8a8", "ascend"),
    (r"fp8", "fp8", "fp8"),
    (r"bf16|bfloat16", "bf16", None),
    (r"fp16|float16", "fp16", None),
)
_MAKERS = {"awq": "awq", "gptq": "gptq", r"compress(or|ed)|quantized\.w": "compressed-tensors"}
_SPELLINGS = {"none": "bf16", "disabled": "bf16", "bfloat16": "bf16", "float16": "fp16", "half": "fp16", "c8": "int8"}


def _told_by(name: str) -> tuple[str | None, str | None]:
    for folder in reversed(name.lower().split("/")):
        for pattern, scheme, method in _NAMES:
            if found := re.search(pattern, folder):
                return scheme or found[0], next((_MAKERS[each] for each in _MAKERS if re.search(each, folder)), method)
    return None, None


def scheme_in(name: str) -> str | None:
    """The quantisation that a name such as Qwen3-32B-W8A8 tells of. In a path, the last folder that tells holds."""
    return _told_by(name)[0]


def method_in(name: str) -> str | None:
    return _told_by(name)[1]


def cache_in(name: str) -> str | None:
    """The cache's type in a name such as GLM-4.7-W8A8C8."""
    if not re.search(r"w\d{1,2}a\d{1,2}[-_]?c8", name.lower()):
        return None
    return "fp8" if "mxfp" in name.lower() else "int8"


def spelling(text: str) -> str:
    """The usual name of a scheme or of a cache's type."""
    plain = re.sub(r"[-_](dynamic|static|e\dm\d\w*)$", "", text.strip().lower())
    return _SPELLINGS.get(plain, plain.replace("_", "-"))


def narrowest(schemes: set[str]) -> str:
    """What a checkpoint that mixes them is called. One that is not known comes first, so that it is refused."""
    unknown = schemes - SCHEMES.keys()
    return min(unknown) if unknown else max(schemes, key=list(SCHEMES).index)
