from typing import Any

import torch
from torch import Tensor

from mindiesd._checks import check_choice, check_dims, check_type
from mindiesd.utils import ParametersInvalid


def _check(query: Tensor, key: Tensor, value: Tensor, layout: str, heads: int, key_heads: int) -> None:
    check_choice(("BNSD", "BSND", "BSH"), input_layout=layout)
    check_dims((len(layout),), query=query, key=key, value=value)
    check_type(int, num_query_heads=heads, num_key_value_heads=key_heads)
    if heads < 1 or key_heads < 0 or heads % (key_heads or heads):
        raise ParametersInvalid(f"num_query_heads={heads} must be a multiple of num_key_value_heads={key_heads}.")
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        count = heads if name == "query" else key_heads or heads
        fits = tensor.shape[2] % count == 0 if layout == "BSH" else tensor.shape[layout.index("N")] == count
        if not fits or (len(tensor), tensor.dtype) != (len(query), query.dtype):
            raise ParametersInvalid(
                f"As {layout}, {name} must have {count} heads and the query's batch size and dtype, "
                f"but is {tensor.dtype} {list(tensor.shape)}."
            )
    if key.shape[:-1] != value.shape[:-1]:
        raise ParametersInvalid(f"key {list(key.shape)} and value {list(value.shape)} must have one sequence length.")


def fused_infer_attention_score_v2(query: Tensor, key: Tensor, value: Tensor, **kwargs: Any) -> Any:
    heads = kwargs.get("num_query_heads", 1), kwargs.get("num_key_value_heads", 0)
    _check(query, key, value, kwargs.get("input_layout", "BSH"), *heads)
    # A dtype of PyTorch's says no more than its tensor does.
    said = [name for name, given in kwargs.items() if isinstance(given, torch.dtype) and name != "out_dtype"]
    options = {name: given for name, given in kwargs.items() if name not in (*said, "quant_scale_p")}
    return torch.ops.mindiesd.fused_infer_attention_score_v2(query, key, value, **options)
