#include "cost/layers.h"

namespace foothill {
namespace {

constexpr DType kHalf = DType::bfloat16;

Work quantise(double rows, double size) {
  Work work = vector_work("npu_dynamic_quant", rows * size, 3, 3 * rows * size, kHalf);
  work.kind = Kind::quantise;
  work.product.rows = rows;
  return work;
}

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
  const Work unpermute = vector_work("npu_moe_token_unpermute", routed, 1, 2 * routed, kHalf);
  if (layer.dtype != DType::int8) {
    const Work activation = vector_work("npu_swiglu", rows * 2 * size, 4, 6 * rows * size, kHalf);
    return {grouped(hidden, 2 * size), activation, grouped(size, hidden), unpermute};
  }
  // But this one knows the groups. It reads int32 and writes int8.
  const double own = layer.product.count * layer.product.rows * size;
  const Work activation = vector_work("npu_dequant_swiglu_quant", 2 * own, 6, 9 * own, kHalf);
  return {quantise(rows, hidden), grouped(hidden, 2 * size), activation, grouped(size, hidden), unpermute};
}

}  // namespace

std::vector<Work> kernels_of(const Work& layer) {
  if (layer.kind == Kind::expert_mlp) return expert_kernels(layer);
  Work product = layer;
  product.kind = Kind::matmul;
  return {quantise(layer.product.count * layer.product.rows, layer.product.depth), product};
}

}  // namespace foothill
