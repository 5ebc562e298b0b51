#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "launch/generation.h"

namespace foothill {

// One device as a program sees it. On A3 that is one die of a two-die card.
struct Chip : Links {
  std::string name;  // "Ascend910B3"
  const Generation* generation = &generations().front();
  int soc_version = 0;
  int cube_cores = 0;
  int vector_cores = 0;
  double clock_hz = 0;
  std::int64_t l2_bytes = 0;
  std::int64_t memory_bytes = 0;
  double memory_bytes_per_second = 0;

  // Peaks, in operations a second. The vector unit does wider types at half its fp16 rate.
  double cube_fp16_flops = 0;
  double cube_bf16_flops = 0;
  double cube_fp32_flops = 0;
  double vector_fp16_ops = 0;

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
  // Of the shorter of a product and the collective that is fused with it, the share that the other hides.
  // tools/validate_training.py fits it.
  double fused_overlap = 0.4;

  // As published.
  double cube_flops(DType dtype) const;
  // What the driver would keep of a memory of this size.
  double reserved_bytes(double of_bytes) const;
};

const std::vector<Chip>& chips();

// A figure of a chip, as Python, device files and reports know it.
struct ChipField {
  enum class Bears : std::uint8_t {
    on_kernels,
    on_flat_kernels,  // only the flat roofline has it
    on_no_kernel,     // a measurement holds whatever it is
  };

  const char* name;
  std::variant<bool Chip::*, int Chip::*, std::int64_t Chip::*, double Chip::*> member;
  double lowest = 0;
  double highest = 1;
  Bears bears = Bears::on_kernels;
};

std::span<const ChipField> chip_fields();

}  // namespace foothill
