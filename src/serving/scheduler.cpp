#include "serving/scheduler.h"

namespace foothill::serving {

bool start_first_waiting(Queues& queues, const Rules& rules, int cached, int tokens, Batch& batch) {
  Sequence& sequence = *queues.waiting.front();
  const int promised = rules.admits_whole_prompts ? sequence.tokens() : 0;
  if (!queues.cache.admit(sequence, cached, slots_for(cached + tokens, rules), promised)) return false;
  sequence.known = cached + tokens;
  if (!sequence.prefix_ids.empty()) queues.cache.publish(sequence, cached + tokens);
  sequence.may_force_eviction = false;
  queues.cached_tokens += cached;
  queues.waiting.pop_front();
  queues.running.push_back(&sequence);
  batch.entries.push_back({&sequence, tokens});
  return true;
}

void discard_cache(Queues& queues, Sequence& sequence) {
  // Only the sequence itself can hit its unshared blocks, so they need no keys until now.
  queues.cache.publish(sequence, sequence.known);
  queues.cache.release(sequence);
  if (!sequence.has_ended()) queues.discarded_tokens += sequence.computed;
  ++queues.preemptions;
  sequence.computed = 0;
  sequence.decoding = false;
}

}  // namespace foothill::serving
