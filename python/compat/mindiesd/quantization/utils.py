import contextvars

from mindiesd.utils import ParametersInvalid

_step = contextvars.ContextVar[int | None]("timestep", default=None)


class TimestepManager:
    """Tells quantised layers which denoising step this thread is at."""

    @staticmethod
    def set_timestep_idx(cur_timestep: int) -> None:
        if not isinstance(cur_timestep, int) or cur_timestep < 0:
            raise ParametersInvalid(f"The timestep index must be an integer from 0 on, but is {cur_timestep!r}.")
        _step.set(cur_timestep)

    @staticmethod
    def get_timestep_idx() -> int | None:
        return _step.get()
