#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "serving/outcome.h"
#include "serving/pool.h"

namespace foothill::serving {

struct Rank {
  Queues queues;
  std::unique_ptr<Scheduler> scheduler;
  Batch batch;
  int load = 0;      // sequences routed here that have not ended
  int arriving = 0;  // those of them that its scheduler has not seen

  // Of a decode instance: sequences whose prompts another instance has computed.
  std::deque<Sequence*> remote;
  int transfers = 0;
  double link_free_seconds = 0;
};

// One engine: its front end, and ranks that run their steps together.
class Instance {
 public:
  Instance(const Pool& pool, int prefix_unit_tokens, std::uint64_t seed, Totals& totals);

  // Passes a request through the front end, and returns when the engine gets it.
  double pass_front_end(int prompt_tokens, double now);

  // These hand a sequence to the least loaded rank.
  void enqueue(Sequence& sequence, double now);
  void expect_transfer(Sequence& sequence);

  // Reserves blocks for the next remote sequence of a rank, if it has room for one.
  Sequence* begin_transfer(Rank& rank) const;
  static void end_transfer(Rank& rank, Sequence& sequence);

  // Schedules a step, and returns how long it takes, or kNever if there is nothing to do.
  double begin_step(double now);
  double patience_ends() const;

  // Applies the step's results, and returns how many tokens it streamed. Ended sequences still hold their blocks,
  // and count as running until forget_ended().
  struct Ended {
    Sequence* sequence;
    int rank;
  };
  std::int64_t end_step(double now, Outcome& outcome, std::vector<Ended>& ended);
  void forget_ended();

  // Leaves the shared part of a prompt in the prefix cache of every rank.
  void warm(Sequence& sequence, int tokens);

  void add_final_totals() const;

  const Pool& pool() const { return *pool_; }
  bool is_busy() const { return busy_; }

  std::vector<Rank> ranks;

 private:
  struct Arrival {
    Sequence* sequence;
    int rank;
  };

  int take_least_loaded();
  void deliver(double until);
  bool schedule(double now);
  int mean_batch_tokens() const;
  int accepted_drafts(const Sequence& sequence, int drafts) const;

  const Pool* pool_;
  Totals* totals_;
  std::uint64_t seed_;
  std::deque<Arrival> inbox_;
  bool busy_ = false;
  bool has_ended_ = false;  // sequences that it has not forgotten
  double step_start_seconds_ = 0;
  double step_end_seconds_ = -1;
  double front_end_free_seconds_ = 0;
};

}  // namespace foothill::serving
