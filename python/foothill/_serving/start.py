"""A pool that is about to start, and its release: what the rules of the engines are judged on."""

import dataclasses
import re

from foothill import _core
from foothill._llm.config import Model
from foothill._serving.engines import version_of
from foothill._serving.settings import Given, Settings
from foothill._serving.vllm_options import SPECULATION, object_in, options_in

_OLDEST_CHECKED, _NEWEST_CHECKED = (0, 23), "0.35"
# Each with the first release that is known to lack it.
REMOVED_OPTIONS = {
    **dict.fromkeys(("swap-space", "disable-log-requests", "rope-theta", "preemption-mode"), (0, 23)),
    **dict.fromkeys(("num-scheduler-steps", "guided-decoding-backend", "max-seq-len-to-capture"), (0, 23)),
    **dict.fromkeys(("enable-reasoning", "use-v2-block-manager", "cuda-graph-sizes"), (0, 23)),
    "task": (0, 35),  # 0.23 lacks it too, but its own manual has it
    **dict.fromkeys(("max-num-partial-prefills", "max-long-partial-prefills", "calculate-kv-scales"), (0, 35)),
}
_STRICT_CONNECTORS = re.compile(r"MooncakeConnectorV1|MooncakeHybrid|MooncakeLayerwise")


def has_reached(settings: Settings, release: tuple[int, int]) -> bool:
    """A command that names no release may be a year old, so what only later ones refuse is not held against it."""
    return (version_of(settings) or _OLDEST_CHECKED) >= release


def strictly(settings: Settings) -> Settings:
    """For a command that is yet to be written, no release means the newest."""
    if settings.engine != "vllm" or version_of(settings):
        return settings
    return settings.replace(engine_version=_NEWEST_CHECKED, prefill=settings.prefill and strictly(settings.prefill))


def removed_options(settings: Settings) -> set[str]:
    return {name for name, release in REMOVED_OPTIONS.items() if has_reached(settings, release)}


def is_sparse(model: Model) -> bool:
    return any(layers.mixer.index_top and layers.mixer.form == _core.Form.latent for layers in model.architecture.stack)


@dataclasses.dataclass
class Start:
    pool: Settings
    is_split: bool
    model: Model
    chip: _core.Chip
    given: Given
    cache_tokens: float

    @property
    def length(self) -> int:
        return self.pool.max_model_len or 0

    @property
    def tokens(self) -> int:
        return self.pool.max_num_batched_tokens or 0

    @property
    def dcp(self) -> int:
        return self.pool.dcp or 1

    @property
    def pcp(self) -> int:
        return self.pool.pcp or 1

    @property
    def scheme(self) -> str:
        return self.pool.quant or self.model.quant

    @property
    def is_latent(self) -> bool:
        return any(layers.mixer.form == _core.Form.latent for layers in self.model.architecture.stack)

    @property
    def key_heads(self) -> int:
        mixers = (layers.mixer for layers in self.model.architecture.stack)
        return min((mixer.key_heads for mixer in mixers if mixer.form == _core.Form.softmax), default=1)

    @property
    def pulls_from(self) -> Settings | None:
        """The prefill pool, if this one decodes through a connector that limits their layouts."""
        return (
            self.pool.prefill
            if not self.given.transfer or _STRICT_CONNECTORS.search(str(self.given.transfer))
            else None
        )

    @property
    def drafts_by_mtp(self) -> bool:
        """With layers of the model's own checkpoint."""
        if not (self.pool.draft_tokens and "mtp" in (self.pool.draft_method or "")):
            return False
        return not object_in(self.given.other_arguments, SPECULATION).get("model")

    @property
    def removed(self) -> str:
        names = {option.name for option in options_in(self.given.other_arguments)}
        return ", ".join(f"--{name}" for name in sorted(names and names & removed_options(self.pool)))
