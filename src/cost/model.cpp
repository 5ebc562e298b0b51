#include "cost/model.h"

#include <utility>

#include "cost/analytic.h"
#include "cost/doubts.h"
#include "cost/measurements.h"
#include "ops/layers.h"

namespace foothill {

CostModel CostModel::calibrated(std::shared_ptr<const Measurements> measurements) const {
  CostModel model = *this;
  model.measurements_ = std::move(measurements);
  return model;
}

Price CostModel::price(const Work& work) const {
  Price total = kernel(work);
  if (const double flops = work.traffic.fused_flops; flops > 0 && total.seconds > 0) {
    const Price alone = std::exchange(total, {});
    total.add(alone, 1 - chip_.fused_overlap * std::min(1.0, flops / chip_.cube_bf16_flops / alone.seconds));
  }
  if (chip_.flat) return total;
  for (const Work& helper : work.helpers) total.add(kernel(helper));
  return total;
}

Price CostModel::kernel(const Work& work) const {
  const Price plain = analytic(work, chip_, constants());
  if (!measurements_ || work.cycles > 0 || work.on_ai_cpu) return plain;
  Price price = measurements_->correct(work, plain, chip_);
  if (work.is_guess || work.schedule.follows_values) {  // what was measured may have done other work
    price.corrected += std::exchange(price.measured, 0);
    price.set_doubt(doubt_of(work, chip_));
  }
  if (!is_layer(work.kind) || price.source() != Source::analytic) return price;
  // A profile has a layer's kernels one by one.
  Price sum{.call = plain.call};
  for (const Work& part : kernels_of(work)) sum.add(kernel(part));
  return sum.measured + sum.corrected > 0 ? sum : plain;
}

std::optional<double> CostModel::correction(const Work& work) const {
  if (!measurements_) return std::nullopt;
  const Price found = kernel(work);
  const double built_in = analytic(work, chip_, fitted_constants()).seconds;
  if (found.source() == Source::analytic && found.seconds == built_in) return std::nullopt;
  return found.seconds / built_in;
}

}  // namespace foothill
