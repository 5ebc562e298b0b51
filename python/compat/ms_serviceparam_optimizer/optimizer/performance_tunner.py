import dataclasses

from foothill._tuning.fitness import Fitness
from ms_serviceparam_optimizer.config.config import PerformanceIndex


@dataclasses.dataclass(eq=False)
class PerformanceTuner(Fitness):
    ttft_penalty: float = 3
    tpot_penalty: float = 3
    success_rate_penalty: float = 5
    ttft_slo: float = 0.5
    tpot_slo: float = 0.05
    success_rate_slo: float = 1
    generate_speed_target: float = 5300

    def minimum_algorithm(self, performance_index: PerformanceIndex) -> float:
        index = performance_index
        return self.of(index.generate_speed, index.time_to_first_token, index.time_per_output_token, index.success_rate)
