#include "ops/formulas.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace foothill {
namespace {

double elements(const Operand* operand) {
  return operand != nullptr ? static_cast<double>(operand->shape.elements()) : 0;
}

double size(const Operand* operand, int dim) {
  return operand != nullptr ? static_cast<double>(operand->shape[dim]) : 0;
}

double dense_bytes(const Operand* operand) {
  return operand != nullptr ? elements(operand) * item_bytes(operand->dtype) : 0;
}

double bytes(const Operand& operand) {
  return static_cast<double>(operand.footprint.bytes()) *
         static_cast<double>(operand.picks ? operand.picks->size() : 1);
}

double moved(const Operand& operand) { return bytes(operand) * (operand.use == Use::update ? 2 : 1); }

const Operand* largest(const Launch& launch) {
  const Operand* found = nullptr;
  for (const Operand& operand : launch.operands) {
    if (found == nullptr || elements(&operand) > elements(found)) found = &operand;
  }
  return found;
}

const Operand* any_of(const Launch& launch, std::initializer_list<std::string_view> arguments) {
  for (const auto argument : arguments) {
    if (const Operand* operand = launch.operand(argument)) return operand;
  }
  return nullptr;
}

void quantise(const Launch& launch, Work& work) {
  work.product.rows = work.elements / std::max(1.0, size(largest(launch), -1));
}

// Every tensor of the first list is worked on.
template <int kOpsPerElement>
void per_list_element(const Launch& launch, Work& work) {
  for (const Operand& operand : launch.operands) {
    if (operand.position == 0) work.vector_ops += kOpsPerElement * elements(&operand);
  }
}

void copy(const Launch& launch, Work& work) {
  const Operand* near = nullptr;
  for (const Operand& operand : launch.operands) {
    if (operand.place == Place::device) near = &operand;
  }
  if (near == nullptr) return;
  for (const Operand& operand : launch.operands) {
    if (operand.place != Place::device) {
      work.host_bytes = bytes(operand);
    } else if (operand.allocation.id != 0 && operand.allocation.stream.device != launch.stream.device) {
      work.traffic = {Collective::send, bytes(operand), 2};
    }
  }
  if (work.host_bytes == 0 && launch.operands.front().dtype != launch.operands.back().dtype) {
    work.vector_ops = elements(near);
  }
}

void scalar_download(const Launch& /*launch*/, Work& work) { work.host_bytes = work.memory_bytes; }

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
}

// Each element on the narrow side of a convolution meets one filter.
double convolution_flops(const Launch& launch, const Operand* output) {
  const Operand* weight = launch.operand("weight");
  const Operand* filtered = launch.attribute("transposed") != 0 ? any_of(launch, {"input", "self"}) : output;
  return 2 * elements(filtered) * elements(weight) / std::max(1.0, size(weight, 0));
}

void convolution(const Launch& launch, Work& work) {
  work.cube_flops = convolution_flops(launch, launch.output());
  if (launch.operand("bias") != nullptr) work.vector_ops = elements(launch.output());
}

