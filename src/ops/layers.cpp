#include "ops/layers.h"

#include <algorithm>
#include <cmath>

#include "ops/table.h"

namespace foothill {
namespace {

constexpr DType kHalf = DType::bfloat16;

const OpRow& kDynamicQuant = row_of("npu::npu_dynamic_quant");
const OpRow& kUnpermute = row_of("npu::npu_moe_token_unpermute");
const OpRow& kSwiGlu = row_of("npu::npu_swiglu");
const OpRow& kQuantisedSwiGlu = row_of("npu::npu_dequant_swiglu_quant");
const OpRow& kTopK = row_of("aten::topk");

Work quantise(double rows, double size) { return work_of(kDynamicQuant, rows * size, 3 * rows * size, kHalf, rows); }

std::vector<Work> expert_kernels(const Work& layer) {
  const double hidden = layer.product.depth;
  const double size = layer.product.columns / 3;
  // The vector kernels go over a buffer with room for every routed row, whichever device's it is.
  const double rows = layer.routed_rows;
  const double routed = rows * hidden;
  const auto grouped = [&](double depth, double columns) {
    const Product& all = layer.product;
    Work work = matmul_work({all.count, all.rows, depth, columns, all.weight_bits}, layer.dtype);
    work.kind = Kind::grouped_matmul;
    return work;
  };
  const Work unpermute = work_of(kUnpermute, routed, 2 * routed, kHalf, rows);
  if (layer.dtype != DType::int8) {
    const Work activation = work_of(kSwiGlu, rows * 2 * size, 6 * rows * size, kHalf, rows);
    return {grouped(hidden, 2 * size), activation, grouped(size, hidden), unpermute};
  }
  // But this one knows the groups. It reads int32 and writes int8.
  const double own = layer.product.count * layer.product.rows * size;
  const Work activation = work_of(kQuantisedSwiGlu, 2 * own, 9 * own, kHalf, own / size);
  return {quantise(rows, hidden), grouped(hidden, 2 * size), activation, grouped(size, hidden), unpermute};
}

}  // namespace

std::vector<Work> kernels_of(const Work& layer) {
  if (layer.kind == Kind::expert_mlp) return expert_kernels(layer);
  Work product = layer;
  product.kind = Kind::matmul;
  return {quantise(layer.product.count * layer.product.rows, layer.product.depth), product};
}

Work top_k_work(double scores, double kept) {
  // Fused with its scores, it merges sorted runs and writes none of them.
  Work work = work_of(kTopK, scores, 2 * scores, kHalf);
  work.vector_ops = scores * std::log2(std::max(2.0, kept));
  work.sweep = {};
  work.is_measured = false;
  return work;
}

Work short_convolution_work(double elements, double width) {
  return {.dtype = kHalf,
          .op = "causal_conv1d",
          .vector_ops = 2 * width * elements,
          .elements = elements,
          .memory_bytes = 4 * elements,
          .sweep = {&Constants::fused}};
}

}  // namespace foothill
