import json

from foothill._device import machine


def _so_far() -> int:
    return round(sum(op["total"]["cube_flops"] for op in json.loads(machine.record())["ops"]))


class FlopsCounter:
    """Counts the arithmetic of the cube cores: products, convolutions and attention."""

    def __init__(self) -> None:
        self._counts = [0, 0]
        self._since: int | None = None
        self._paused = False

    def get_flops(self) -> list[int]:
        """Since start(): without what ran while paused, and with it."""
        if self._since is not None:
            now = _so_far()
            fresh, self._since = now - self._since, now
            self._counts = [self._counts[0] + (0 if self._paused else fresh), self._counts[1] + fresh]
        return list(self._counts)

    def start(self) -> None:
        self.get_flops()
        self._since = _so_far()

    def stop(self) -> None:
        self._counts, self._since, self._paused = [0, 0], None, False

    def pause(self) -> None:
        self.get_flops()
        self._paused = True

    def resume(self) -> None:
        self.get_flops()
        self._paused = False
