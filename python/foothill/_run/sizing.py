"""The options of `foothill run` that size a job of many ranks."""

import dataclasses

from foothill import _core
from foothill._install.environment import installed_devices
from foothill._io.errors import InputError
from foothill._processes import implied

MOST_RANKS = 1 << 17
MOST_LIVE = 64


@dataclasses.dataclass(frozen=True)
class Sizing:
    ranks: int | None = None
    live: str | None = None
    stages: int | None = None
    tokens_per_step: int | None = None

    def _live(self, ranks: int) -> list[int]:
        if self.live is not None and self.stages is not None:
            raise InputError("give either --live or --stages")
        if self.stages is not None:
            if not 1 <= self.stages <= MOST_LIVE or ranks % self.stages:
                raise InputError(f"--stages {self.stages}: must divide the {ranks} ranks, and be at most {MOST_LIVE}")
            return list(range(0, ranks, ranks // self.stages))
        words = [word.strip() for word in ("0" if self.live is None else self.live).split(",")]
        if len(words) > MOST_LIVE or not all(
            word.isdecimal() and len(word) < 9 and int(word) < ranks for word in words
        ):
            raise InputError(
                f"--live {self.live!s:.80}: must list at most {MOST_LIVE} ranks from 0 to {ranks - 1}, as in 0,8"
            )
        return sorted(set(map(int, words)))

    def job(self, chip: _core.Chip) -> implied.Job | None:
        if self.tokens_per_step is not None and self.tokens_per_step < 1:
            raise InputError(f"--tokens-per-step {self.tokens_per_step}: must be at least 1")
        if self.ranks is None:
            if self.live is not None or self.stages is not None:
                raise InputError("--live and --stages need --ranks")
            return None
        if not 1 <= self.ranks <= MOST_RANKS:
            raise InputError(f"--ranks {self.ranks}: must be from 1 to {MOST_RANKS:,}")
        live = self._live(self.ranks)
        return implied.Job(self.ranks, live, min(self.ranks, chip.server_devices, installed_devices(chip)), live[0])
