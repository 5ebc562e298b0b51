#include "cost/price.h"

#include <algorithm>

namespace foothill {
namespace {

double cube_peak(DType dtype, const Chip& chip) {
  if (dtype == DType::float16) return chip.cube_fp16_flops;
  if (dtype == DType::bfloat16) return chip.cube_bf16_flops;
  return item_bytes(dtype) == 1 ? 2 * chip.cube_fp16_flops : chip.cube_fp32_flops;
}

double vector_peak(DType dtype, const Chip& chip) { return chip.vector_fp16_ops / (item_bytes(dtype) > 2 ? 2 : 1); }

double startup_seconds(const Work& work, const Chip& chip) {
  if (work.ranks > 0) return chip.collective_startup_seconds;
  return work.cube_flops > 0 ? chip.cube_startup_seconds : chip.vector_startup_seconds;
}

}  // namespace

Time price(const Work& work, const Chip& chip) {
  if (work.scheduled_seconds > 0) return from_seconds(work.scheduled_seconds);
  if (work.cycles > 0) return from_seconds(work.cycles / chip.clock_hz);
  const double compute =
      (work.cube_flops / cube_peak(work.dtype, chip) + work.vector_ops / vector_peak(work.dtype, chip)) /
      chip.compute_efficiency;
  const double memory = work.memory_bytes / (chip.memory_bytes_per_second * chip.memory_efficiency);
  const double host = work.host_bytes / chip.host_bytes_per_second;
  const double link = work.link_hops * chip.link_latency_seconds +
                      work.link_bytes / (chip.link_bytes_per_second * chip.link_efficiency);
  return from_seconds(startup_seconds(work, chip) + std::max({compute, memory, host, link}));
}

}  // namespace foothill
