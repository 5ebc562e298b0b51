#include <algorithm>
#include <iterator>

#include "serving/scheduler.h"

namespace foothill::serving {
namespace {

constexpr double kShortDelaySeconds = 5e-3;  // a longer one ends early for a full prefill batch

class PhasedScheduler final : public Scheduler {
 public:
  explicit PhasedScheduler(const Rules& rules) : rules_(rules) {}

  bool wants_prefill(const Queues& queues, double now) override {
    if (queues.waiting.empty()) {
      idle_slot_seconds_ = 0;
      return false;
    }
    if (!queues.swapped.empty()) return false;
    switch (rules_.stage_policy) {
      case StagePolicy::prefill_first:
        return has_headroom(queues) && (now >= patience_ends(queues) || full_batch_waits(queues));
      case StagePolicy::throughput:
        return idle_slots_outweigh_a_pause(queues);
      case StagePolicy::least_slack:
        return queues.running.empty() ||
               (now - queues.waiting.front()->queued_seconds) / rules_.prefill_expected_seconds >=
                   (now - last_decode_seconds_) / rules_.decode_expected_seconds;
    }
    return false;
  }

  void schedule(Queues& queues, double now, bool prefill, Batch& batch) override {
    swaps_left_ = rules_.max_swaps_per_step;
    if (prefill) {
      batch.shortage = fill_prefill(queues, now, batch);
    } else {
      last_decode_seconds_ = now;
      fill_decode(queues, now, batch);
    }
  }

  double patience_ends(const Queues& queues) const override {
    return queues.waiting.empty() ? kNever : queues.waiting.front()->queued_seconds + rules_.queue_delay_seconds;
  }

 private:
  bool has_headroom(const Queues& queues) const {
    return 100 * std::int64_t{queues.cache.free_blocks()} >=
           rules_.headroom_percent * std::int64_t{queues.cache.shape().blocks};
  }

  bool full_batch_waits(const Queues& queues) const {
    return rules_.queue_delay_seconds > kShortDelaySeconds && std::ssize(queues.waiting) >= rules_.max_prefill_batch;
  }

  bool idle_slots_outweigh_a_pause(const Queues& queues) {
    const auto running = std::ssize(queues.running);
    // An overfull batch has no idle slots, not a negative number of them.
    idle_slot_seconds_ +=
        rules_.decode_seconds_per_request * std::max<std::ptrdiff_t>(rules_.max_decode_batch - running, 0);
    if (rules_.prefill_seconds_per_request * running > idle_slot_seconds_) return false;
    idle_slot_seconds_ = 0;
    return true;
  }

  Shortage fill_prefill(Queues& queues, double now, Batch& batch) {
    int budget = rules_.max_step_tokens;
    while (!queues.waiting.empty()) {
      if (std::ssize(batch.entries) >= rules_.max_prefill_batch || std::ssize(queues.running) >= rules_.max_running) {
        return Shortage::sequences;
      }
      Sequence& sequence = *queues.waiting.front();
      const int cached = queues.cache.cached_tokens(sequence);
      const int tokens = sequence.tokens() - cached;
      if (tokens > budget) return Shortage::tokens;
      if (start_first_waiting(queues, rules_, cached, tokens, batch)) {
        budget -= tokens;
        continue;
      }
      const bool overdue = now - sequence.queued_seconds > rules_.first_token_wait_seconds;
      if (!overdue || !sequence.may_force_eviction || !batch.entries.empty() || queues.running.empty()) {
        return Shortage::memory;
      }
      sequence.may_force_eviction = false;
      evict_last(queues, now, batch);
    }
    return Shortage::none;
  }

  void fill_decode(Queues& queues, double now, Batch& batch) {
    swap_in(queues, batch);
    auto& running = queues.running;
    for (int index = 0; index < std::min<std::ptrdiff_t>(std::ssize(running), rules_.max_decode_batch); ++index) {
      Sequence& sequence = *running[index];
      const int tokens = owed_tokens(sequence, rules_);
      bool evicted = false;
      while (!evicted && !queues.cache.grow(sequence, slots_for(sequence.computed + tokens, rules_))) {
        batch.shortage = Shortage::memory;
        evicted = evict_last(queues, now, batch) == &sequence;
      }
      if (evicted) continue;
      sequence.known = std::min(sequence.computed + tokens, sequence.tokens());
      batch.entries.push_back({&sequence, tokens});
    }
    if (batch.entries.size() < running.size()) {
      if (batch.shortage == Shortage::none) batch.shortage = Shortage::sequences;
      if (rules_.round_robin) std::rotate(running.begin(), running.begin() + std::ssize(batch.entries), running.end());
    }
    if (!queues.swapped.empty() || (!queues.waiting.empty() && !has_headroom(queues))) {
      batch.shortage = Shortage::memory;
    }
  }

  void swap_in(Queues& queues, Batch& batch) {
    while (!queues.swapped.empty()) {
      Sequence& sequence = *queues.swapped.front();
      if (!queues.cache.grow(sequence, slots_for(sequence.computed + owed_tokens(sequence, rules_), rules_))) return;
      const int blocks = queues.cache.shape().blocks_for(sequence.computed);
      host_blocks_used_ -= blocks;
      batch.swapped_blocks += blocks;
      queues.swapped.pop_front();
      queues.running.push_back(&sequence);
    }
  }

  const Sequence* evict_last(Queues& queues, double now, Batch& batch) {
    Sequence* victim = queues.running.back();
    queues.running.pop_back();
    const int blocks = queues.cache.shape().blocks_for(victim->computed);
    if (swaps_left_ > 0 && host_blocks_used_ + blocks <= rules_.host_blocks) {
      --swaps_left_;
      host_blocks_used_ += blocks;
      batch.swapped_blocks += blocks;
      ++queues.preemptions;
      queues.cache.release(*victim);
      queues.swapped.push_back(victim);
    } else {
      discard_cache(queues, *victim);
      victim->queued_seconds = now;
      queues.waiting.insert(rules_.victims_go_first ? queues.waiting.begin() : queues.waiting.end(), victim);
    }
    return victim;
  }

  Rules rules_;
  double idle_slot_seconds_ = 0;
  double last_decode_seconds_ = 0;
  int swaps_left_ = 0;
  int host_blocks_used_ = 0;
};

}  // namespace

std::unique_ptr<Scheduler> make_phased_scheduler(const Rules& rules) {
  return std::make_unique<PhasedScheduler>(rules);
}

}  // namespace foothill::serving
