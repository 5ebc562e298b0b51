"""The vendor optimizer's score of a run."""

import dataclasses
import math


@dataclasses.dataclass
class Fitness:
    """Latencies are in seconds. A penalty of 0 makes its term a constant."""

    ttft_penalty: float
    tpot_penalty: float
    success_rate_penalty: float
    ttft_slo: float
    tpot_slo: float
    success_rate_slo: float
    generate_speed_target: float

    def of(self, speed: float | None, ttft: float | None, tpot: float | None, success_rate: float | None) -> float:
        """Lower is better. A latency that is not known has no term."""
        if speed is None or success_rate is None or speed <= 0 or success_rate <= 0:
            return math.inf
        terms = (
            (0.2, self.ttft_penalty, ttft, self.ttft_slo),
            (0.3, self.tpot_penalty, tpot, self.tpot_slo),
            (0.1, self.success_rate_penalty, self.success_rate_slo, success_rate),
        )
        try:
            return 0.4 * self.generate_speed_target / speed + sum(
                weight * math.exp(penalty * (figure / limit - 1))
                for weight, penalty, figure, limit in terms
                if figure is not None
            )
        except (OverflowError, ZeroDivisionError):
            return math.inf
