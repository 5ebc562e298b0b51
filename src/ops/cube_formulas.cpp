// The formulas of products and attention.
#include <algorithm>
#include <cmath>

#include "ops/formulas.h"
#include "ops/operands.h"

namespace foothill::formulas {
namespace {

// The cube loads and stores rows in whole blocks, so other matrices are first padded.
void realign(const Launch& launch, Work& work) {
  double odd = 0;
  for (const Operand& operand : launch.operands) {
    const bool is_matrix =
        std::min(size(&operand, -1), size(&operand, -2)) > 1 && operand.format() != Format::fractal_nz;
    if (is_matrix && !is_aligned(size(&operand, operand.run == 1 ? -2 : -1), operand.dtype)) odd += bytes(operand);
  }
  if (odd > 0) work.helpers.emplace_back(rearranging(&Constants::realign, odd)).slow = Slow::alignment;
}

void matmul(const Launch& launch, Work& work) {
  const Operand* left = any_of(launch, {"mat1", "batch1", "mat", "input", "self"});
  const Operand* right = any_of(launch, {"mat2", "batch2", "vec", "tensor", "other"});
  if (left == nullptr || right == nullptr) return;
  work.dtype = left->dtype;
  const double columns = right->shape.rank() > 1 ? size(right, -1) : 1;
  work.cube_flops = 2 * elements(left) * columns;
  if (work.cube_flops == 0) return;
  Product& product = work.product;
  product = {size(left, -3), size(left, -2), size(left, -1), columns, 8 * item_bytes(right->dtype)};
  product.is_hf32 = launch.allows_hf32 && work.dtype == DType::float32;
  product.is_left_transposed = left->run == 1 && left->shape.rank() == 2 && right->shape.rank() == 2;
  if (left->shape.rank() == 3 && right->shape.rank() == 2) {  // grouped: each group has its own columns
    product.columns /= product.count;
    work.cube_flops /= product.count;
    work.kind = Kind::grouped_matmul;
  } else if (left->shape.rank() == 2 && right->shape.rank() == 3) {  // or its own rows, and without any is not read
    product.count = std::min(size(right, 0), product.rows);
    product.rows /= product.count;
    work.memory_bytes -= bytes(*right) * (1 - product.count / size(right, 0));
    work.cold_bytes = bytes(*right) * product.count / size(right, 0);
    work.kind = Kind::grouped_matmul;
  } else if (right->shape.rank() == 2) {
    work.cold_bytes = bytes(*right);
  }
  if (left->position > 0) work.vector_ops = elements(launch.output());  // the bias comes first
  realign(launch, work);
}

// For one of PyTorch's kernels, which measures nothing. Its tensors are [..., heads, sequence, size].
Measures::OfAttention attention_of_shapes(const Launch& launch) {
  const Operand* query = launch.operand("query");
  const Operand* key = launch.operand("key");
  const Operand* value = launch.operand("value");
  if (!launch.op->name.starts_with("aten::") || elements(query) * elements(key) * elements(value) == 0) return {};
  const Shape& shape = query->shape;
  const std::int64_t keys = key->shape[-2];
  const std::vector<Sequence> sequences(
      shape.elements() / (shape[-3] * shape[-2] * shape[-1]),
      {0, shape[-2], 0, keys, -shape[-2], launch.attribute("is_causal") != 0 ? 0 : keys});
  Measures measures;
  measures.add_attention(sequences, {shape[-3], key->shape[-3], shape[-1], value->shape[-1]});
  return measures.attention;
}

// Only the pairs of a query and a key that the kernel does not skip count. Forward is one product of
// each size; backward recomputes the scores and makes four gradients.
template <int kKeyProducts, int kValueProducts, int kOpsPerPair>
void attention(const Launch& launch, Work& work) {
  const Measures::OfAttention all =
      launch.measures.attention.sequences > 0 ? launch.measures.attention : attention_of_shapes(launch);
  work.cube_flops = 2 * (kKeyProducts * all.key_products + kValueProducts * all.value_products);
  work.vector_ops = kOpsPerPair * all.pairs;
  // In these modes the mask is a fixed pattern that only names a shape.
  const Operand* mask = launch.operand("atten_mask");
  if (mask != nullptr && launch.attribute("sparse_mode") >= 2) work.memory_bytes -= bytes(*mask);
  if (work.cube_flops == 0) return;

  work.scores = {all.sequences, all.heads / all.sequences, all.key_heads / all.sequences, all.query_rows / all.heads,
                 all.pairs / all.query_rows};
  work.scores.is_masked =
      launch.attribute("is_causal") != 0 || any_of(launch, {"atten_mask", "attn_mask", "attn_bias", "mask"}) != nullptr;
  work.gradients = kKeyProducts > 1 ? 3 : 0;
  work.kind = attention_kind(work.scores.queries);
  if (work.kind == Kind::decode_attention) work.cold_bytes = work.memory_bytes;
}

template <Scores::Kernel kKernel>
void attention_by(const Launch& launch, Work& work) {
  attention<1, 1, 4>(launch, work);
  work.scores.kernel = kKernel;
}

// As products of their mean size.
void take_products(const Measures::OfProducts& all, int weight_bits, Work& work) {
  work.product = {all.count, all.multiply_adds / all.weights, all.weights / all.columns, all.columns / all.count,
                  weight_bits};
  work.cold_bytes = std::min(work.memory_bytes, all.weights * weight_bits / 8);
}

// Bytes may hold two values each. An argument then names their dtype, by the vendor's number.
DType held_in(const Launch& launch, const Operand& operand) {
  const std::string& argument = launch.op->arguments[operand.position];
  switch (static_cast<int>(launch.attribute(argument + "_dtype"))) {
    case 285:
      return DType::int4;
    case 290:
      return DType::hifloat8;
    case 296:
    case 297:
      return DType::float4_e2m1fn_x2;
    default:
      return operand.dtype == DType::int32 ? DType::int4 : operand.dtype;  // eight to a word
  }
}

// With scales, offsets or groups, on the rows that the groups really hold.
void fused_matmul(const Launch& launch, Work& work) {
  work.cube_flops = 2 * launch.measures.products.multiply_adds;
  const auto result = std::ranges::find(launch.operands, kResult, &Operand::position);  // an input may be written too
  work.vector_ops = elements(result == launch.operands.end() ? launch.output() : &*result);
  const Operand* rows = any_of(launch, {"x", "x1", "input"});
  const Operand* weight = any_of(launch, {"weight", "x2", "w", "quantized_weight"});
  if (work.cube_flops == 0 || rows == nullptr || weight == nullptr) {
    work.kind = Kind::cube;
    return;
  }
  work.dtype = held_in(launch, *rows);
  DType stored = held_in(launch, *weight);
  // Eight to a word; and bytes whose dtype no argument names hold FP4.
  if (stored == DType::float32 && work.dtype != stored) stored = DType::float4_e2m1fn_x2;
  if (stored == DType::uint8 && work.dtype == stored) stored = work.dtype = DType::float4_e2m1fn_x2;
  take_products(launch.measures.products, stored == DType::float4_e2m1fn_x2 ? 4 : item_bits(stored), work);
  realign(launch, work);
}

void several_steps(const Launch& launch, Work& work) {
  const Measures& all = launch.measures;
  const double others = 2 * (all.attention.key_products + all.attention.value_products) + all.other_cube_flops;
  work.cube_flops = 2 * all.products.multiply_adds + others;
  // A function for the CPU may well compute in fp32 what the device takes as it is.
  const auto matrix = std::ranges::find_if(launch.operands, [](const Operand& each) { return each.shape.rank() > 1; });
  if (matrix != launch.operands.end()) work.dtype = matrix->dtype;
  if (others > 0 || work.cube_flops == 0) return;
  work.kind = Kind::matmul;
  take_products(all.products, item_bits(work.dtype), work);
}

void from_inside(const Launch& launch, Work& work) {
  several_steps(launch, work);
  work.is_guess = true;
}

// nn.MultiheadAttention and nn.TransformerEncoderLayer in evaluation: every token meets every matrix.
void fused_layer(const Launch& launch, Work& work) {
  const Operand* input = any_of(launch, {"src", "query"});
  const double tokens = elements(input) / std::max(1.0, size(input, -1));
  work.cube_flops = 4 * elements(input) * size(input, -2);
  for (const Operand& operand : launch.operands) {
    const bool weight =
        operand.position != kResult && launch.op->arguments[operand.position].find("weight") != std::string::npos;
    if (weight && operand.shape.rank() == 2) work.cube_flops += 2 * tokens * elements(&operand);
  }
  work.vector_ops = 16 * elements(input);
}

void delta_rule(const Launch& launch, Work& work) {
  const Operand* value = launch.operand("value");
  const Operand* states = launch.operand("initial_state");
  const std::string_view op = work.op;
  work = delta_rule_work({.rows = size(value, 0) * size(value, 1),
                          .queries = size(value, 0) / std::max(1.0, size(states, 0)),
                          .key_size = size(states, -1),
                          .value_size = size(value, -1),
                          .state_bytes = dense_bytes(states)});
  work.op = op;
}

}  // namespace

const Formula kMatmul{"matmul", Kind::matmul, 0, matmul};
const Formula kFusedMatmul{"matmul", Kind::matmul, 0, fused_matmul};
const Formula kGroupedMatmul{"matmul", Kind::grouped_matmul, 0, fused_matmul};
const Formula kAttention{"attention", Kind::attention, 0, attention<1, 1, 4>};
const Formula kAttentionBackward{"attention", Kind::attention, 0, attention<3, 2, 8>};
const Formula kLaserAttention{"attention", Kind::attention, 0, attention_by<Scores::Kernel::laser>};
const Formula kBlockSparseAttention{"attention", Kind::attention, 0, attention_by<Scores::Kernel::block_sparse>};
const Formula kDeltaRule{"attention", Kind::cube, 0, delta_rule};
const Formula kSeveralSteps{"attention", Kind::cube, 4, several_steps};
const Formula kTransformerLayer{"attention", Kind::cube, 0, fused_layer};
const Formula kFromInside{"without a formula", Kind::cube, 1, from_inside};

}  // namespace foothill::formulas
