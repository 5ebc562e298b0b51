#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "serving/kv_cache.h"
#include "serving/sequence.h"
#include "serving/workload.h"

namespace foothill::serving {

// How a phased scheduler chooses between prefill and decode. The values are MindIE's stageSelectPolicy.
enum class StagePolicy : std::uint8_t { prefill_first, throughput, least_slack };

struct Rules {
  bool phased = false;  // each step is all prefill or all decode
  int max_step_tokens = 2048;
  int max_running = 256;
  int max_sequence_tokens = kUnlimited;
  int draft_tokens = 0;

  // Not phased.
  bool chunked_prefill = true;
  int max_chunk_tokens = kUnlimited;
  bool spares_lone_prompts = false;   // max_chunk_tokens holds only while there are other requests
  bool admits_whole_prompts = false;  // there must be blocks for all of a prompt, though only its chunk's are taken
  bool plans_ahead = false;           // a step is scheduled before the results of the last are known

  // Phased.
  int max_prefill_batch = kUnlimited;
  int max_decode_batch = kUnlimited;
  bool round_robin = true;
  bool victims_go_first = false;  // in the queue that they rejoin
  int headroom_percent = 5;       // of the blocks, which must be free for a prefill to start
  StagePolicy stage_policy = StagePolicy::prefill_first;
  double queue_delay_seconds = 0;
  double prefill_seconds_per_request = 0.15;
  double decode_seconds_per_request = 0.05;
  double prefill_expected_seconds = 1.5;
  double decode_expected_seconds = 0.05;
  double first_token_wait_seconds = kNever;
  int max_swaps_per_step = 0;
  int host_blocks = 0;
};

// What kept work out of a step.
enum class Shortage : std::uint8_t { none, sequences, tokens, memory };
inline constexpr int kShortages = 4;

struct Batch {
  struct Entry {
    Sequence* sequence;
    int tokens;
  };
  std::vector<Entry> entries;
  Shortage shortage = Shortage::none;
  int swapped_blocks = 0;  // to and from the host, ahead of this step
};

// The sequences and the memory of one data-parallel rank.
struct Queues {
  KvCache cache{CacheShape{}};
  std::deque<Sequence*> waiting;
  std::vector<Sequence*> running;  // while it is ahead, also those that the last step ended
  std::deque<Sequence*> swapped;
  bool is_ahead = false;  // of the results of the last step

  std::int64_t preemptions = 0;
  std::int64_t cached_tokens = 0;     // that the prefix cache supplied
  std::int64_t discarded_tokens = 0;  // that preemption threw away
};

class Scheduler {
 public:
  virtual ~Scheduler() = default;

  // Ranks that step together prefill if any of them wants to. A scheduler without phases never does.
  virtual bool wants_prefill(const Queues& /*queues*/, double /*now*/) { return false; }

  // Fills an empty batch, and gives its sequences their blocks.
  virtual void schedule(Queues& queues, double now, bool prefill, Batch& batch) = 0;

  // When an idle engine should look again although nothing has happened.
  virtual double patience_ends(const Queues& /*queues*/) const { return kNever; }
};

// vLLM V1's, and MindIE's Mix template: one token budget for prompts and decodes alike.
std::unique_ptr<Scheduler> make_budget_scheduler(const Rules& rules);

// MindIE's Standard template, and vLLM V0's.
std::unique_ptr<Scheduler> make_phased_scheduler(const Rules& rules);

// The tokens that a running sequence would compute if it could: the rest of its prompt, or one and its drafts.
inline int owed_tokens(const Sequence& sequence, const Rules& rules) {
  const int owed = sequence.tokens() - sequence.computed + (sequence.decoding ? rules.draft_tokens : 0);
  return std::min(owed, rules.max_sequence_tokens - sequence.computed);
}

// The slots that a sequence needs once it has computed `tokens`. The draft head writes ahead of it.
inline int slots_for(int tokens, const Rules& rules) {
  return std::min(tokens + rules.draft_tokens, rules.max_sequence_tokens);
}

// Starts the first waiting sequence with `tokens` after its `cached` ones, if there are blocks for that.
bool start_first_waiting(Queues& queues, const Rules& rules, int cached, int tokens, Batch& batch);

// Frees a sequence's blocks. It keeps its output, and must compute everything again.
void discard_cache(Queues& queues, Sequence& sequence);

}  // namespace foothill::serving
