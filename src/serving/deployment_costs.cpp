#include "serving/deployment_costs.h"

#include <array>
#include <memory>

namespace foothill::serving {

StepCosts costs_of(const Deployment& deployment) {
  const auto kept = std::make_shared<const Deployment>(deployment);
  return {
      .tokens = [kept](int count) { return kept->token_seconds(count); },
      .head = [kept](int sampled) { return kept->head_seconds(sampled); },
      .attention =
          [kept](int sequences, int tokens, double cached) {
            return kept->attention_seconds({sequences, tokens, cached});
          },
      .draft =
          [kept](int sequences, int tokens, double cached) {
            return kept->layout().drafts ? kept->draft_seconds({sequences, tokens, cached}) : 0;
          },
      .transfer = [kept](int tokens) { return kept->transfer_seconds(kept->kv_bytes(tokens)); },
      .shared_experts =
          [kept](int tokens) {
            if (kept->layout().ep == 1) return 0.0;
            double seconds = 0;
            for (const PricedWork& each : kept->step_kernels(std::array{Span{1, tokens, 0}}, 0)) {
              if (each.part == Part::experts) seconds += each.times * each.price.seconds;
            }
            return seconds;
          },
      .cache_bytes = [kept](int tokens) { return kept->kv_bytes(tokens); },
  };
}

}  // namespace foothill::serving
