#include "cost/price.h"

#include <algorithm>
#include <array>

#include "cost/analytic.h"
#include "cost/layers.h"
#include "cost/measurements.h"

namespace foothill {

std::string_view name(Source source) {
  constexpr std::array<std::string_view, 3> kNames{"analytic", "corrected", "measured"};
  return kNames[static_cast<std::size_t>(source)];
}

void Price::add(const Price& other, double times) {
  const double doubt = error * seconds + times * other.error * other.seconds;
  for (double Price::*part : {&Price::seconds, &Price::startup, &Price::cube, &Price::vector, &Price::memory,
                              &Price::link, &Price::call, &Price::measured, &Price::corrected}) {
    this->*part += times * other.*part;
  }
  error = seconds > 0 ? doubt / seconds : 0;
}

Source Price::source() const {
  if (seconds - measured - corrected >= std::max(measured, corrected)) return Source::analytic;
  return measured > corrected ? Source::measured : Source::corrected;
}

std::string_view Price::bound() const {
  const std::array<std::pair<double, std::string_view>, 5> parts{
      {{memory, "memory"}, {link, "link"}, {cube, "cube"}, {vector, "vector"}, {startup, "start-up"}}};
  return std::ranges::max_element(parts, {}, [](const auto& part) { return part.first; })->second;
}

CostModel::CostModel(Chip chip, std::shared_ptr<const Constants> constants)
    : chip_(std::move(chip)), constants_(constants ? std::move(constants) : std::make_shared<Constants>()) {}

CostModel CostModel::calibrated(std::shared_ptr<const Measurements> measurements) const {
  CostModel model = *this;
  model.measurements_ = std::move(measurements);
  return model;
}

Price CostModel::price(const Work& work) const {
  const Price plain = analytic(work, chip_, *constants_);
  if (!measurements_ || work.cycles > 0 || work.scheduled_seconds > 0) return plain;
  const Price price = measurements_->correct(work, plain);
  if (!is_layer(work) || price.source() != Source::analytic) return price;
  // A profile has a layer's kernels one by one.
  Price sum{.call = plain.call};
  for (const Work& kernel : kernels_of(work)) sum.add(this->price(kernel));
  return sum.measured + sum.corrected > 0 ? sum : plain;
}

}  // namespace foothill