void convolution_backward(const Launch& launch, Work& work) {
  const auto wanted = static_cast<unsigned>(launch.attribute("output_mask", 3));  // input, weight, bias
  const Operand* gradient = launch.operand("grad_output");
  work.cube_flops = std::popcount(wanted & 3U) * convolution_flops(launch, gradient);
  if ((wanted & 4U) != 0) work.vector_ops = elements(gradient);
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
  work.kind = attention_kind(work.scores.queries);
  if (work.kind == Kind::decode_attention) work.cold_bytes = work.memory_bytes;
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

void pooling(const Launch& launch, Work& work) {
  const double windows = elements(launch.output()) * launch.attribute("kernel_size", 1);
  work.vector_ops = std::max(windows, work.elements);
}

// Only the chosen rows of the table are read.
void gather(const Launch& launch, Work& work) {
  if (launch.operands.empty()) return;
  work.memory_bytes += dense_bytes(launch.output()) - moved(launch.operands.front());
  work.elements = elements(launch.output());
}

// In place, only the chosen rows of the target are written.
void scatter(const Launch& launch, Work& work) {
  if (launch.operands.empty()) return;
  const Operand& target = launch.operands.front();
  double touched = elements(any_of(launch, {"values", "source", "src"}));
  touched = std::max(touched, elements(any_of(launch, {"index", "indices"})));
  work.vector_ops = touched;
  if (target.writes()) work.elements = touched;
  if (target.writes()) work.memory_bytes += touched * item_bytes(target.dtype) - moved(target);
}

void sorting(const Launch& launch, Work& work) {
  const Operand* input = largest(launch);
  const double length = size(input, static_cast<int>(launch.attribute("dim", -1)));
  work.vector_ops = elements(input) * sorting_ops(launch.attribute("k", length));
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

void fourier(const Launch& launch, Work& work) {
  const Operand* signal = largest(launch);
  work.vector_ops = 5 * elements(signal) * std::log2(std::max(2.0, size(signal, -1)));
}

void factorisation(const Launch& launch, Work& work) {
  const Operand* matrix = largest(launch);
  work.vector_ops = 2 * elements(matrix) * std::min(size(matrix, -1), size(matrix, -2));
}

void sleep(const Launch& launch, Work& work) { work.cycles = launch.attribute("cycles"); }

// The tile compiler has counted the work, and scheduled it on the cores.
void tile_kernel(const Launch& launch, Work& work) {
  work.schedule = launch.measures.schedule;
  work.cube_flops = work.schedule.cube_flops;
  work.vector_ops = work.schedule.vector_ops;
}

template <Collective kCollective>
void collective(const Launch& launch, Work& work) {
  double read = 0;
  double written = 0;
  for (const Operand& operand : launch.operands) (operand.writes() ? written : read) += bytes(operand);
  work.traffic.collective = kCollective;
  work.traffic.bytes = std::max(read, written);
}

}  // namespace

double sorting_ops(double kept) { return std::log2(std::max(2.0, kept)); }

Work Formula::apply(std::string_view op, double elements, double bytes, DType dtype) const {
  return {.kind = kind,
          .dtype = dtype,
          .op = op,
          .vector_ops = ops_per_element * elements,
          .elements = elements,
          .memory_bytes = bytes};
}

Work Formula::apply(const Launch& launch) const {
  double most = 0;
  double bytes = 0;
  for (const Operand& operand : launch.operands) {
    if (operand.place == Place::device) bytes += moved(operand);
    most = std::max(most, elements(&operand));
  }
  Work work =
      apply(launch.op->name, most, bytes, launch.operands.empty() ? DType::float32 : launch.operands.front().dtype);
  if (launch.traffic.ranks > 0) work.traffic = launch.traffic;
  if (refine != nullptr) refine(launch, work);
  if (uses_cube() && work.cube_flops == 0) work.kind = Kind::vector;
  return work;
}

namespace formulas {

const Formula kElementwise{"elementwise", Kind::vector, 1};
const Formula kMovement{"movement"};
const Formula kCopy{"copy", Kind::vector, 0, copy};
const Formula kScalarDownload{"copy", Kind::vector, 0, scalar_download};
const Formula kMatmul{"matmul", Kind::matmul, 0, matmul};
const Formula kFusedMatmul{"matmul", Kind::matmul, 0, fused_matmul};
const Formula kGroupedMatmul{"matmul", Kind::grouped_matmul, 0, fused_matmul};
const Formula kConvolution{"convolution", Kind::cube, 0, convolution};
const Formula kConvolutionBackward{"convolution", Kind::cube, 0, convolution_backward};
const Formula kAttention{"attention", Kind::attention, 0, attention<1, 1, 4>};
const Formula kAttentionBackward{"attention", Kind::attention, 0, attention<3, 2, 8>};
const Formula kDeltaRule{"attention", Kind::cube, 0, delta_rule};
const Formula kSeveralSteps{"attention", Kind::cube, 4, several_steps};
const Formula kTransformerLayer{"attention", Kind::cube, 0, fused_layer};
const Formula kRmsNorm{"normalisation", Kind::rowwise, 5};
const Formula kGatedRmsNorm{"normalisation", Kind::rowwise, 8};
const Formula kLayerNorm{"normalisation", Kind::rowwise, 8};
const Formula kModulatedNorm{"normalisation", Kind::rowwise, 10};
const Formula kNormBackward{"normalisation", Kind::rowwise, 12};
const Formula kSoftmax{"softmax", Kind::rowwise, 5};
const Formula kGating{"softmax", Kind::rowwise, 8};
const Formula kActivation{"activation", Kind::vector, 8};
const Formula kGatedActivation{"activation", Kind::vector, 4};
const Formula kQuantisedActivation{"activation", Kind::vector, 6};
const Formula kTranscendental{"transcendental", Kind::vector, 4};
const Formula kRotary{"rotary", Kind::vector, 3};
const Formula kQuantise{"quantisation", Kind::vector, 3};
const Formula kDynamicQuantise{"quantisation", Kind::quantise, 3, quantise};
const Formula kRouting{"routing", Kind::vector, 1};
const Formula kRandom{"random", Kind::vector, 10};
const Formula kPooling{"pooling", Kind::vector, 0, pooling};
const Formula kGather{"gather", Kind::vector, 0, gather};
const Formula kScatter{"scatter", Kind::vector, 0, scatter};
const Formula kSort{"sort", Kind::vector, 0, sorting};
const Formula kFourier{"fft", Kind::vector, 0, fourier};
const Formula kReduction{"reduction", Kind::reduction, 1};
const Formula kSquaresReduction{"reduction", Kind::reduction, 2};
const Formula kFactorisation{"linear algebra", Kind::vector, 0, factorisation};
const Formula kOptimizer{"optimizer", Kind::vector, 0, per_list_element<12>};
const Formula kForeach{"foreach", Kind::vector, 0, per_list_element<1>};
const Formula kTileKernel{"tile kernel", Kind::vector, 0, tile_kernel};
const Formula kSleep{"sleep", Kind::vector, 0, sleep};
const Formula kAllReduce{"collective", Kind::collective, 0, collective<Collective::all_reduce>};
const Formula kAllGather{"collective", Kind::collective, 0, collective<Collective::all_gather>};
const Formula kReduceScatter{"collective", Kind::collective, 0, collective<Collective::reduce_scatter>};
const Formula kAllToAll{"collective", Kind::collective, 0, collective<Collective::all_to_all>};
const Formula kBroadcast{"collective", Kind::collective, 0, collective<Collective::broadcast>};
const Formula kSend{"collective", Kind::collective, 0, collective<Collective::send>};
const Formula kFromInside{"without a formula", Kind::cube, 1, from_inside};

}  // namespace formulas
}  // namespace foothill
