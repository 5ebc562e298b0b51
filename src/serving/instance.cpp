#include "serving/instance.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace foothill::serving {

Instance::Instance(const Pool& pool, int prefix_unit_tokens, std::uint64_t seed, Totals& totals)
    : ranks(pool.ranks), pool_(&pool), totals_(&totals), seed_(seed) {
  for (Rank& rank : ranks) {
    rank.queues.cache = KvCache(pool.cache, prefix_unit_tokens);
    rank.scheduler = pool.rules.phased ? make_phased_scheduler(pool.rules) : make_budget_scheduler(pool.rules);
  }
}

double Instance::pass_front_end(int prompt_tokens, double now) {
  const Overheads& overheads = pool_->overheads;
  front_end_free_seconds_ = std::max(front_end_free_seconds_, now) + overheads.request_seconds +
                            overheads.prompt_token_seconds * prompt_tokens;
  totals_->front_end_wait_seconds += front_end_free_seconds_ - now;
  return front_end_free_seconds_ + overheads.delay_seconds;
}

int Instance::take_least_loaded() {
  const auto least = std::ranges::min_element(ranks, {}, [&](const Rank& rank) {
    return rank.load + (pool_->waiting_weight - 1) * (rank.arriving + std::ssize(rank.queues.waiting));
  });
  ++least->load;
  return static_cast<int>(least - ranks.begin());
}

void Instance::enqueue(Sequence& sequence, double now) {
  sequence.queued_seconds = now;
  inbox_.push_back({&sequence, take_least_loaded()});
  ++ranks[inbox_.back().rank].arriving;
}

void Instance::expect_transfer(Sequence& sequence) { ranks[take_least_loaded()].remote.push_back(&sequence); }

Sequence* Instance::begin_transfer(Rank& rank) const {
  Queues& queues = rank.queues;
  // Preempted sequences come first, or they could wait for ever.
  if (rank.remote.empty() || !queues.waiting.empty() || !queues.swapped.empty()) return nullptr;
  Sequence* sequence = rank.remote.front();
  if (std::ssize(queues.running) + rank.transfers >= pool_->rules.max_running ||
      !queues.cache.grow(*sequence, sequence->prompt)) {
    return nullptr;
  }
  rank.remote.pop_front();
  ++rank.transfers;
  return sequence;
}

void Instance::end_transfer(Rank& rank, Sequence& sequence) {
  // The first step here computes the last prompt token again, for its logits.
  sequence.computed = sequence.prompt - 1;
  sequence.decoding = true;
  sequence.may_force_eviction = false;
  --rank.transfers;
  rank.queues.running.push_back(&sequence);
}

void Instance::deliver(double until) {
  for (; !inbox_.empty() && inbox_.front().sequence->queued_seconds <= until; inbox_.pop_front()) {
    Rank& rank = ranks[inbox_.front().rank];
    --rank.arriving;
    rank.queues.waiting.push_back(inbox_.front().sequence);
  }
}

bool Instance::schedule(double now) {
  const auto fill = [&](bool prefill) {
    bool any = false;
    for (Rank& rank : ranks) {
      rank.scheduler->schedule(rank.queues, now, prefill, rank.batch);
      rank.queues.is_ahead = false;
      any = any || !rank.batch.entries.empty();
    }
    return any;
  };
  const auto attempt = [&] {
    bool prefill = false;
    for (Rank& rank : ranks) {
      rank.batch.shortage = Shortage::none;
      prefill = rank.scheduler->wants_prefill(rank.queues, now) || prefill;
    }
    return fill(prefill) || (prefill && fill(false));
  };
  // The first attempt may do nothing but preempt. By the second, the engine knows what has ended.
  return attempt() || (!has_ended_ && attempt());
}

int Instance::mean_batch_tokens() const {
  std::int64_t tokens = 0;
  for (const Rank& rank : ranks) {
    for (const Batch::Entry& entry : rank.batch.entries) tokens += entry.tokens;
  }
  return static_cast<int>((tokens + std::ssize(ranks) - 1) / std::ssize(ranks));
}

