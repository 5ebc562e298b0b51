"""`foothill estimate`, for whichever kind of model it is given."""

import contextlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from foothill._denoising import estimate as denoising
from foothill._denoising.models import INDEX, is_of_language, is_pipeline
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._llm import estimate as language
from foothill._llm import hubs

_OF_LANGUAGE, _OF_DIFFUSION = (inspect.signature(each.estimate).parameters for each in (language, denoising))


def _with_own_options(function: Callable[..., Json], what: str, model: str, options: dict[str, Any]) -> Json:
    others = (_OF_LANGUAGE.keys() | _OF_DIFFUSION.keys()) - inspect.signature(function).parameters.keys()
    if foreign := [f"--{name.replace('_', '-')}" for name in options if name in others]:
        raise InputError(f"{', '.join(foreign)}: not for {model}, which is {what}")
    return function(model, **options)


def estimate(model: str, **options: Any) -> Json:
    """Predicts the time and memory of a language model's batch, or of a diffusers pipeline's picture or video."""
    given = {name: value for name, value in options.items() if value is not None}
    is_id = not os.path.exists(model) and not model.endswith(".json") and hubs.is_id(model)
    if os.path.exists(model):
        is_diffusion = is_pipeline(Path(model))
    else:
        is_diffusion = bool(given.keys() - _OF_LANGUAGE.keys() or (is_id and hubs.cached(model, INDEX)))
    if is_diffusion:
        return _with_own_options(denoising.estimate, "a diffusion model", model, given)
    try:
        return _with_own_options(language.estimate, "no diffusers pipeline", model, given)
    except InputError as error:
        # On a hub, a pipeline has no config.json, or one that says nothing.
        config = hubs.cached(model, hubs.CONFIG) if is_id else None
        if isinstance(error, hubs.LacksFileError) or (config and not is_of_language(config)):
            with contextlib.suppress(hubs.LacksFileError):
                return _with_own_options(denoising.estimate, "no language model", model, given)
        raise


estimate.__signature__ = inspect.Signature([*{**_OF_DIFFUSION, **_OF_LANGUAGE}.values()])  # type: ignore[attr-defined]
