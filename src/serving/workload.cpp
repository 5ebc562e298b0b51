#include "serving/workload.h"

#include <algorithm>
#include <stdexcept>

namespace foothill::serving {

void check(const Workload& workload) {
  const std::size_t requests = workload.arrival_seconds.size();
  const auto& starts = workload.prefix_starts;
  const auto is_length = [](int tokens) { return tokens > 0 && tokens <= kMostTokens; };
  const bool prefixes_fit = starts.empty() || (starts.size() == requests + 1 && std::ranges::is_sorted(starts) &&
                                               starts.front() == 0 && starts.back() == std::ssize(workload.prefix_ids));
  if (workload.input_tokens.size() != requests || workload.output_tokens.size() != requests || !prefixes_fit) {
    throw std::invalid_argument("[simulate] the workload's columns differ in length");
  }
  if (!std::ranges::all_of(workload.input_tokens, is_length) ||
      !std::ranges::all_of(workload.output_tokens, is_length)) {
    throw std::invalid_argument("[simulate] lengths must be from 1 to 2^24 tokens");
  }
  if (!std::ranges::is_sorted(workload.arrival_seconds)) {
    throw std::invalid_argument("[simulate] arrivals must be in order");
  }
  if (workload.concurrency < 1 || workload.prefix_unit_tokens < 1) {
    throw std::invalid_argument("[simulate] the concurrency and the prefix unit must be positive");
  }
}

}  // namespace foothill::serving
