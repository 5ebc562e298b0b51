#include "launch/chip.h"

#include <algorithm>

namespace foothill {
namespace {

struct ChipRow {
  const char* name;
  const char* generation;
  int soc_version;
  int cube_cores;
  int mhz;
  int l2_mib;
  int memory_gib;
  double memory_tib_per_second;
  double fp16_teraflops;
  double fp32_teraflops;
  double vector_teraops;
};

// The 1850 MHz parts have no published peaks; theirs are the 1800 MHz ones, scaled.
constexpr double kFaster = 1850.0 / 1800.0;
// Nor has the 950 with 32 cores.
constexpr double kWider = 32.0 / 28.0;

constexpr ChipRow kRows[]{
    {"Ascend910B1", "A2", 220, 24, 1850, 192, 64, 1.6, 376 * kFaster, 99.5 * kFaster, 22 * kFaster},
    {"Ascend910B2", "A2", 221, 24, 1800, 192, 64, 1.6, 376, 99.5, 22},
    {"Ascend910B3", "A2", 223, 20, 1800, 192, 64, 1.6, 313, 83, 18},
    {"Ascend910B4", "A2", 224, 20, 1500, 96, 32, 0.8, 280, 75, 16},
    {"Ascend910B2C", "A2", 222, 24, 1800, 192, 64, 1.6, 376, 99.5, 22},
    // Its clock and bandwidth are inferred from measurements, and its L2 from the 910_9362, which has the same peaks.
    {"Ascend910B4-1", "A2", 225, 20, 1650, 168, 64, 1.6, 280, 75, 16},
    {"Ascend910_9391", "A3", 250, 24, 1850, 192, 64, 1.6, 376 * kFaster, 99.5 * kFaster, 22 * kFaster},
    {"Ascend910_9392", "A3", 251, 24, 1850, 192, 64, 1.6, 376 * kFaster, 99.5 * kFaster, 22 * kFaster},
    {"Ascend910_9381", "A3", 252, 24, 1800, 192, 64, 1.6, 376, 99.5, 22},
    {"Ascend910_9382", "A3", 253, 24, 1800, 192, 64, 1.6, 376, 99.5, 22},
    {"Ascend910_9372", "A3", 254, 20, 1800, 192, 64, 1.6, 313, 83, 18},
    {"Ascend910_9362", "A3", 255, 20, 1500, 168, 64, 1.6, 280, 75, 16},
    {"Ascend910_9363", "A3", 256, 20, 1500, 168, 32, 1.6, 280, 75, 16},
    {"Ascend950PR_9579", "A5", 260, 28, 1650, 128, 128, 1.4, 378, 189, 47},
    {"Ascend950PR_9589", "A5", 260, 32, 1650, 128, 128, 1.4, 378 * kWider, 189 * kWider, 47 * kWider},
    // Half of an Atlas 300I Duo with 96 GB and 408 GB/s. Its fp16 is taken as half of its int8; fp32 is the vector
    // unit's.
    {"Ascend310P3", "310P", 202, 8, 1080, 16, 48, 204e9 / 0x1p40, 70, 1.1, 2.2},
};

constexpr auto kFlat = ChipField::Bears::on_flat_kernels;
constexpr auto kNoKernel = ChipField::Bears::on_no_kernel;

constexpr ChipField kFields[]{
    {"soc_version", &Chip::soc_version, 1, 1 << 20, kNoKernel},
    {"cube_cores", &Chip::cube_cores, 1, 1 << 20},
    {"vector_cores", &Chip::vector_cores, 1, 1 << 20},
    {"clock_hz", &Chip::clock_hz, 1e6, 1e30},
    {"l2_bytes", &Chip::l2_bytes, 1, 0x1p42},
    {"memory_bytes", &Chip::memory_bytes, 1, 0x1p42, kNoKernel},
    {"memory_bytes_per_second", &Chip::memory_bytes_per_second, 1e6, 1e30},
    {"cube_fp16_flops", &Chip::cube_fp16_flops, 1e6, 1e30},
    {"cube_bf16_flops", &Chip::cube_bf16_flops, 1e6, 1e30},
    {"cube_fp32_flops", &Chip::cube_fp32_flops, 1e6, 1e30},
    {"vector_fp16_ops", &Chip::vector_fp16_ops, 1e6, 1e30},
    {"link_bytes_per_second", &Chip::link_bytes_per_second, 1e6, 1e30},
    {"link_latency_seconds", &Chip::link_latency_seconds, 0, 1},
    {"server_devices", &Chip::server_devices, 1, 1 << 20},
    {"full_mesh", &Chip::full_mesh},
    {"network_bytes_per_second", &Chip::network_bytes_per_second, 1e6, 1e30},
    {"network_latency_seconds", &Chip::network_latency_seconds, 0, 1},
    {"flat", &Chip::flat},
    {"compute_efficiency", &Chip::compute_efficiency, 0.001, 1, kFlat},
    {"memory_efficiency", &Chip::memory_efficiency, 0.001, 1, kFlat},
    {"link_efficiency", &Chip::link_efficiency, 0.001, 1},
    {"cube_startup_seconds", &Chip::cube_startup_seconds, 0, 1, kFlat},
    {"vector_startup_seconds", &Chip::vector_startup_seconds, 0, 1, kFlat},
    {"collective_startup_seconds", &Chip::collective_startup_seconds, 0, 1},
    {"host_dispatch_seconds", &Chip::host_dispatch_seconds, 0, 1, kNoKernel},
    {"host_bytes_per_second", &Chip::host_bytes_per_second, 1e6, 1e30, kNoKernel},
    {"fused_overlap", &Chip::fused_overlap, 0, 1, kNoKernel},
};

Chip make_chip(const ChipRow& row) {
  const Generation& series = generation(row.generation);
  Chip chip{series.links};
  chip.name = row.name;
  chip.generation = &series;
  chip.soc_version = row.soc_version;
  chip.cube_cores = row.cube_cores;
  chip.vector_cores = series.vector_cores_per_cube * row.cube_cores;
  chip.clock_hz = row.mhz * 1e6;
  chip.l2_bytes = std::int64_t{row.l2_mib} << 20;
  chip.memory_bytes = std::int64_t{row.memory_gib} << 30;
  chip.memory_bytes_per_second = row.memory_tib_per_second * static_cast<double>(std::int64_t{1} << 40);
  chip.cube_fp16_flops = row.fp16_teraflops * 1e12;
  chip.cube_bf16_flops = row.cube_cores * chip.clock_hz * 2 * series.fractal * series.fractal * series.fractal;
  chip.cube_fp32_flops = row.fp32_teraflops * 1e12;
  chip.vector_fp16_ops = row.vector_teraops * 1e12;
  return chip;
}

}  // namespace

double Chip::cube_flops(DType dtype) const {
  using Peak = CubeRate::Peak;
  const CubeRate& rate = generation->cube_rate(dtype);
  return rate.times * (rate.peak == Peak::fp16   ? cube_fp16_flops
                       : rate.peak == Peak::bf16 ? cube_bf16_flops
                                                 : cube_fp32_flops);
}

double Chip::reserved_bytes(double of_bytes) const {
  // The limit is for the small memories that a device file may give.
  return std::min(of_bytes / 10, generation->reserved_gib * 0x1p30 + generation->reserved_share * of_bytes);
}

std::span<const ChipField> chip_fields() { return kFields; }

const std::vector<Chip>& chips() {
  static const std::vector<Chip> all = [] {
    std::vector<Chip> made;
    made.reserve(std::size(kRows));
    for (const ChipRow& row : kRows) made.push_back(make_chip(row));
    return made;
  }();
  return all;
}

}  // namespace foothill
