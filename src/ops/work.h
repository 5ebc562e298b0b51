#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "launch/constants.h"
#include "launch/dtype.h"
#include "launch/measures.h"
#include "launch/traffic.h"

namespace foothill {

// Which of the device's kernels does the work. It decides the formula for the time.
enum class Kind : std::uint8_t {
  vector,
  rowwise,    // several passes over each row, as in a norm or a softmax
  reduction,  // across cores
  quantise,
  rearranging,
  indexing,
  ordering,  // sorts and scans
  window,
  matmul,
  grouped_matmul,
  convolution,
  cube,  // any other use of the cube
  attention,
  decode_attention,
  collective,
  tile,  // a tile or Triton kernel, which brings its own schedule
  // Layers of several kernels, which benchmarks time as one.
  dynamic_linear,
  expert_mlp,
};

constexpr bool is_attention(Kind kind) { return kind == Kind::attention || kind == Kind::decode_attention; }
constexpr bool is_layer(Kind kind) { return kind == Kind::dynamic_linear || kind == Kind::expert_mlp; }
constexpr bool is_product(Kind kind) { return kind == Kind::matmul || kind == Kind::grouped_matmul || is_layer(kind); }
constexpr bool is_cube(Kind kind) {
  return kind == Kind::cube || kind == Kind::convolution || is_product(kind) || is_attention(kind);
}

// `count` products of [rows, depth] by [depth, columns]. Where they differ, these are means.
struct Product {
  double count = 1;
  double rows = 0;
  double depth = 0;
  double columns = 0;
  int weight_bits = 16;
  bool is_hf32 = false;
  bool is_left_transposed = false;  // as for the gradient of a weight
};

// The score matrices of an attention call. Lengths are means over the sequences.
struct Scores {
  // Only the plain kernel was ever timed alone.
  enum class Kernel : std::uint8_t { plain, laser, block_sparse };

  double sequences = 0;
  double heads = 0;
  double key_heads = 0;
  double queries = 0;
  double visible_keys = 0;  // for one query: half the length, if causal
  bool is_masked = true;
  Kernel kernel = Kernel::plain;
};

using PaceOf = Pace Constants::*;

// How a vector kernel goes through its data.
struct Sweep {
  PaceOf pace = &Constants::stream;
  double rows = 0;
  double steps = 1;         // of each row, which follow one another
  bool whole_rows = false;  // a row stays on one core, so that few rows leave cores idle
};

// Why a kernel takes far longer than it would on other tensors of the size.
enum class Slow : std::uint8_t { no, axis, dtype, alignment, length, programs, scalar_code };

// What a launch asks of the hardware, on any chip.
struct Work {
  Kind kind = Kind::vector;
  DType dtype = DType::float32;  // of the arithmetic
  std::string_view op;           // with or without its namespace; whoever makes the work keeps the text alive
  double cube_flops = 0;
  double vector_ops = 0;
  double elements = 0;  // of the largest tensor
  double memory_bytes = 0;
  double cold_bytes = 0;  // those of them that no recent kernel can have left in L2: weights and caches
  double host_bytes = 0;  // to or from the host
  // The share of `memory_bytes` that goes to or from memory, where L2 is followed.
  std::optional<double> missed_share;
  Sweep sweep;
  Product product;
  Scores scores;
  Traffic traffic;
  double routed_rows = 0;  // of an expert MLP: those that it unpermutes, other devices' included
  double cycles = 0;       // spent waiting on purpose
  Measures::OfSchedule schedule;
  double distinct_bytes = 0;  // of a tile kernel's tensors, each size once, since a profile may list a tensor twice
  bool is_guess = false;      // its operator has no formula
  bool is_measured = true;    // whether a kernel like it ever was
  int gradients = 0;          // that a backward kernel makes
  bool on_ai_cpu = false;
  // Where above 0, a benchmark runs the work in a loop, on so many copies of its cold bytes.
  int benchmark_copies = 0;
  bool has_call = false;  // the benchmark timed a whole layer, with the host's part
  Slow slow = Slow::no;
  Sweep usual;  // what `sweep` is off a slow path
  // Further kernels of the launch, which rearrange its tensors before and after. The sizes above leave them out.
  std::vector<Work> helpers;

  void take_slow_path(Slow why, const Sweep& taken);
  void move_to_ai_cpu();
};

// Of the work or one of its helpers.
Slow slow_path_of(const Work& work);
Work off_slow_path(Work work);

std::string_view name(Kind kind);

// A linear layer, or with a count, a batch of products. An int8 product gives 16-bit results.
Work matmul_work(const Product& product, DType dtype);
// Quantises 16-bit rows to int8, and multiplies them.
Work dynamic_linear_work(const Product& product);

// Each of `tokens` goes to `top_k` of `experts` at random; this device holds `local` of them.
struct Routing {
  double tokens = 0;
  double experts = 0;
  double top_k = 0;
  double local = 0;
};
// Gate and up products, SwiGLU, the down product and the unpermute. The count is of the experts that get a token.
Work expert_mlp_work(const Routing& routing, double hidden, double expert_size, DType dtype, int weight_bits);

// `cached_bytes` is all that is read of the keys and values.
Work attention_work(const Scores& scores, double key_size, double value_size, double cached_bytes, DType dtype);
// A few queries share a pass over a cache; more are tiled like a matmul.
Kind attention_kind(double queries);

// Linear attention. A row is one head of one token.
struct DeltaRule {
  double rows = 0;
  double queries = 0;  // of a sequence
  double key_size = 0;
  double value_size = 0;
  double state_bytes = 0;  // of all the sequences
};
Work delta_rule_work(const DeltaRule& sizes);

Work collective_work(const Traffic& traffic);

}  // namespace foothill
