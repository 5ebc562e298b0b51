#pragma once

#include <memory>
#include <optional>

#include "cost/price.h"
#include "launch/chip.h"
#include "launch/time.h"
#include "ops/work.h"

namespace foothill {

class Measurements;

// Turns work into time on one chip. Cheap to copy, and safe to share between threads.
class CostModel {
 public:
  // Without constants, they are the fitted ones.
  explicit CostModel(Chip chip = {}, std::shared_ptr<const Constants> constants = nullptr)
      : chip_(std::move(chip)), constants_(std::move(constants)) {}

  CostModel calibrated(std::shared_ptr<const Measurements> measurements) const;

  Price price(const Work& work) const;
  // How many times as long as its built-in time such work takes, if measurements bear on it.
  std::optional<double> correction(const Work& work) const;
  const Chip& chip() const { return chip_; }
  const Constants& constants() const { return constants_ ? *constants_ : fitted_constants(); }

 private:
  Price kernel(const Work& work) const;

  Chip chip_;
  std::shared_ptr<const Measurements> measurements_;
  std::shared_ptr<const Constants> constants_;
};

}  // namespace foothill
