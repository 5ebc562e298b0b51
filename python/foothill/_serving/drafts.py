"""Speculative decoding: what each method of drafting runs, and how often its drafts are kept."""

import dataclasses
from collections.abc import Sequence

from foothill._serving.settings import Settings


@dataclasses.dataclass(frozen=True)
class Method:
    acceptance: tuple[float, ...]  # the chance that a step keeps at least one draft, at least two, and so on
    has_head: bool = True
    at_once: bool = False  # one pass of the head makes all the drafts
    allows_async: bool = True


_MTP = Method((0.9, 0.6, 0.4, 0.2))
_LOOKUP = Method((0.3, 0.2), has_head=False, allows_async=False)  # a guess: it depends wholly on the text
# By a part of vLLM's name; the first that is found counts. The rates are those that vllm-ascend's tests expect.
_METHODS = {
    "eagle3": Method((0.68, 0.4, 0.18)),
    "eagle": Method((0.74, 0.44, 0.29)),
    "dflash": Method((0.6, 0.5, 0.3, 0.2, 0.2, 0.1), at_once=True),
    "dspark": Method((0.73, 0.64, 0.55, 0.49, 0.42), at_once=True),
    "ngram_gpu": dataclasses.replace(_LOOKUP, allows_async=True),
    "ngram": _LOOKUP,
    "suffix": _LOOKUP,
}


def method_named(name: str | None) -> Method:
    return next((method for part, method in _METHODS.items() if part in (name or "")), _MTP)


def head_passes(settings: Settings) -> int:
    """In a step."""
    method = method_named(settings.draft_method)
    return method.has_head * (min(settings.draft_tokens, 1) if method.at_once else settings.draft_tokens)


def extended(rates: Sequence[float], drafts: int) -> list[float]:
    """Each draft beyond the known ones is kept as often, once it is reached, as the last known one."""
    found = [1.0, *rates]
    while 1 < len(found) <= drafts:
        found.append(found[-1] and found[-1] ** 2 / found[-2])
    return found[1 : drafts + 1]
