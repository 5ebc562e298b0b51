#include "check/portability.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

namespace foothill {
namespace {

template <DType kType>
bool has_dtype(const Launch& launch) {
  return std::any_of(launch.operands.begin(), launch.operands.end(),
                     [](const Operand& operand) { return operand.dtype == kType; });
}

bool casts_through_cpu(const Launch& launch) {
  return launch.operands.size() == 2 && launch.operands[0].dtype != launch.operands[1].dtype &&
         launch.operands[0].place == Place::device && launch.operands[1].place == Place::device &&
         (has_dtype<DType::float8>(launch) || has_dtype<DType::complex32>(launch));
}

bool unsorted(const Launch& launch) { return launch.attribute("sorted", 1) == 0; }

bool sorts_integers(const Launch& launch) { return !launch.operands.empty() && is_integer(launch.operands[0].dtype); }

bool query_is_fp32(const Launch& launch) { return launch.operands[0].dtype == DType::float32; }

bool mask_is_not_bool(const Launch& launch) {
  const Operand* mask = launch.operand("attn_bias");
  return mask != nullptr && mask->dtype != DType::boolean;
}

constexpr std::string_view kAll = "A2 A3";

const std::array kRules{
    Rule{"too-many-dims", Effect::refused, kAll, "", nullptr,
         "kernels, copies included, take at most 8 dimensions (error code 161002)",
         "merge neighbouring dimensions with reshape() before this call"},
    Rule{"channels-last", Effect::refused, kAll, "", nullptr,
         "only the contiguous memory format is supported in to(), contiguous() and empty()",
         "drop memory_format=torch.channels_last; the device chooses its own layout"},
    Rule{"complex-index", Effect::refused, kAll, "index _unsafe_index", has_dtype<DType::complex64>,
         "a complex64 tensor cannot be indexed with a tensor",
         "index torch.view_as_real(x), then apply torch.view_as_complex"},
    Rule{"complex32-random", Effect::refused, kAll, "normal", has_dtype<DType::complex32>,
         "randn has no complex32 kernel", "draw complex64 and cast it"},
    Rule{"hccl-dtype", Effect::refused, kAll, "", nullptr,
         "hccl reduces only bool, uint8, int8, int16, int32, int64, fp16, bf16 and fp32",
         "cast the tensor to fp32 for the collective"},
    Rule{"hccl-bitwise", Effect::refused, kAll, "", nullptr, "hccl has no BAND, BOR or BXOR reduction",
         "use MIN or MAX on flags, or all_gather and combine locally"},

    Rule{"float64-cast", Effect::changed, kAll, "", nullptr, "a cast to float64 on the device gives float32",
         "use float32, or move the tensor to the CPU before the cast"},
    Rule{"hf32-convolution", Effect::changed, kAll, "convolution _convolution", has_dtype<DType::float32>,
         "float32 convolution runs in the reduced precision HF32 by default; the values here are full float32",
         "set torch.npu.conv.allow_hf32 = False where the last bits matter"},
    Rule{"no-device-capability", Effect::changed, kAll, "", nullptr, "get_device_capability() returns None",
         "test for None, or set TORCH_NPU_DEVICE_CAPABILITY=8.0"},

    Rule{"sparse-mode-without-mask", Effect::changed, kAll, "", nullptr,
         "without atten_mask the attention is full, whatever sparse_mode says",
         "pass torch.ones(2048, 2048, dtype=torch.bool).triu(1) as atten_mask"},
    Rule{"fully-hidden-row", Effect::changed, kAll, "", nullptr,
         "a query sees no key; its row is zeros here and unreliable on the device",
         "let every query see a key, or discard such rows"},
    Rule{"laser-drops-mask", Effect::changed, kAll, "", nullptr,
         "laser attention takes masks and ignores them, so every query sees every key",
         "use op_type=\"fused_attn_score\" for masked attention, or slice the hidden keys off"},
    Rule{"fp16-overflow", Effect::changed, kAll, "", nullptr,
         "laser attention holds its inputs and its unscaled scores in fp16, which overflows above 65504",
         "multiply the query by the scale beforehand and pass a scale of 1.0, or use fused_attn_score in bf16"},
    Rule{"laser-limits", Effect::changed, kAll, "", nullptr,
         "laser attention assumes fp16, a head size of 128 and lengths in multiples of 256, and checks none of them",
         "call it through attention_forward, which casts and pads"},
    Rule{"head-count", Effect::changed, kAll, "", nullptr,
         "the device takes the number of heads from the argument; the values here follow the tensors' shapes",
         "pass the number of heads that the tensor has"},
    Rule{"cached-tensor-changed", Effect::changed, kAll, "", nullptr,
         "the cache keeps tensors by reference, so a change in place spoils the steps that reuse them",
         "use the out-of-place operator, or clone the tensor first"},
    Rule{"block-cache-defect", Effect::changed, kAll, "", nullptr,
         "MindIE-SD's block cache ignores step_end, and adds the old input for a range of one block; here both work",
         "cache at least two blocks, and call the blocks directly after step_end"},

    Rule{"attention-scale", Effect::suspect, kAll, "", nullptr, "the scale defaults to 1, not to 1 / sqrt(head size)",
         "pass head_size ** -0.5, unless the query is scaled already"},
    Rule{"mask-polarity", Effect::suspect, kAll, "", nullptr,
         "the mask hides each query from itself; True means hidden here, the opposite of scaled_dot_product_attention",
         "pass ~mask"},
    Rule{"mask-outside-band", Effect::suspect, kAll, "", nullptr,
         "the mask keeps keys outside the band of the pre and next tokens, which the device may skip",
         "widen the band to agree with the mask, or use sparse_mode=1"},
    Rule{"additive-mask", Effect::suspect, kAll, "", nullptr,
         "the mask is cast to bool and True means attend, so an additive mask, where 0 keeps a key, is inverted",
         "pass mask == 0 for an additive mask, or mask.bool() for one of zeros and ones"},
    Rule{"unmasked-padding", Effect::suspect, kAll, "", nullptr,
         "keys of zeros score 0, so they take a share of every softmax", "pass their number as pre_tokens"},
    Rule{"ignored-argument", Effect::suspect, kAll, "", nullptr, "the argument is accepted and has no effect",
         "remove it, or use a call that honours it"},
    Rule{"layout-argument", Effect::suspect, kAll, "", nullptr,
         "layout names the kernel's own layout; the inputs are BSND, or BNSD with head_first=True",
         "set head_first to match the inputs"},
    Rule{"shared-selection", Effect::suspect, kAll, "", nullptr,
         "rf_v2 applies the blocks chosen for the first item of the batch to every item",
         "use sparse_type=\"rf_v3\", which chooses for each"},
    Rule{"cache-out-of-step", Effect::suspect, kAll, "", nullptr,
         "a cache finds its step and block by counting calls, and the count has slipped",
         "give each guidance branch its own agent, check blocks_count, and start afresh after an aborted run"},

    Rule{"cpu-fallback", Effect::slow, kAll,
         "index_reduce narrow_copy _linalg_slogdet linalg_lstsq fractional_max_pool2d", nullptr,
         "the operator may have no NPU kernel, and then runs on the CPU after a sync and two copies",
         "keep it out of the hot loop, or express it with other operators"},
    Rule{"cast-through-cpu", Effect::slow, kAll, "copy", casts_through_cpu,
         "casts to and from fp8 and complex32 go through the CPU", "cast once, when the weights are loaded"},
    Rule{"ai-cpu-sort", Effect::slow, kAll, "sort argsort", sorts_integers, "integers are sorted on the slow AI CPU",
         "cast the keys to float32 first, which is exact below 2**24"},
    Rule{"unfused-attention", Effect::slow, kAll, "_scaled_dot_product_fused_attention_overrideable", mask_is_not_bool,
         "scaled_dot_product_attention leaves the fused kernel when its mask is not boolean",
         "pass a boolean mask, or is_causal=True"},
    Rule{"unpinned-copy", Effect::slow, kAll, "", nullptr,
         "non_blocking=True still waits for the stream when the host memory is not pinned",
         "pin the host tensor with pin_memory()"},

    Rule{"float64-kernel", Effect::unverified, kAll,
         "mm bmm addmm baddbmm mv addmv dot convolution _convolution native_layer_norm", has_dtype<DType::float64>,
         "matmul, linear, convolution and layer_norm are not listed for float64", "use float32"},
    Rule{"unlisted-operator", Effect::unverified, "A2",
         "heaviside poisson nanquantile _embedding_bag _embedding_bag_forward_only _pdist_forward", nullptr,
         "the operator is listed as unsupported on this chip", "express it with other operators, or run it on the CPU"},
    Rule{"unsorted-topk", Effect::unverified, kAll, "topk", unsorted, "topk is not listed with sorted=False",
         "leave sorted=True"},
    Rule{"matmul-dims", Effect::unverified, kAll, "", nullptr, "matmul is listed for at most 6 dimensions",
         "merge the batch dimensions with reshape()"},
    Rule{"mask-shape", Effect::unverified, kAll, "", nullptr,
         "the device takes a mask of [queries, keys] in full, and in sparse modes 2 to 4 only the 2048 x 2048 triu(1)",
         "expand the mask to that shape"},
    Rule{"head-size", Effect::unverified, kAll, "", nullptr,
         "the device takes head sizes up to 768 in attention, 64 or 128 in npu_apply_rotary_pos_emb and 64 in "
         "npu_interleave_rope",
         "pad the heads, or use npu_rotary_mul"},
    Rule{"attention-dtype", Effect::unverified, kAll,
         "npu_fused_infer_attention_score npu_prompt_flash_attention npu_incre_flash_attention", query_is_fp32,
         "inference attention takes only float16 and bfloat16 on the device", "cast the query, key and value"},
    Rule{"data-parallel", Effect::unverified, "A2", "", nullptr, "DataParallel is listed as unsupported on this chip",
         "use DistributedDataParallel"},
    Rule{"late-import", Effect::unverified, kAll, "", nullptr,
         "CANN reads its list of custom operators once, and will not find those of a package imported later",
         "import mindiesd before the first operator runs on the device"},
    Rule{"unlisted-layout", Effect::refused, kAll, "", nullptr,
         "sparse and quantised tensors are listed as unsupported, and foothill does not emulate them",
         "keep the tensor dense, or do this step on the CPU"},
};

}  // namespace

std::string_view name(Effect effect) {
  constexpr std::array<std::string_view, 5> kNames{"refused", "changed", "suspect", "slow", "unverified"};
  return kNames[static_cast<std::size_t>(effect)];
}

std::span<const Rule> rules() { return kRules; }

const Rule& rule(std::string_view id) {
  for (const Rule& candidate : kRules) {
    if (candidate.id == id) return candidate;
  }
  throw std::invalid_argument("there is no portability rule '" + std::string(id) + "'");
}

std::vector<const Rule*> rules_for(const Op& op, const Chip& chip) {
  std::vector<const Rule*> found;
  for (const Rule& candidate : kRules) {
    if (listed(candidate.series, chip.series) && listed(candidate.operators, base_name(op.name))) {
      found.push_back(&candidate);
    }
  }
  return found;
}

}  // namespace foothill
