#include <algorithm>
#include <iterator>

#include "serving/scheduler.h"

namespace foothill::serving {
namespace {

class BudgetScheduler final : public Scheduler {
 public:
  explicit BudgetScheduler(const Rules& rules) : rules_(rules) {}

  void schedule(Queues& queues, double /*now*/, bool /*prefill*/, Batch& batch) override {
    const bool is_lone = rules_.spares_lone_prompts && queues.running.size() + queues.waiting.size() == 1;
    max_chunk_tokens_ = is_lone ? kUnlimited : rules_.max_chunk_tokens;
    const int budget = continue_running(queues, batch);
    if (batch.shortage == Shortage::none) batch.shortage = admit_waiting(queues, budget, batch);
  }

 private:
  // Returns what is left of the budget.
  int continue_running(Queues& queues, Batch& batch) const {
    int budget = rules_.max_step_tokens;
    const int unseen = queues.is_ahead ? 1 : 0;  // of a decoding sequence's tokens
    for (std::size_t index = 0; index < queues.running.size(); ++index) {
      if (budget == 0) {
        if (batch.shortage == Shortage::none) batch.shortage = Shortage::tokens;
        break;
      }
      Sequence& sequence = *queues.running[index];
      if (sequence.has_ended()) continue;
      const int tokens = std::min({owed_tokens(sequence, rules_), max_chunk_tokens_, budget});
      while (!queues.cache.grow(sequence, slots_for(sequence.computed + tokens, rules_))) {
        batch.shortage = Shortage::memory;
        if (preempt_last(queues) == &sequence) return budget;
      }
      sequence.known = sequence.decoding ? sequence.tokens() - unseen : sequence.computed + tokens;
      if (!sequence.decoding && !sequence.prefix_ids.empty()) queues.cache.publish(sequence, sequence.known);
      batch.entries.push_back({&sequence, tokens});
      budget -= tokens;
    }
    return budget;
  }

  Shortage admit_waiting(Queues& queues, int budget, Batch& batch) const {
    while (!queues.waiting.empty()) {
      if (std::ssize(queues.running) >= rules_.max_running) return Shortage::sequences;
      if (budget == 0) return Shortage::tokens;
      const Sequence& sequence = *queues.waiting.front();
      const int cached = queues.cache.cached_tokens(sequence);
      const int wanted = std::min(sequence.tokens() - cached, max_chunk_tokens_);
      if (!rules_.chunked_prefill && wanted > budget) return Shortage::tokens;
      const int tokens = std::min(wanted, budget);
      if (!start_first_waiting(queues, rules_, cached, tokens, batch)) return Shortage::memory;
      budget -= tokens;
    }
    return Shortage::none;
  }

  static const Sequence* preempt_last(Queues& queues) {
    Sequence* victim = queues.running.back();
    queues.running.pop_back();
    discard_cache(queues, *victim);
    if (!victim->has_ended()) queues.waiting.push_front(victim);
    return victim;
  }

  Rules rules_;
  int max_chunk_tokens_ = kUnlimited;  // of the step that is being scheduled
};

}  // namespace

std::unique_ptr<Scheduler> make_budget_scheduler(const Rules& rules) {
  return std::make_unique<BudgetScheduler>(rules);
}

}  // namespace foothill::serving
