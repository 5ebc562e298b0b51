// Every kernel, written once. An instruction set includes this inside its own namespace, after what
// generic-inl.h shows that it must supply. Each file builds on those before it.

// clang-format off
#include "kernels/simd/vector-inl.h"
#include "kernels/simd/tile-inl.h"
#include "kernels/simd/pack-inl.h"
#include "kernels/simd/quantised-inl.h"
#include "kernels/simd/matmul-inl.h"
#include "kernels/simd/rows-inl.h"
#include "kernels/simd/scores-inl.h"
#include "kernels/simd/attention-inl.h"
#include "kernels/simd/decode-inl.h"
#include "kernels/simd/attention_backward-inl.h"
// clang-format on

inline void attention(const Attention& problem, Parallel parallel) {
  const std::vector<Task> tasks = plan_tasks(problem);
  const bool paired =
      kFastBf16 && problem.query.dtype == DType::bfloat16 && (problem.rest_size == 0 || problem.key_size % 2 == 0);
  parallel(std::ssize(tasks), [&](Index index) {
    const Task& task = tasks[index];
    if (task.key_heads > 0) return decode(problem, task);
    if constexpr (kFastBf16) {
      if (paired) return Forward<Bf16Pairs>(problem, task).run();
    }
    Forward<Fp32>(problem, task).run();
  });
}

inline float spin(Index rounds, Index* flops) {
  constexpr Index kSums = kTileRows * kTileVectors;
  std::array<Floats, kSums> sums{};
  for (Index at = 0; at < kSums; ++at) sums[at] = splat(static_cast<float>(rounds + at));
  const Floats factor = splat(1 / static_cast<float>(rounds + 1));
  for (Index round = 0; round < rounds; ++round) {
#pragma GCC unroll 32
    for (Floats& each : sums) each = each * factor + factor;
  }
  *flops = 2 * rounds * kSums * kLanes;
  float total = 0;
  for (const Floats& each : sums) total += sum(each);
  return total;
}

inline float stream(const float* data, Index count) {
  std::array<Floats, 4> sums{};
  for (Index at = 0; at + 4 * kLanes <= count; at += 4 * kLanes) {
    for (Index part = 0; part < 4; ++part) sums[part] += load(data + at + part * kLanes);
  }
  return sum(sums[0] + sums[1] + sums[2] + sums[3]);
}

extern const Kernels kKernels;
const Kernels kKernels{kName, attention, attention_backward, matmul, norm, rotary, gated, quantize, spin, stream};
