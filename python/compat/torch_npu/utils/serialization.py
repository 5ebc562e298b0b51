from typing import Any

import torch


def save_async(obj: object, f: Any, *args: Any, model: torch.nn.Module | None = None, **kwargs: Any) -> None:
    """Takes what torch.save does. The file is complete on return, so `model` has nothing to wait for."""
    if not kwargs.get("_use_new_zipfile_serialization", True):
        raise RuntimeError("save_async writes only zip files, so _use_new_zipfile_serialization must be True")
    torch.save(obj, f, *args, **kwargs)
