// Memory, and the vector cores.
#include "cost/fitted.h"

#include <cmath>

namespace foothill {
namespace {

constexpr double kElementsPerCore = 1024;  // for fewer, no further core starts

}  // namespace

Price Fitted::price() const {
  switch (work_.kind) {
    case Kind::matmul:
    case Kind::grouped_matmul:
      return matmul();
    case Kind::attention:
      return attention();
    case Kind::decode_attention:
      return decode();
    case Kind::convolution:
      return convolution();
    case Kind::cube:
      return other_cube();
    default:
      return vector();
  }
}

double Fitted::l2_hit_share(double working_set) const {
  double excess = working_set / (c_.l2_usable * static_cast<double>(chip_.l2_bytes));
  for (int squaring = 0; squaring < 3; ++squaring) excess *= excess;  // the measured edge is sharp
  return 1 / (1 + excess);
}

double Fitted::cold_misses() const {
  const double cold = work_.cold_bytes;
  if (work_.missed_share) return std::min(cold, *work_.missed_share * work_.memory_bytes);
  if (work_.benchmark_copies == 0) return cold;
  return cold * (1 - l2_hit_share(work_.memory_bytes + (work_.benchmark_copies - 1) * cold));
}

// Of a kernel on the cube. Cold bytes that miss L2 cost `cold_reads` times over.
double Fitted::memory(double bandwidth_share, double l2_share, double cold_reads) const {
  const double bytes = work_.memory_bytes;
  const double cold = cold_misses();
  const double misses =
      work_.missed_share ? *work_.missed_share * bytes : cold + (bytes - work_.cold_bytes) * (1 - l2_hit_share(bytes));
  return cycles((bytes - misses) / (c_.l2_bytes_per_core_cycle * l2_share * cores())) +
         (misses + cold * (cold_reads - 1)) / (chip_.memory_bytes_per_second * bandwidth_share);
}

// Half precision is widened for the arithmetic, and so is no quicker.
double Fitted::vector_arithmetic(double busy_cores) const {
  const Sweep& sweep = work_.sweep;
  const Pace& pace = c_.*sweep.pace;
  return work_.vector_ops * pace.op_cost * chip_.vector_cores / (chip_.vector_fp16_ops * busy_cores) +
         cycles(std::ceil(sweep.rows / chip_.vector_cores) * sweep.steps * pace.row_cycles);
}

Price Fitted::vector() const {
  const Sweep& sweep = work_.sweep;
  const double all = chip_.vector_cores;
  const double started = std::clamp(sweep.whole_rows ? sweep.rows : work_.elements / kElementsPerCore, 1.0, all);
  const double busy = sweep.whole_rows && sweep.rows > all ? sweep.rows / std::ceil(sweep.rows / all) : started;
  const double bytes = work_.memory_bytes;
  const double warm_share = work_.benchmark_copies > 0 ? 1 : c_.vector_warm_share;
  const double misses = work_.missed_share ? *work_.missed_share * bytes
                                           : bytes - (bytes - work_.cold_bytes) * warm_share * l2_hit_share(bytes);
  Price price{.startup = (c_.*sweep.pace).startup_us * (1 + c_.vector_ramp * std::sqrt((started - 1) / all)) * kMicro,
              .vector = vector_arithmetic(busy),
              .memory = std::max(cycles(bytes / (c_.vector_l2_bytes_per_cycle * busy)),
                                 misses / (chip_.memory_bytes_per_second * c_.vector_bandwidth))};
  price.seconds = price.startup + overlapped(price.vector, price.memory, c_.vector_exposed);
  return price;
}

}  // namespace foothill
