#include "cost/families.h"

#include <algorithm>
#include <array>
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

template <int kOpsPerElement, Kind kKind = Kind::vector>
void per_element(const Launch& /*launch*/, Work& work) {
  work.kind = kKind;
  work.vector_ops = kOpsPerElement * work.elements;
}

void quantise(const Launch& launch, Work& work) {
  per_element<3, Kind::quantise>(launch, work);
  work.product.rows = work.elements / std::max(1.0, size(largest(launch), -1));
}

// Every tensor of the first list is worked on.
template <int kOpsPerElement>
void per_list_element(const Launch& launch, Work& work) {
  for (const Operand& operand : launch.operands) {
    if (operand.position == 0) work.vector_ops += kOpsPerElement * elements(&operand);
  }
}

void movement(const Launch& /*launch*/, Work& /*work*/) {}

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
  work.kind = Kind::matmul;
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
  work.kind = Kind::cube;
  work.cube_flops = convolution_flops(launch, launch.output());
  if (launch.operand("bias") != nullptr) work.vector_ops = elements(launch.output());
}

void convolution_backward(const Launch& launch, Work& work) {
  work.kind = Kind::cube;
  const auto wanted = static_cast<unsigned>(launch.attribute("output_mask", 3));  // input, weight, bias
  const Operand* gradient = launch.operand("grad_output");
  work.cube_flops = std::popcount(wanted & 3U) * convolution_flops(launch, gradient);
  if ((wanted & 4U) != 0) work.vector_ops = elements(gradient);
}

// Only the pairs of a query and a key that the kernel does not skip count. Forward is one product of
// each size; backward recomputes the scores and makes four gradients.
template <int kKeyProducts, int kValueProducts, int kOpsPerPair>
void attention(const Launch& launch, Work& work) {
  work.cube_flops =
      2 * (kKeyProducts * launch.measure("key_products") + kValueProducts * launch.measure("value_products"));
  work.vector_ops = kOpsPerPair * launch.measure("pairs");
  // In these modes the mask is a fixed pattern that only names a shape.
  const Operand* mask = launch.operand("atten_mask");
  if (mask != nullptr && launch.attribute("sparse_mode") >= 2) work.memory_bytes -= bytes(*mask);
  if (work.cube_flops > 0) work.kind = Kind::cube;
  if (work.cube_flops == 0 || launch.measure("sequences") == 0) return;

  const double sequences = launch.measure("sequences");
  const double rows = launch.measure("query_rows");
  work.scores = {sequences, launch.measure("heads") / sequences, launch.measure("key_heads") / sequences,
                 rows / launch.measure("heads"), launch.measure("pairs") / rows};
  work.kind = attention_kind(work.scores.queries);
  if (work.kind == Kind::decode_attention) work.cold_bytes = work.memory_bytes;
}

// With scales, offsets or groups, on the rows that the groups really hold.
void fused_matmul(const Launch& launch, Work& work) {
  work.cube_flops = 2 * launch.measure("multiply_adds");
  const auto result = std::ranges::find(launch.operands, kResult, &Operand::position);  // an input may be written too
  work.vector_ops = elements(result == launch.operands.end() ? launch.output() : &*result);
  const Operand* weight = any_of(launch, {"weight", "x2"});
  if (work.cube_flops > 0) work.kind = Kind::cube;
  if (work.cube_flops == 0 || weight == nullptr || launch.measure("weights") == 0) return;

  const double count = launch.measure("products");
  const double weights = launch.measure("weights");
  const double columns = launch.measure("columns");
  const int bits = weight->dtype == DType::int32 ? 4 : 8 * item_bytes(weight->dtype);  // eight int4 to a word
  work.product = {count, work.cube_flops / 2 / weights, weights / columns, columns / count, bits};
  work.kind = launch.op->name.find("grouped") == std::string::npos ? Kind::matmul : Kind::grouped_matmul;
  work.cold_bytes = std::min(work.memory_bytes, weights * bits / 8);
}

// nn.MultiheadAttention and nn.TransformerEncoderLayer in evaluation: every token meets every matrix.
void fused_layer(const Launch& launch, Work& work) {
  work.kind = Kind::cube;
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
  work.vector_ops = elements(input) * std::log2(std::max(2.0, launch.attribute("k", length)));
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
  work.cube_flops = launch.measure("cube_flops");
  work.vector_ops = launch.measure("vector_ops");
  work.scheduled_seconds = launch.measure("scheduled_seconds");
}

template <Collective kCollective>
void collective(const Launch& launch, Work& work) {
  double read = 0;
  double written = 0;
  for (const Operand& operand : launch.operands) (operand.writes() ? written : read) += bytes(operand);
  work.kind = Kind::collective;
  work.traffic = {kCollective, std::max(read, written), static_cast<int>(launch.attribute("ranks", 1))};
}

