from collections.abc import Iterable

from mindiesd._checks import check_choice, check_type
from mindiesd.utils import ParametersInvalid


class TimestepPolicyConfig:
    """Which steps quantise activations by stored scales ("static"), and which by their own ("dynamic")."""

    def __init__(self) -> None:
        self._strategies: dict[int | None, str] = {}

    def register(self, step_range: int | Iterable[int], strategy: str) -> None:
        check_type(str, strategy=strategy)
        check_choice(("static", "dynamic"), strategy=strategy)
        steps = list(step_range) if isinstance(step_range, Iterable) else [step_range]
        if not all(isinstance(step, int) and step >= 0 for step in steps):
            raise ParametersInvalid(f"step_range must be a step from 0 on, or a range or list of them: {step_range!r}.")
        self._strategies.update(dict.fromkeys(steps, strategy))

    def get_strategy(self, step: int | None) -> str:
        return self._strategies.get(step, "dynamic")
