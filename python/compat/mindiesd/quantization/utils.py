import contextvars

from mindiesd._checks import check_optional
from mindiesd.utils import ParametersInvalid


class TimestepManager:
    """Tells quantised layers which denoising step this thread is at."""

    _timestep_var = contextvars.ContextVar[int | None]("timestep", default=None)
    _timestep_var_max = contextvars.ContextVar[int | None]("last timestep", default=None)

    @classmethod
    def set_timestep_idx(cls, cur_timestep: int | None) -> None:
        check_optional(int, cur_timestep=cur_timestep)
        last = cls._timestep_var_max.get()
        if cur_timestep is not None and (cur_timestep < 0 or (last is not None and cur_timestep > last)):
            end = "on" if last is None else f"to {last}"
            raise ParametersInvalid(f"The timestep index must be from 0 {end}, but is {cur_timestep}.")
        cls._timestep_var.set(cur_timestep)

    @classmethod
    def get_timestep_idx(cls) -> int | None:
        return cls._timestep_var.get()

    @classmethod
    def set_timestep_idx_max(cls, t_idx: int | None) -> None:
        check_optional(int, t_idx=t_idx)
        cls._timestep_var_max.set(t_idx)

    @classmethod
    def get_timestep_idx_max(cls) -> int | None:
        return cls._timestep_var_max.get()
