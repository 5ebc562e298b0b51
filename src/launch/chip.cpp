#include "launch/chip.h"

#include <array>

namespace foothill {
namespace {

struct Row {
  const char* name;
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

constexpr std::array<Row, 10> kRows{{
    {"Ascend910B1", 220, 24, 1850, 192, 64, 1.6, 376 * kFaster, 99.5 * kFaster, 22 * kFaster},
    {"Ascend910B2", 221, 24, 1800, 192, 64, 1.6, 376, 99.5, 22},
    {"Ascend910B3", 223, 20, 1800, 192, 64, 1.6, 313, 83, 18},
    {"Ascend910B4", 224, 20, 1500, 96, 32, 0.8, 280, 75, 16},
    {"Ascend910_9391", 250, 24, 1850, 192, 64, 1.6, 376 * kFaster, 99.5 * kFaster, 22 * kFaster},
    {"Ascend910_9392", 251, 24, 1850, 192, 64, 1.6, 376 * kFaster, 99.5 * kFaster, 22 * kFaster},
    {"Ascend910_9381", 252, 24, 1800, 192, 64, 1.6, 376, 99.5, 22},
    {"Ascend910_9382", 253, 24, 1800, 192, 64, 1.6, 376, 99.5, 22},
    {"Ascend910_9372", 254, 20, 1800, 192, 64, 1.6, 313, 83, 18},
    {"Ascend910_9362", 255, 20, 1500, 168, 64, 1.6, 280, 75, 16},
}};

constexpr int kFirstA3Version = 250;
constexpr double kCubeFlopsPerCycle = 2 * 16 * 16 * 16;

Chip make_chip(const Row& row) {
  Chip chip;
  chip.name = row.name;
  chip.series = row.soc_version >= kFirstA3Version ? "A3" : "A2";
  chip.soc_version = row.soc_version;
  chip.cube_cores = row.cube_cores;
  chip.vector_cores = 2 * row.cube_cores;
  chip.clock_hz = row.mhz * 1e6;
  chip.l2_bytes = std::int64_t{row.l2_mib} << 20;
  chip.memory_bytes = std::int64_t{row.memory_gib} << 30;
  chip.memory_bytes_per_second = row.memory_tib_per_second * static_cast<double>(std::int64_t{1} << 40);
  chip.cube_fp16_flops = row.fp16_teraflops * 1e12;
  chip.cube_bf16_flops = row.cube_cores * chip.clock_hz * kCubeFlopsPerCycle;
  chip.cube_fp32_flops = row.fp32_teraflops * 1e12;
  chip.vector_fp16_ops = row.vector_teraops * 1e12;
  if (chip.series == "A3") {  // sixteen dies on a switch, which also joins the servers of a pod
    chip.server_devices = 16;
    chip.full_mesh = false;
    chip.network_bytes_per_second = chip.link_bytes_per_second;
    chip.network_latency_seconds = 5.5e-6;
  }
  return chip;
}

}  // namespace

const std::vector<Chip>& chips() {
  static const std::vector<Chip> all = [] {
    std::vector<Chip> made;
    made.reserve(kRows.size());
    for (const Row& row : kRows) made.push_back(make_chip(row));
    return made;
  }();
  return all;
}

}  // namespace foothill
