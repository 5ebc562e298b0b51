#include "backend/runtime/calls.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>

#include "backend/runtime/device.h"

namespace foothill {
namespace {

// Since this thread last asked. Of several nodes only one counts: the others were work on the CPU.
int new_autograd_nodes() {
  thread_local std::uint64_t recorded = 0;
  thread_local std::optional<std::uint64_t> running;
  const std::uint64_t next = at::sequence_number::peek();
  const auto node = torch::autograd::get_current_node();
  const auto current = node ? std::optional(node->sequence_nr()) : std::nullopt;
  const bool has_recorded = std::exchange(recorded, next) != next;
  const bool has_begun = std::exchange(running, current) != current && current;
  return static_cast<int>(has_recorded) + static_cast<int>(has_begun);
}

}  // namespace

void pay_for_view() {
  const int calls = 1 + new_autograd_nodes();
  machine()->streams.call(calls);
}

void pay_for_autograd() {
  if (const int calls = new_autograd_nodes()) machine()->streams.call(calls);
}

}  // namespace foothill
