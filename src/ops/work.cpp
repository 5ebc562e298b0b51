#include "ops/work.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "launch/names.h"

namespace foothill {
namespace {

constexpr double kMostDecodeQueries = 16;  // one row of the cube's fractals

double result_bytes(DType dtype) { return std::max(2, item_bytes(dtype)); }

}  // namespace

std::string_view name(Kind kind) {
  constexpr Named<Kind> kNames[]{{Kind::vector, "vector"},
                                 {Kind::rowwise, "row-wise"},
                                 {Kind::reduction, "reduction"},
                                 {Kind::quantise, "quantisation"},
                                 {Kind::rearranging, "rearranging"},
                                 {Kind::indexing, "indexing"},
                                 {Kind::ordering, "sort or scan"},
                                 {Kind::window, "pooling or resizing"},
                                 {Kind::convolution, "convolution"},
                                 {Kind::matmul, "matmul"},
                                 {Kind::grouped_matmul, "grouped matmul"},
                                 {Kind::cube, "other cube"},
                                 {Kind::attention, "prefill attention"},
                                 {Kind::decode_attention, "decode attention"},
                                 {Kind::collective, "collective"},
                                 {Kind::tile, "tile kernel"},
                                 {Kind::dynamic_linear, "W8A8 linear"},
                                 {Kind::expert_mlp, "expert MLP"}};
  return name_in(kNames, kind);
}

void Work::take_slow_path(Slow why, const Sweep& taken) {
  if (std::exchange(slow, why) == Slow::no) usual = sweep;
  sweep = taken;
}

void Work::move_to_ai_cpu() {
  take_slow_path(Slow::dtype, sweep);
  on_ai_cpu = true;
}

Slow slow_path_of(const Work& work) {
  const auto helper = std::ranges::find_if(work.helpers, [](const Work& each) { return each.slow != Slow::no; });
  return work.slow != Slow::no || helper == work.helpers.end() ? work.slow : helper->slow;
}

Work off_slow_path(Work work) {
  std::erase_if(work.helpers, [](const Work& each) { return each.slow != Slow::no; });
  if (work.slow == Slow::programs) work.schedule.seconds = work.schedule.seconds_in_one_wave;
  if (work.slow == Slow::scalar_code) work.schedule.seconds = work.schedule.seconds_without_scalar_code;
  if (std::exchange(work.slow, Slow::no) == Slow::no) return work;
  work.sweep = work.usual;
  work.on_ai_cpu = false;
  return work;
}

Work matmul_work(const Product& product, DType dtype) {
  const double rows = product.count * product.rows;
  Work work{.kind = Kind::matmul, .dtype = dtype, .product = product};
  work.cube_flops = 2 * rows * product.depth * product.columns;
  work.elements = rows * product.columns;
  work.cold_bytes = product.count * product.depth * product.columns * product.weight_bits / 8;
  work.memory_bytes = work.cold_bytes + rows * product.depth * item_bytes(dtype) + work.elements * result_bytes(dtype);
  return work;
}

Work dynamic_linear_work(const Product& product) {
  Work work = matmul_work(product, DType::int8);
  work.kind = Kind::dynamic_linear;
  return work;
}

Work expert_mlp_work(const Routing& routing, double hidden, double expert_size, DType dtype, int weight_bits) {
  const double touched = routing.local * (1 - std::pow(1 - routing.top_k / routing.experts, routing.tokens));
  const double rows = routing.tokens * routing.top_k * routing.local / routing.experts;
  // As one product, whose columns are those of the gate, the up and the down matrices.
  Work work = matmul_work({touched, touched > 0 ? rows / touched : 0, hidden, 3 * expert_size, weight_bits}, dtype);
  work.kind = Kind::expert_mlp;
  work.routed_rows = routing.tokens * routing.top_k;
  return work;
}

Kind attention_kind(double queries) { return queries <= kMostDecodeQueries ? Kind::decode_attention : Kind::attention; }

Work attention_work(const Scores& scores, double key_size, double value_size, double cached_bytes, DType dtype) {
  const double rows = scores.sequences * scores.heads * scores.queries;
  Work work{.kind = attention_kind(scores.queries), .dtype = dtype, .scores = scores};
  work.cube_flops = 2 * rows * scores.visible_keys * (key_size + value_size);
  work.vector_ops = 4 * rows * scores.visible_keys;
  work.elements = rows * key_size;
  work.memory_bytes = cached_bytes + rows * (key_size + value_size) * item_bytes(dtype);
  if (work.kind == Kind::decode_attention) work.cold_bytes = cached_bytes;
  return work;
}

Work delta_rule_work(const DeltaRule& sizes) {
  constexpr double kChunk = 64;  // tokens that a prefill takes at a time
  const double rows = sizes.rows;
  const double state = sizes.key_size * sizes.value_size;
  const double edges = sizes.key_size + sizes.value_size;
  Work work{.op = "gated_delta_rule", .vector_ops = 2 * rows * state, .elements = rows * state};
  work.cold_bytes = 2 * sizes.state_bytes;
  work.memory_bytes = work.cold_bytes + 4 * rows * edges;
  work.sweep.pace = &Constants::fused;
  work.is_measured = false;
  if (attention_kind(sizes.queries) == Kind::decode_attention) return work;
  work.kind = Kind::cube;
  work.dtype = DType::bfloat16;
  work.cube_flops = rows * (6 * state + 5 * kChunk * edges);
  work.vector_ops = rows * (kChunk * kChunk + 8 * edges);  // a triangular solve in each chunk
  work.memory_bytes += 4 * rows / kChunk * state;
  return work;
}

Work collective_work(const Traffic& traffic) {
  return {.kind = Kind::collective, .memory_bytes = 2 * traffic.bytes, .traffic = traffic};
}

}  // namespace foothill
