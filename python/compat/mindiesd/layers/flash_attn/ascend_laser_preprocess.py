from typing import Any

from torch import Tensor

from foothill._ops.mindiesd import ops
from mindiesd._checks import check_dims
from mindiesd.utils import ParametersInvalid
from mindiesd.utils.get_platform import is_a5_device


def la_preprocess(query: Tensor, key: Tensor, value: Tensor, align_len: int = 256) -> Any:
    if is_a5_device():
        raise ParametersInvalid("A5 chips lack ascend_laser_preprocess; attention_forward needs none.")
    check_dims((4,), query=query, key=key, value=value)
    if not query.shape[2:] == key.shape[2:] == value.shape[2:]:
        shapes = [list(tensor.shape) for tensor in (query, key, value)]
        raise ParametersInvalid(f"query, key and value must have the same heads, but have shapes {shapes}.")
    return ops.la_preprocess(query, key, value, align_len)


class AscendLaserPreprocess:
    forward_preprocess = staticmethod(la_preprocess)
