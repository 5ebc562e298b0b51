#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "serving/scheduler.h"

namespace foothill::serving {

enum class Fate : std::uint8_t { unsent, cut_off, completed, too_long, exceeds_kv_cache, queue_full };

// Sums over the instances of one pool.
struct Totals {
  std::int64_t steps = 0;
  std::int64_t batched_sequences = 0;
  std::int64_t computed_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t discarded_tokens = 0;
  std::int64_t wasted_draft_tokens = 0;
  std::int64_t preemptions = 0;
  std::int64_t blocks_in_use = 0;  // at the end
  double peak_cache_use = 0;       // of any rank, from 0 to 1
  double busy_seconds = 0;
  double device_seconds = 0;
  double host_seconds = 0;
  double prefill_seconds = 0;  // the prompts' share of each step, by tokens
  double above_graphs_seconds = 0;
  double front_end_wait_seconds = 0;
  std::array<double, kShortages> shortage_seconds{};
};

// A histogram of times with 1024 bins an octave, each of which keeps its mean.
class Gaps {
 public:
  void add(double seconds, std::int64_t count);

  // (seconds, count), ascending.
  std::vector<std::pair<double, std::int64_t>> bins() const;

 private:
  struct Bin {
    double seconds = 0;
    std::int64_t count = 0;
  };
  std::vector<std::vector<Bin>> octaves_;
};

struct Sample {
  double seconds = 0;
  std::int64_t waiting = 0;
  std::int64_t running = 0;
  double cache_use = 0;
  std::int64_t output_tokens = 0;  // so far
};

// Samples at even intervals, which double whenever there would be too many.
class Series {
 public:
  bool is_due(double now) const { return now >= next_seconds_; }
  void add(const Sample& sample);
  const std::vector<Sample>& samples() const { return samples_; }

 private:
  std::vector<Sample> samples_;
  double interval_seconds_ = 1e-3;
  double next_seconds_ = 0;
};

struct LoggedStep {
  double start_seconds = 0;
  double seconds = 0;
  std::vector<std::pair<int, int>> entries;  // request and tokens
};

struct Outcome {
  // One entry a request.
  std::vector<Fate> fates;
  std::vector<double> sent_seconds;
  std::vector<double> first_token_seconds;
  std::vector<double> end_seconds;
  std::vector<int> input_tokens;  // as served, so after truncation
  std::vector<int> output_tokens;

  std::vector<Totals> pools;
  Gaps gaps;  // between the chunks of a stream
  Series series;
  double in_flight_seconds = 0;  // the integral of the number of requests in flight
  int peak_in_flight = 0;
  std::int64_t peak_tokens_in_a_second = 0;
  std::vector<LoggedStep> steps;  // on request
};

}  // namespace foothill::serving
