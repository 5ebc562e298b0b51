#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace foothill {

// One device as a program sees it. On A3 that is one die of a two-die card.
struct Chip {
  std::string name;    // "Ascend910B3"
  std::string series;  // "A2" or "A3"
  int soc_version = 0;
  int cube_cores = 0;
  int vector_cores = 0;
  double clock_hz = 0;
  std::int64_t l2_bytes = 0;
  std::int64_t memory_bytes = 0;
  double memory_bytes_per_second = 0;

  // Peaks, in operations a second. The cube does int8 at twice its fp16 rate; the vector unit does
  // wider types at half its fp16 rate.
  double cube_fp16_flops = 0;
  double cube_bf16_flops = 0;
  double cube_fp32_flops = 0;
  double vector_fp16_ops = 0;

  // Within one server, and between servers; each for one device, one way.
  int server_devices = 8;
  bool full_mesh = true;  // the link is a wire to each other device, not one to a switch
  double link_bytes_per_second = 196e9;
  double link_latency_seconds = 0.5e-6;
  double network_bytes_per_second = 25e9;
  double network_latency_seconds = 1.5e-6;

  // A flat chip is priced by a plain roofline with these four figures, in place of the fitted model.
  bool flat = false;
  double compute_efficiency = 0.7;
  double memory_efficiency = 0.6;
  double cube_startup_seconds = 5e-6;
  double vector_startup_seconds = 2e-6;

  // Assumptions, not specifications.
  double link_efficiency = 0.7;
  double collective_startup_seconds = 10e-6;
  double host_dispatch_seconds = 20e-6;
  double host_bytes_per_second = 25e9;
};

const std::vector<Chip>& chips();

}  // namespace foothill
