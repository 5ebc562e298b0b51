from collections.abc import Callable
from typing import Any, NamedTuple

from foothill._device import pitfalls
from foothill._diffusion.caches import CacheError, DeltaCache, ResultCache, Schedule
from mindiesd.cache_agent.cache import CacheConfig
from mindiesd.utils import ConfigError, ModelExecError, ParametersInvalid

_CALL = "mindiesd.CacheAgent"
_ATTENTION, _BLOCKS = "attention_cache", "dit_block_cache"


class Position(NamedTuple):
    step: int
    block: int


def _check(config: CacheConfig) -> None:
    if config.method not in (_ATTENTION, _BLOCKS):
        raise ConfigError(f"method must be {_ATTENTION!r} or {_BLOCKS!r}, but is {config.method!r}.")
    least = {"blocks_count": 1, "steps_count": 1, "step_interval": 1, "step_start": 0, "block_start": 0}
    least |= {"step_end": config.step_start, "block_end": config.block_start}
    for name, bound in least.items():
        if not isinstance(value := getattr(config, name), int) or value < bound:
            raise ConfigError(f"{name} must be an integer of at least {bound}, but is {value!r}.")
    if config.method == _BLOCKS and config.block_end > config.blocks_count:
        raise ConfigError(f"block_end must be at most blocks_count={config.blocks_count}, but is {config.block_end}.")


def _note_defects(config: CacheConfig, schedule: Schedule) -> None:
    if config.block_end - config.block_start == 1:
        pitfalls.note("block-cache-defect", _CALL, "the range holds one block")
    later = range(schedule.last_step + 1, min(schedule.steps, schedule.last_step + 3))
    if any((step - schedule.first_step) % schedule.interval for step in later):
        pitfalls.note("block-cache-defect", _CALL, f"the device goes on reusing after step_end={config.step_end}")


class CacheAgent:
    """`position`, `hits`, `misses` and `reset` are foothill's own."""

    def __init__(self, config: CacheConfig) -> None:
        _check(config)
        self._config = config
        self._is_off = (
            config.step_interval == 1
            or config.step_start >= config.steps_count
            or config.block_start >= config.blocks_count
            or config.step_start == config.step_end
            or config.block_start == config.block_end
        )
        schedule = Schedule(
            config.blocks_count, config.steps_count, config.step_start, config.step_end, config.step_interval
        )
        self._cache: ResultCache | DeltaCache = ResultCache(schedule, _CALL)
        if config.method == _BLOCKS and not self._is_off:
            self._cache = DeltaCache(schedule, _CALL, range(config.block_start, config.block_end))
            _note_defects(config, schedule)

    @property
    def position(self) -> Position:
        """The step and block that the next call will be taken for."""
        return Position(self._cache.step, self._cache.block)

    @property
    def hits(self) -> int:
        return self._cache.hits

    @property
    def misses(self) -> int:
        return self._cache.misses

    def reset(self) -> None:
        """Goes back to the first step, and forgets what was cached and counted."""
        self._cache.restart()
        self._cache.hits = self._cache.misses = 0

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not callable(function):
            raise ParametersInvalid(f"function must be callable, but is of type {type(function).__name__}.")
        if self._is_off:
            return function(*args, **kwargs)
        if isinstance(self._cache, ResultCache):
            return self._cache(function, args, kwargs)

        states = [kwargs.pop("hidden_states", None), kwargs.pop("encoder_hidden_states", None)]
        if states[0] is None:
            raise ParametersInvalid("The block cache needs a tensor as the keyword argument hidden_states.")
        try:
            return self._cache(function, [state for state in states if state is not None], args, kwargs)
        except CacheError as error:
            if error.are_tensors and error.count == 2:
                raise ParametersInvalid("A block with two outputs needs the keyword encoder_hidden_states.") from None
            raise ModelExecError(str(error)) from None
