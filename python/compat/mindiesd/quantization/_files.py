"""The two files of a quantised model: a JSON description, and the safetensors file beside it."""

import os
import re
from pathlib import Path

import torch

from foothill._io import reading
from foothill._io.errors import InputError
from mindiesd.utils import ConfigError, ParametersInvalid

MAX_DESCRIPTION_BYTES = 32 << 20
TYPE_KEY = "model_quant_type"


def read_description(path: object) -> dict[str, object]:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path).strip():
        raise ConfigError(f"quant_des_path must be the path of a quant_model_description JSON file, but is {path!r}.")
    if not os.path.isfile(path):
        raise ConfigError(f"{path}: there is no such file; give the quant_model_description JSON file.")
    try:
        description = reading.read_json(Path(path), MAX_DESCRIPTION_BYTES)
    except InputError as error:
        raise ParametersInvalid(f"{error}.") from None
    kind = description.get(TYPE_KEY) if isinstance(description, dict) else None
    if not isinstance(kind, str) or not re.fullmatch(r"\w{1,64}", kind):
        raise ParametersInvalid(f'{path}: must be a JSON object with a name such as "W8A8" under "{TYPE_KEY}".')
    return dict(description)


def read_weights(description: str | os.PathLike[str], kind: str) -> dict[str, torch.Tensor]:
    """A rank's own file comes before the one for all."""
    import safetensors.torch

    rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
    stem = f"quant_model_weight_{kind.lower()}"
    names = [f"{stem}_{rank}.safetensors", f"{stem}.safetensors"][:: 1 if torch.distributed.is_initialized() else -1]
    paths = [Path(description).with_name(name) for name in names]
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise ParametersInvalid(f"{description}: its weights must lie beside it, as {' or '.join(names)}.")
    try:
        return safetensors.torch.load_file(path)
    except (safetensors.SafetensorError, OSError, RuntimeError) as error:
        raise ParametersInvalid(f"{path}: is not a safetensors file: {error}.") from None
