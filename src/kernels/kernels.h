#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "kernels/attention.h"
#include "kernels/matmul.h"
#include "kernels/rows.h"

namespace foothill {

// Runs task(0) to task(count - 1), on any threads and in any order. No result depends on either.
using Parallel = void (*)(std::int64_t count, const std::function<void(std::int64_t)>& task);

// Every kernel, compiled for one instruction set.
struct Kernels {
  std::string_view name;
  void (*attention)(const Attention&, Parallel);
  void (*attention_backward)(const Attention&, const AttentionGradients&, Parallel);
  void (*matmul)(const Matmul&, Parallel);
  void (*norm)(const Norm&, Parallel);
  void (*rotary)(const Rotary&, Parallel);
  void (*gated)(const Gated&, Parallel);
  void (*quantize)(const Quantize&, Parallel);
  // For benchmarks: multiply-adds on registers alone, and a plain read of memory. Each returns a
  // number that depends on all of its work.
  float (*spin)(std::int64_t rounds, std::int64_t* flops);
  float (*stream)(const float* data, std::int64_t count);
};

// Those that this CPU can run, fastest first.
std::span<const Kernels* const> available_kernels();

// The fastest, or the one that FOOTHILL_ISA names. Throws std::invalid_argument if the CPU lacks that.
const Kernels& kernels();

}  // namespace foothill