// The first match wins.
const std::array kFamilies{
    Family{"copy", "copy", copy},
    Family{"copy", "_local_scalar_dense", scalar_download},
    Family{
        "movement",
        "clone cat stack fill zero repeat roll flip constant_pad_nd tril triu slice_* select_* as_strided_* "
        "reflection_pad* replication_pad* pixel_* im2col _foreach_copy _foreach_zero _chunk_cat split_with_sizes_copy",
        movement},
    Family{"matmul", "mm bmm addmm baddbmm addbmm mv addmv dot vdot _int_mm _addmm_activation _scaled_mm _grouped_mm",
           matmul},
    Family{"convolution", "convolution_backward", convolution_backward},
    Family{"convolution", "convolution _convolution", convolution},
    Family{"attention",
           "_scaled_dot_product_fused_attention_overrideable_backward _scaled_dot_product_efficient_attention_backward "
           "_scaled_dot_product_flash_attention_for_cpu_backward npu_fusion_attention_grad",
           attention<3, 2, 8>},
    Family{"attention",
           "_scaled_dot_product_* npu_fusion_attention npu_fused_infer_attention_score npu_prompt_flash_attention "
           "npu_incre_flash_attention la rainfusionattention block_sparse_attention ada_block_sparse_attention",
           attention<1, 1, 4>},
    Family{"matmul",
           "npu_quant_matmul npu_grouped_matmul npu_weight_quant_batchmatmul npu_transpose_batchmatmul "
           "sparse_block_estimate",
           fused_matmul},
    Family{"normalisation", "npu_rms_norm_backward", per_element<12, Kind::rowwise>},
    Family{"normalisation", "npu_rms_norm npu_add_rms_norm npu_gemma_rms_norm", per_element<5, Kind::rowwise>},
    Family{"activation", "npu_swiglu* npu_geglu* npu_gelu* npu_fast_gelu*", per_element<8>},
    Family{"rotary", "npu_rotary_mul* npu_interleave_rope npu_apply_rotary_pos_emb", per_element<3>},
    Family{"quantisation", "npu_dynamic_quant", quantise},
    Family{"quantisation", "npu_quantize", per_element<3>},
    Family{"softmax", "npu_moe_gating_top_k_softmax", per_element<8, Kind::rowwise>},
    Family{"sort", "npu_top_k_top_p", sorting},
    Family{"routing", "npu_moe_*", per_element<2>},
    Family{"movement", "npu_confusion_transpose* npu_scatter_* la_preprocess", movement},
    Family{"attention", "_native_multi_head_attention _transformer_encoder_layer_fwd", fused_layer},
    Family{"normalisation",
           "native_layer_norm_backward native_group_norm_backward native_batch_norm_backward batch_norm_backward "
           "_fused_rms_norm_backward",
           per_element<12, Kind::rowwise>},
    Family{"normalisation", "adaln adaln_v2", per_element<10, Kind::rowwise>},
    Family{"normalisation", "_fused_rms_norm", per_element<5, Kind::rowwise>},
    Family{"normalisation",
           "native_layer_norm native_group_norm native_batch_norm _native_batch_norm* _batch_norm* layernorm",
           per_element<8, Kind::rowwise>},
    Family{"softmax", "_softmax* _log_softmax* _safe_softmax logsumexp", per_element<5, Kind::rowwise>},
    Family{"activation",
           "gelu* silu* mish* elu* softplus* sigmoid* tanh* erf* glu* log_sigmoid* _thnn_fused_* native_dropout",
           per_element<8>},
    Family{"transcendental", "exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin* acos* atan* special_*",
           per_element<4>},
    Family{"random", "normal uniform bernoulli exponential random multinomial randperm", per_element<10>},
    Family{"pooling", "max_pool* avg_pool* _adaptive_* adaptive_* upsample_* _upsample_*", pooling},
    Family{"gather", "embedding index _unsafe_index index_select gather take", gather},
    Family{"scatter", "index_put _index_put_impl index_copy index_add index_fill index_reduce scatter* put", scatter},
    Family{"sort", "sort topk kthvalue median _unique* unique_*", sorting},
    Family{"fft", "_fft_*", fourier},
    Family{"reduction", "var* std* linalg_vector_norm norm", per_element<2, Kind::reduction>},
    Family{"reduction", "sum mean prod amax amin aminmax max min argmax argmin any all cum* nll_loss*",
           per_element<1, Kind::reduction>},
    Family{"linear algebra", "linalg_* _linalg_* cholesky* triangular_solve", factorisation},
    Family{"optimizer", "_fused_adam* _fused_sgd _fused_adagrad", per_list_element<12>},
    Family{"foreach", "_foreach_* _amp_foreach_*", per_list_element<1>},
    Family{"tile kernel", "tile_*", tile_kernel},
    Family{"sleep", "_sleep", sleep},
    Family{"collective", "all_reduce barrier", collective<Collective::all_reduce>},
    Family{"collective", "all_gather gather_to_root", collective<Collective::all_gather>},
    Family{"collective", "reduce_scatter scatter_from_root", collective<Collective::reduce_scatter>},
    Family{"collective", "all_to_all", collective<Collective::all_to_all>},
    Family{"collective", "broadcast reduce", collective<Collective::broadcast>},
    Family{"collective", "send recv", collective<Collective::send>},
    Family{"elementwise", "*", per_element<1>},
};

}  // namespace

const Family& family_of(const Op& op) {
  const std::string_view base = base_name(op.name);
  const bool collective = op.name.starts_with("hccl::");
  for (const Family& family : kFamilies) {
    if ((family.name == "collective") == collective && listed(family.operators, base)) return family;
  }
  return kFamilies.back();
}

Work work_of(const Launch& launch, const Family& family) {
  Work work{.op = launch.op->name};
  if (!launch.operands.empty()) work.dtype = launch.operands.front().dtype;
  for (const Operand& operand : launch.operands) {
    if (operand.place == Place::device) work.memory_bytes += moved(operand);
    work.elements = std::max(work.elements, elements(&operand));
  }
  family.formula(launch, work);
  return work;
}

}  // namespace foothill
