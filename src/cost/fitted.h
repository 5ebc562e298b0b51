#pragma once

#include <algorithm>

#include "cost/price.h"
#include "launch/chip.h"
#include "ops/work.h"

namespace foothill {

// The time of one kernel on one chip, by the fitted constants.
class Fitted {
 public:
  Fitted(const Work& work, const Chip& chip, const Constants& constants) : work_(work), chip_(chip), c_(constants) {}

  Price price() const;

 private:
  static constexpr double kMicro = 1e-6;

  // The longer of two things that run side by side, and a part of the shorter as it comes close.
  static double overlapped(double one, double other, double exposed) {
    const auto [shorter, longer] = std::minmax(one, other);
    return longer > 0 ? longer + exposed * shorter * shorter / longer : 0;
  }

  double cycles(double count) const { return count / chip_.clock_hz; }
  double cores() const { return chip_.cube_cores; }
  double fractal() const { return chip_.generation->fractal; }
  double cube_peak(DType dtype) const {
    return chip_.cube_flops(dtype) * chip_.generation->cube_rate(dtype).cube_share;
  }
  double cube_peak() const { return cube_peak(work_.dtype); }

  double l2_hit_share(double working_set) const;
  double cold_misses() const;
  double memory(double bandwidth_share, double l2_share = 1, double cold_reads = 1) const;
  double vector_arithmetic(double busy_cores) const;
  Price vector() const;

  struct ProductFigures;
  ProductFigures product_figures() const;
  double row_tiles(double height) const;
  double tiled(double efficiency) const;
  double wide_rows() const;
  double bank_conflicts() const;
  double refetched_bytes() const;
  Price matmul() const;
  Price convolution() const;
  Price other_cube() const;

  double flops_per_pair() const;
  Price attention() const;
  Price decode() const;

  const Work& work_;
  const Chip& chip_;
  const Constants& c_;
};

}  // namespace foothill
