#pragma once

#include <optional>
#include <vector>

#include "serving/price_table.h"
#include "serving/scheduler.h"

namespace foothill::serving {

// What an engine adds to the kernels' own time.
struct Overheads {
  // The host's time to issue a forward pass, beside which the device runs. A kind of step that the engine captures in
  // a graph has a time of its own, up to the largest captured size.
  double eager_seconds = 0;
  std::optional<double> decode_graph_seconds;
  std::optional<double> mixed_graph_seconds;
  std::vector<int> graph_sizes;  // in tokens, ascending

  // The host's work between passes: scheduling, preparing inputs, handling outputs.
  double step_seconds = 0;
  double prefill_step_seconds = 0;  // more, for a step with any prompt in it
  double sequence_seconds = 0;
  bool overlapped = false;  // that work runs during the pass before, so a batch is fixed one step ahead
  // The host waits for the device before it replays a graph, so this much of their times adds up where they are equal.
  double exposed_share = 0;

  double added_seconds = 0;  // to every step, and hidden behind nothing

  // The engine's kernels against the cost model's.
  double decode_scale = 1;
  double decode_attention_scale = 1;
  double prefill_scale = 1;
  double prefill_attention_scale = 1;
  double device_gap_seconds = 0;  // between the kernels of a pass, in all
  double swap_seconds_per_block = 0;
  double encoder_seconds = 0;   // for the images of a prompt
  bool drafts_at_once = false;  // one pass of the draft head makes them all
  bool pads_ranks = false;      // the experts get as many tokens from every rank as from the fullest
  bool samples = true;          // or else it pools, and has no LM head

  // A step of a pipeline is so many batches that follow each other through the stages, and takes the time of one.
  int stages = 1;

  // The front end takes requests one at a time. The delay holds up no other request.
  double request_seconds = 0;
  double prompt_token_seconds = 0;
  double delay_seconds = 0;
  double intake_seconds = 0;  // that the engine then spends on each, and runs no step until it has taken in all
};

struct StepTime {
  double seconds = 0;
  double device_seconds = 0;
  double host_seconds = 0;
  int tokens = 0;
  int prefill_tokens = 0;
  bool above_graphs = false;  // a decode step that ran eagerly for its size alone
};

// How long the host's and the device's parts of a step take together. They never overlap perfectly.
double side_by_side(double host, double device, double exposed_share);

// Of one rank. `mean_tokens` is over all the ranks that step with it, or 0 if it is alone.
StepTime time_step(const Batch& batch, int mean_tokens, const Rules& rules, const Overheads& overheads,
                   PriceTable& prices);

}  // namespace foothill::serving
