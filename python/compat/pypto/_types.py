"""The enumerations, and typed scalars."""

import dataclasses
import enum
import re

from foothill._tile.scalars import Scalar


class DataType(enum.Enum):
    DT_INT4 = 0
    DT_INT8 = 1
    DT_INT16 = 2
    DT_INT32 = 3
    DT_INT64 = 4
    DT_FP8 = 5
    DT_FP16 = 6
    DT_FP32 = 7
    DT_BF16 = 8
    DT_HF4 = 9
    DT_HF8 = 10
    DT_UINT8 = 11
    DT_UINT16 = 12
    DT_UINT32 = 13
    DT_UINT64 = 14
    DT_BOOL = 15
    DT_DOUBLE = 16
    DT_FP8E5M2 = 17
    DT_FP8E4M3 = 18
    DT_FP8E8M0 = 19
    DT_FP4_E2M1X2 = 20
    DT_FP4_E1M2X2 = 21
    DT_FP4_E2M1 = 22
    DT_FP4_E1M2 = 23
    DT_BOTTOM = 24


class TileOpFormat(enum.Enum):
    TILEOP_ND = 0
    TILEOP_NZ = 1


class StatusType(enum.Enum):
    DYNAMIC = 0
    STATIC = 1
    DYN = DYNAMIC


class CastMode(enum.IntEnum):
    CAST_NONE = 0
    CAST_RINT = 1
    CAST_ROUND = 2
    CAST_FLOOR = 3
    CAST_CEIL = 4
    CAST_TRUNC = 5
    CAST_ODD = 6


class SaturationMode(enum.IntEnum):
    ON = 0
    OFF = 1


class PrecisionType(enum.IntEnum):
    INTRINSIC = 0
    HIGH_PRECISION = 1


class ReLuType(enum.IntEnum):
    NO_RELU = 0
    RELU = 1


class TransMode(enum.IntEnum):
    CAST_NONE = 0
    CAST_RINT = 1
    CAST_ROUND = 2


class TopKAlgo(enum.IntEnum):
    MERGE_SORT = 0
    RADIX_SELECT = 1


# Only operators that foothill does not have, or that have no public form, take these.
AtomicType = enum.IntEnum("AtomicType", "SET ADD", start=0)
DequantScaleRoundingMode = enum.IntEnum("DequantScaleRoundingMode", "ROUND_UP ROUND_DOWN", start=0)
OpType = enum.IntEnum("OpType", "EQ NE LT LE GT GE", start=0)
OutType = enum.IntEnum("OutType", "BOOL BIT", start=0)
ReduceMode = enum.IntEnum("ReduceMode", "ATOMIC_ADD", start=0)
ScatterMode = enum.IntEnum("ScatterMode", "NONE ADD MULTIPLY", start=0)


class CachePolicy(enum.IntEnum):
    PREFETCH = 0
    NONE_CACHEABLE = 1


class RunMode(enum.IntEnum):
    NPU = 0
    SIM = 1


class CompStage(enum.IntEnum):
    ALL_COMPLETE = 0
    TENSOR_GRAPH = 1
    TILE_GRAPH = 2
    EXECUTE_GRAPH = 3
    CODEGEN_INSTRUCTION = 4
    CODEGEN_BINARY = 5


@dataclasses.dataclass(frozen=True)
class Element:
    dtype: DataType
    value: float | Scalar

    def base(self) -> "Element":
        return self


def bytes_of(dtype: DataType) -> int:
    """Types of 4 bits count as one byte."""
    bits = re.search(r"\d+", dtype.name)
    return max(1, int(bits[0]) // 8) if bits else 8 if dtype is DataType.DT_DOUBLE else 1


def is_integral(dtype: DataType) -> bool:
    return "INT" in dtype.name


DT_INT4 = DataType.DT_INT4
DT_INT8 = DataType.DT_INT8
DT_INT16 = DataType.DT_INT16
DT_INT32 = DataType.DT_INT32
DT_INT64 = DataType.DT_INT64
DT_FP8 = DataType.DT_FP8
DT_FP16 = DataType.DT_FP16
DT_FP32 = DataType.DT_FP32
DT_BF16 = DataType.DT_BF16
DT_HF4 = DataType.DT_HF4
DT_HF8 = DataType.DT_HF8
DT_UINT8 = DataType.DT_UINT8
DT_UINT16 = DataType.DT_UINT16
DT_UINT32 = DataType.DT_UINT32
DT_UINT64 = DataType.DT_UINT64
DT_BOOL = DataType.DT_BOOL
DT_DOUBLE = DataType.DT_DOUBLE
DT_FP8E5M2 = DataType.DT_FP8E5M2
DT_FP8E4M3 = DataType.DT_FP8E4M3
DT_FP8E8M0 = DataType.DT_FP8E8M0
DT_FP4_E2M1X2 = DataType.DT_FP4_E2M1X2
DT_FP4_E1M2X2 = DataType.DT_FP4_E1M2X2
DT_FP4_E2M1 = DataType.DT_FP4_E2M1
DT_FP4_E1M2 = DataType.DT_FP4_E1M2
DT_BOTTOM = DataType.DT_BOTTOM
DYNAMIC = DYN = StatusType.DYNAMIC
STATIC = StatusType.STATIC
ROUND_UP, ROUND_DOWN = DequantScaleRoundingMode
