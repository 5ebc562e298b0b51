// tools/fit_costs.py finds these on measurements that it has left out of the fit, and rewrites them here.
#include "cost/doubts.h"

#include <algorithm>
#include <utility>

namespace foothill {
namespace {

constexpr std::pair<Kind, Doubt> kDoubts[]{
    {Kind::vector, {0.2, 0.67, 1.6}},             // vector
    {Kind::rowwise, {0.22, 0.77, 1.6}},           // row-wise
    {Kind::reduction, {0.17, 0.72, 1.4}},         // reduction
    {Kind::quantise, {0.16, 0.75, 1.5}},          // quantisation
    {Kind::rearranging, {0.34, 0.58, 2.1}},       // rearranging
    {Kind::indexing, {0.43, 0.32, 2.7}},          // indexing
    {Kind::ordering, {0.32, 0.56, 2}},            // sort or scan
    {Kind::window, {0.3, 0.54, 1.8}},             // pooling or resizing
    {Kind::convolution, {0.2, 0.7, 1.6}},         // convolution
    {Kind::matmul, {0.081, 0.85, 1.3}},           // matmul
    {Kind::grouped_matmul, {0.23, 0.74, 1.7}},    // grouped matmul
    {Kind::attention, {0.16, 0.79, 1.5}},         // prefill attention
    {Kind::decode_attention, {0.19, 0.72, 1.4}},  // decode attention
    {Kind::collective, {0.21, 0.73, 1.9}},        // collective
    {Kind::dynamic_linear, {0.19, 0.69, 1.5}},    // W8A8 linear
    {Kind::expert_mlp, {0.23, 0.63, 1.5}},        // expert MLP
};
// These wait for memory, and differ more between machines than those that the cube bounds.
constexpr std::pair<Kind, Doubt> kOfFewRows{Kind::matmul, {0.2, 0.72, 1.8}};  // matmul of few rows
constexpr double kFewRows = 128;

// For a chip that was never measured, whose kernels are taken to be like those that were.
constexpr Doubt kOtherChip{0.5, 0.6, 2.5, false};
// A guess for laser and sparse attention. They do the plain kernel's arithmetic, which bounds how far off they can be.
constexpr Doubt kOtherAttention{0.3, 0.8, 2.5, false};

}  // namespace

bool has_few_rows(const Work& work) { return work.kind == kOfFewRows.first && work.product.rows < kFewRows; }

Doubt doubt_of(const Work& work, const Chip& chip) {
  const auto* found = std::ranges::find(kDoubts, work.kind, &std::pair<Kind, Doubt>::first);
  if (found == std::end(kDoubts) || !work.is_measured || work.is_guess || work.product.is_hf32 || work.host_bytes > 0)
    return kUnbacked;
  if (work.scores.kernel != Scores::Kernel::plain) return kOtherAttention;
  const Doubt& own = has_few_rows(work) ? kOfFewRows.second : found->second;
  if (chip.generation->is_measured && !chip.flat) return own;
  return {std::max(own.error, kOtherChip.error), std::min(own.low, kOtherChip.low), std::max(own.high, kOtherChip.high),
          false};
}

}  // namespace foothill
