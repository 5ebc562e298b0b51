// tools/fit_costs.py finds these on measurements that it has left out of the fit, and rewrites them here.
#include "cost/doubts.h"

#include <algorithm>
#include <utility>

namespace foothill {
namespace {

constexpr std::pair<Kind, Doubt> kDoubts[]{
    {Kind::vector, {0.25, 0.7, 1.6}},       // vector           {Kind::rowwise, {0.25, 0.7, 1.6}},  // row-wise
    {Kind::reduction, {0.25, 0.7, 1.6}},    // reduction        {Kind::quantise, {0.25, 0.7, 1.6}},  // quantisation
    {Kind::rearranging, {0.25, 0.7, 1.6}},  // rearranging      {Kind::indexing, {0.25, 0.7, 1.6}},  // indexing
    {Kind::ordering,
     {0.25, 0.7, 1.6}},                // sort or scan         {Kind::window, {0.25, 0.7, 1.6}},  // pooling or resizing
    {Kind::matmul, {0.25, 0.7, 1.6}},  // matmul           {Kind::grouped_matmul, {0.25, 0.7, 1.6}},  // grouped matmul
    {Kind::convolution,
     {0.25, 0.7, 1.6}},  // convolution      {Kind::attention, {0.25, 0.7, 1.6}},  // prefill attention
    {Kind::decode_attention,
     {0.25, 0.7, 1.6}},                        // decode attention {Kind::collective, {0.25, 0.7, 1.6}},  // collective
    {Kind::dynamic_linear, {0.25, 0.7, 1.6}},  // W8A8 linear   {Kind::expert_mlp, {0.25, 0.7, 1.6}},  // expert MLP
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