double Instance::begin_step(double now) {
  if (const double intake = pool_->overheads.intake_seconds * static_cast<double>(inbox_.size()); intake > 0) {
    deliver(now);
    busy_ = true;
    totals_->busy_seconds += intake;
    return intake;  // a step without a batch, and another if more have arrived by then
  }
  const bool planned_ahead = pool_->overheads.overlapped && now == step_end_seconds_;
  deliver(planned_ahead ? step_start_seconds_ : now);
  busy_ = schedule(now);
  if (!busy_ && !has_ended_ && !inbox_.empty()) {
    deliver(now);
    busy_ = schedule(now);
  }
  if (!busy_) return kNever;

  const int mean_tokens = ranks.size() > 1 ? mean_batch_tokens() : 0;
  StepTime slowest;
  double prefill_share = 0;
  Shortage shortage = Shortage::none;
  for (const Rank& rank : ranks) {
    const KvCache& cache = rank.queues.cache;
    const double use = 1 - static_cast<double>(cache.free_blocks()) / cache.shape().blocks;
    totals_->peak_cache_use = std::max(totals_->peak_cache_use, use);
    shortage = std::max(shortage, rank.batch.shortage);
    if (rank.batch.entries.empty()) continue;
    totals_->batched_sequences += std::ssize(rank.batch.entries);
    const StepTime time = time_step(rank.batch, mean_tokens, pool_->rules, pool_->overheads, *pool_->prices);
    totals_->computed_tokens += time.tokens;
    if (time.seconds < slowest.seconds) continue;
    slowest = time;
    prefill_share = static_cast<double>(time.prefill_tokens) / time.tokens;
  }
  ++totals_->steps;
  totals_->busy_seconds += slowest.seconds;
  totals_->device_seconds += slowest.device_seconds;
  totals_->host_seconds += slowest.host_seconds;
  totals_->prefill_seconds += prefill_share * slowest.seconds;
  if (slowest.above_graphs) totals_->above_graphs_seconds += slowest.seconds;
  totals_->shortage_seconds[static_cast<int>(shortage)] += slowest.seconds;
  step_start_seconds_ = now;
  return slowest.seconds;
}

double Instance::patience_ends() const {
  double first = kNever;
  for (const Rank& rank : ranks) first = std::min(first, rank.scheduler->patience_ends(rank.queues));
  return first;
}

int Instance::accepted_drafts(const Sequence& sequence, int drafts) const {
  const double draw = std::ldexp(static_cast<double>(mix(mix(seed_, sequence.request), sequence.generated) >> 11), -53);
  const int most =
      std::min({drafts, sequence.output - sequence.generated - 1, static_cast<int>(pool_->acceptance.size())});
  int accepted = 0;
  while (accepted < most && draw < pool_->acceptance[accepted]) ++accepted;
  return accepted;
}

std::int64_t Instance::end_step(double now, Outcome& outcome, std::vector<Ended>& ended) {
  busy_ = false;
  step_end_seconds_ = now;
  std::int64_t streamed = 0;
  // Most sequences of a batch had their last token at the same time, so gaps are added in runs.
  double run_start = now;
  std::int64_t run_length = 0;
  for (Rank& rank : ranks) {
    const std::size_t ended_before = ended.size();
    rank.queues.is_ahead = pool_->rules.plans_ahead;
    for (const auto& [sequence, tokens] : rank.batch.entries) {
      const int drafts = sequence->computed + tokens - sequence->tokens();
      if (drafts < 0) {
        sequence->computed += tokens;
        continue;
      }
      const int accepted = drafts > 0 ? accepted_drafts(*sequence, drafts) : 0;
      totals_->wasted_draft_tokens += drafts - accepted;
      if (sequence->generated == 0) {
        outcome.first_token_seconds[sequence->request] = now;
      } else {
        if (sequence->last_token_seconds != run_start) {
          if (run_length > 0) outcome.gaps.add(now - run_start, run_length);
          run_start = sequence->last_token_seconds;
          run_length = 0;
        }
        ++run_length;
      }
      sequence->last_token_seconds = now;
      sequence->generated += 1 + accepted;
      sequence->computed = sequence->tokens() - 1;
      sequence->decoding = true;
      streamed += 1 + accepted;
      if (sequence->has_ended()) ended.push_back({sequence, static_cast<int>(&rank - ranks.data())});
    }
    rank.batch.entries.clear();
    rank.batch.swapped_blocks = 0;
    rank.load -= static_cast<int>(ended.size() - ended_before);
  }
  if (run_length > 0) outcome.gaps.add(now - run_start, run_length);
  has_ended_ = !ended.empty();
  return streamed;
}

void Instance::forget_ended() {
  has_ended_ = false;
  for (Rank& rank : ranks) std::erase_if(rank.queues.running, [](const Sequence* each) { return each->has_ended(); });
}

void Instance::warm(Sequence& sequence, int tokens) {
  for (Rank& rank : ranks) {
    KvCache& cache = rank.queues.cache;
    if (!cache.admit(sequence, 0, tokens)) continue;
    cache.publish(sequence, tokens);
    cache.release(sequence);
  }
}

void Instance::add_final_totals() const {
  for (const Rank& rank : ranks) {
    totals_->preemptions += rank.queues.preemptions;
    totals_->cached_tokens += rank.queues.cached_tokens;
    totals_->discarded_tokens += rank.queues.discarded_tokens;
    totals_->blocks_in_use += pool_->cache.blocks - rank.queues.cache.free_blocks();
  }
}

}  // namespace foothill::serving
