#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace foothill::serving {

inline constexpr double kNever = std::numeric_limits<double>::infinity();
inline constexpr int kUnlimited = std::numeric_limits<int>::max();
inline constexpr int kMostTokens = 1 << 24;  // of a prompt or an answer

// What a client sends, one entry a request, in order of arrival.
struct Workload {
  std::vector<double> arrival_seconds;
  std::vector<int> input_tokens;
  std::vector<int> output_tokens;

  // Request i has the ids from prefix_starts[i] to prefix_starts[i + 1], one for every `prefix_unit_tokens` of its
  // prompt. Equal ids mean an equal prefix. Both are empty if no prompts share anything.
  std::vector<std::int64_t> prefix_ids;
  std::vector<std::int64_t> prefix_starts;
  int prefix_unit_tokens = 512;
  bool warm_prefix = false;  // the first request's is cached before it is sent

  int concurrency = kUnlimited;    // the client holds back any more, and does not count that wait
  double window_seconds = kNever;  // the client stops here
  std::uint64_t seed = 0;          // of draft acceptance
};

// Throws std::invalid_argument unless the columns agree, lengths are positive and arrivals are in order.
void check(const Workload& workload);

}  // namespace foothill::serving
