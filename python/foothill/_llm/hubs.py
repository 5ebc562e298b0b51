"""A model's small files, from Hugging Face, ModelScope or their caches."""

import contextlib
import os
import re
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path

from foothill._io import writing
from foothill._io.errors import InputError

CONFIG = "config.json"
PATIENCE_SECONDS = 10.0

_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class LacksFileError(InputError):
    """The hub has the model, or may have, but not that file of it."""


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def asks_for_modelscope(variables: Mapping[str, str]) -> bool:
    return variables.get("VLLM_USE_MODELSCOPE", "").lower() in ("1", "true")


def in_modelscope_cache(model: str, file: str = CONFIG) -> Path | None:
    if "/" not in model or not is_id(model):
        return None
    cache = os.path.expanduser(os.environ.get("MODELSCOPE_CACHE") or "~/.cache/modelscope/hub")
    # Its releases differ in the depth, and in how they write a dot.
    names = (model, model.replace(".", "___"))
    folders = (Path(cache, within, name) for within in ("models", "", "hub") for name in names)
    return next((folder for folder in folders if os.path.exists(folder / file)), None)


def _refusal(model: str, reason: str, lacks_file: bool = False) -> InputError:
    return (LacksFileError if lacks_file else InputError)(f"{model}: no such file or folder, and {reason}")


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def _is_missing(error: Exception) -> bool:
    return getattr(getattr(error, "response", None), "status_code", None) == 404


def _why_not(error: Exception, file: str, revision: str | None) -> str:
    from huggingface_hub import constants, utils

    if isinstance(error, utils.GatedRepoError):
        return "it is gated on Hugging Face: accept its terms there, and set HF_TOKEN to a token of that account"
    if isinstance(error, utils.RepositoryNotFoundError):
        return "Hugging Face has no such model. Set HF_TOKEN if it is private, or VLLM_USE_MODELSCOPE=1 for ModelScope"
    if isinstance(error, utils.RevisionNotFoundError):
        return f"it has no revision {revision} on Hugging Face"
    if _is_missing(error):
        return f"Hugging Face has no {file} for it"
    if constants.HF_HUB_OFFLINE:
        return "it is in no cache, and HF_HUB_OFFLINE is set"
    return (
        f"Hugging Face gave no {file} for it: {_first_line(error)}. "
        "Set HF_ENDPOINT to a mirror, or VLLM_USE_MODELSCOPE=1 for ModelScope"
    )


def _from_hugging_face(model: str, revision: str | None, first: str, others: Sequence[str]) -> Path:
    import huggingface_hub as hub

    found = []
    for file in (first, *others):
        try:
            # A download from a mute hub would be tried again for minutes.
            hub.get_hf_file_metadata(hub.hf_hub_url(model, file, revision=revision), timeout=PATIENCE_SECONDS)
            found.append(hub.hf_hub_download(model, file, revision=revision))
        except Exception as error:  # the hub's client has many, and so have the HTTP libraries under it
            if file == first and isinstance(kept := hub.try_to_load_from_cache(model, file, revision=revision), str):
                return Path(kept)
            if file == first or not _is_missing(error):
                lacks_file = _is_missing(error) and not isinstance(error, hub.utils.RepositoryNotFoundError)
                raise _refusal(model, _why_not(error, file, revision), lacks_file) from None
    return Path(found[0])


def _from_modelscope(model: str, revision: str, first: str, others: Sequence[str]) -> Path:
    import httpx
    from huggingface_hub import constants

    domain = os.environ.get("MODELSCOPE_DOMAIN") or "www.modelscope.cn"
    address = f"{domain if '://' in domain else f'https://{domain}'}/api/v1/models/{model}/repo"
    kept = Path(constants.HF_ASSETS_CACHE, "foothill/modelscope", urllib.parse.quote(f"{model}@{revision}", safe=""))
    texts = {}
    try:
        for file in (first, *others):
            asked = {"Revision": revision, "FilePath": file}
            answer = httpx.get(address, params=asked, timeout=PATIENCE_SECONDS, follow_redirects=True)
            if file == first and answer.is_client_error:
                raise _refusal(model, f"ModelScope has no public {first} for it at revision {revision}", True)
            if not answer.is_client_error:
                texts[str(kept / file)] = answer.raise_for_status().text
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        if os.path.exists(kept / first):
            return kept / first
        reason = f"ModelScope gave no config for it: {_first_line(error)}. MODELSCOPE_DOMAIN names another host"
        raise _refusal(model, reason) from None
    for path in texts:
        writing.make_folder(os.path.dirname(path))
    writing.replace_together(texts)
    return kept / first


def config_of(
    model: str, revision: str | None, others: Sequence[str], is_on_modelscope: bool, first: str = CONFIG
) -> Path:
    """The `first` file. Those of the `others` that the model has lie beside it."""
    if revision in (None, "main", "master") and (folder := in_modelscope_cache(model, first)):
        return folder / first
    if is_on_modelscope or asks_for_modelscope(os.environ):
        return _from_modelscope(model, revision or "master", first, others)
    return _from_hugging_face(model, revision, first, others)


def cached(model: str, file: str) -> Path | None:
    import huggingface_hub as hub

    if folder := in_modelscope_cache(model, file):
        return folder / file
    with contextlib.suppress(ValueError):  # no id that it allows
        if isinstance(path := hub.try_to_load_from_cache(model, file), str):
            return Path(path)
    return None
