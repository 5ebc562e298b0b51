import inspect
from typing import Any

import torch

from foothill._device import machine, pitfalls


def _takes_the_scaler(optimizer: torch.optim.Optimizer) -> bool:
    parameters = inspect.signature(type(optimizer).step).parameters.values()
    return any(each.name == "grad_scaler" or each.kind is each.VAR_KEYWORD for each in parameters)


class GradScaler(torch.amp.GradScaler):
    """Once one optimizer's gradients have overflowed, all steps are skipped until update().

    With dynamic=False the scale stays as it was given, and no step is skipped.
    """

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        dynamic: bool = True,
        enabled: bool = True,
    ) -> None:
        super().__init__("npu", init_scale, growth_factor, backoff_factor, growth_interval, enabled)
        self._dynamic = dynamic

    def step(self, optimizer: torch.optim.Optimizer, *args: Any, **kwargs: Any) -> float | None:
        if (
            self._enabled
            and getattr(optimizer, "_step_supports_amp_scaling", False)
            and not _takes_the_scaler(optimizer)
        ):
            pitfalls.refuse("fused-step-with-scaler", "GradScaler.step", TypeError)
            vars(optimizer)["_step_supports_amp_scaling"] = False
        return super().step(optimizer, *args, **kwargs)

    def _maybe_opt_step(self, optimizer: torch.optim.Optimizer, optimizer_state: Any, *args: Any, **kwargs: Any) -> Any:
        states = self._per_optimizer_states.values() if machine.settings.follows_device else [optimizer_state]
        if self._dynamic and any(found.item() for state in states for found in state["found_inf_per_device"].values()):
            return None
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | torch.Tensor | None = None) -> None:
        super().update(self._scale if new_scale is None and not self._dynamic and self._enabled else new_scale)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({"dynamic": self._dynamic} if self._enabled else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if self._enabled and "dynamic" not in state_dict:
            pitfalls.refuse("cuda-scaler-state", "GradScaler.load_state_dict", KeyError)
        self._dynamic = state_dict.get("dynamic", True)
