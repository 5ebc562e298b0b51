// tools/fit_costs.py finds these on measurements that it has left out of the fit, and rewrites them here.
#include "cost/doubts.h"

#include <algorithm>
#include <utility>

namespace foothill {
namespace {

constexpr std::pair<Kind, Doubt> kDoubts[]{
    {Kind::vector, {0.25, 0.7, 1.6}},           {Kind::rowwise, {0.25, 0.7, 1.6}},
    {Kind::reduction, {0.25, 0.7, 1.6}},        {Kind::quantise, {0.25, 0.7, 1.6}},
    {Kind::rearranging, {0.25, 0.7, 1.6}},      {Kind::indexing, {0.25, 0.7, 1.6}},
    {Kind::ordering, {0.25, 0.7, 1.6}},         {Kind::window, {0.25, 0.7, 1.6}},
    {Kind::matmul, {0.25, 0.7, 1.6}},           {Kind::grouped_matmul, {0.25, 0.7, 1.6}},
    {Kind::convolution, {0.25, 0.7, 1.6}},      {Kind::attention, {0.25, 0.7, 1.6}},
    {Kind::decode_attention, {0.25, 0.7, 1.6}}, {Kind::collective, {0.25, 0.7, 1.6}},
    {Kind::dynamic_linear, {0.25, 0.7, 1.6}},   {Kind::expert_mlp, {0.25, 0.7, 1.6}},
};

// For a chip that was never measured, whose kernels are taken to be like those that were.
constexpr Doubt kOtherChip{0.5, 0.6, 2.5, false};

}  // namespace

Doubt doubt_of(const Work& work, const Chip& chip) {
  const auto* found = std::ranges::find(kDoubts, work.kind, &std::pair<Kind, Doubt>::first);
  if (found == std::end(kDoubts) || !work.is_measured || work.is_guess || work.host_bytes > 0) return kUnbacked;
  const Doubt& own = found->second;
  if (chip.generation->is_measured && !chip.flat) return own;
  return {std::max(own.error, kOtherChip.error), std::min(own.low, kOtherChip.low), std::max(own.high, kOtherChip.high),
          false};
}

}  // namespace foothill
