#include "check/rules.h"

#include <stdexcept>
#include <string>

#include "launch/names.h"
#include "ops/row.h"

namespace foothill {
namespace {

bool casts_through_cpu(const Launch& launch) {
  if (launch.operands.size() != 2) return false;
  const Operand& to = launch.operands[0];
  const Operand& from = launch.operands[1];
  return to.dtype != from.dtype && to.place == Place::device && from.place == Place::device &&
         (dtypes(to.dtype, from.dtype) & (kFloat8s | dtypes(DType::complex32))) != 0;
}

bool unsorted(const Launch& launch) { return launch.attribute("sorted", 1) == 0; }

bool is_for(std::string_view generations, const Chip& chip) {
  return generations.empty() || listed(generations, chip.generation->name);
}

constexpr std::string_view kCapabilityRemedy = "set TORCH_NPU_DEVICE_CAPABILITY=8.0, or test for None";
constexpr std::string_view kPathReason = "transfer_to_npu rewrites every positional string, paths too";
constexpr std::string_view kPathRemedy = "pass it by keyword, or rename the file";
constexpr std::string_view kScalerRemedy =
    "drop fused=True from the optimizer (in transformers, optim=\"adamw_torch\"), or use bfloat16 and no scaler";

constexpr Rule kRules[]{
    {"read-after-write", Effect::race},
    {"write-after-read", Effect::race},
    {"write-after-write", Effect::race},
    {"memory-reuse", Effect::race},
    {"missing-record-stream", Effect::warning},
    {"skipped-branch", Effect::warning,
     "a skipped value is compared as 0 and decides what runs, so a cache with a threshold always hits",
     "say which steps hit with --cache-hits, or run with values"},

    {"unwritten-memory", Effect::error, "",
     "write all of it first, as torch.zeros does, or drop the rest by slicing, where() or masked_fill()"},
    {"stale-graph-tensor", Effect::error,
     "a replay uses the addresses of its capture, and so whatever has that memory now",
     "keep the tensor alive, and give it new values with copy_()"},
    {"stale-lengths", Effect::error, "a replay uses the lists of its capture",
     "capture with auto_dispatch_capture=True, and call graph.update() before each replay"},
    {"frozen-lengths", Effect::warning, "every replay attends over the lengths that were captured",
     "if they change, capture with auto_dispatch_capture=True, and call graph.update() before each replay"},
    {"frozen-upload", Effect::warning,
     "the program has let go of the pinned tensor that the graph uploads, so no replay gets new values",
     "upload outside the graph, with copy_() into the tensor that the graph reads"},
    {"stream-deadlock", Effect::error,
     "the stream waits for an external event that nothing records, so the device hangs",
     "record the event, as graph.update() does, once for each wait and on a stream that is not behind that wait"},
    {"out-of-memory", Effect::error, "",
     "use smaller micro-batches, recompute activations, or shard over more devices"},
    {"ranks-disagree", Effect::error, "",
     "make every rank call the same collectives, in the same order and with matching arguments"},
    {"ranks-stalled", Effect::error, "",
     "make every rank reach the call; where two ranks both send first, use batch_isend_irecv"},

    {"tile-refused", Effect::refused, "", "change the kernel, or its call, as the message says"},
    {"tile-store-out-of-bounds", Effect::error, "",
     "keep the offsets within the tensor, or give the value a valid_shape"},
    {"tile-load-out-of-bounds", Effect::warning, "", "keep the index within the tensor's valid shape"},
    {"tile-undefined-data", Effect::warning, "",
     "write all of a tensor before it is read, and give views a valid_shape"},
    {"tile-lost-value", Effect::warning, "", "store the value into the tensor that is to keep it"},
    {"tile-shape", Effect::warning, "", "choose tiles and shapes that the device's compiler takes well"},
    {"tile-unverified", Effect::warning, "", "use a type or a form that the vendor's manual lists"},
    {"tile-surprise", Effect::warning, "", "spell out what is meant"},
    {"tile-ignored-option", Effect::warning, "", "correct the option, or remove it"},

    {"triton-refused", Effect::refused, "", "change the kernel, or its launch, as the message says"},
    {"triton-store-out-of-bounds", Effect::error, "", "mask the store, so that its offsets stay within the tensor"},
    {"triton-load-out-of-bounds", Effect::warning, "", "mask the load, or keep the index within the block"},
    {"triton-race", Effect::error, "", "give each program its own elements, or use an atomic"},
    {"triton-whole-block", Effect::warning, "",
     "use a mask that is a range on each axis: under any other, the device reads the whole block and writes it all "
     "back"},
    {"triton-memory", Effect::warning, "", "use a smaller block, and loop over the rest"},
    {"triton-autotune-in-place", Effect::warning, "", "name the tensor in autotune's restore_value or reset_to_zero"},
    {"triton-other-device", Effect::warning, "a kernel runs on the current device, wherever its tensors are",
     "launch it under `with torch.npu.device(tensor.device)`"},
    {"triton-unverified", Effect::warning, "", "try it on the release of Triton-Ascend that you use"},

    {"too-many-dims", Effect::refused, "kernels, copies included, take at most 8 dimensions (error code 161002)",
     "merge neighbouring dimensions with reshape() before this call"},
    {"channels-last", Effect::refused,
     "only the contiguous memory format is supported in to(), contiguous() and empty()",
     "drop memory_format=torch.channels_last; the device chooses its own layout"},
    {"complex-index", Effect::refused, "a complex64 tensor cannot be indexed with a tensor",
     "index torch.view_as_real(x), then apply torch.view_as_complex"},
    {"complex32-random", Effect::refused, "randn has no complex32 kernel", "draw complex64 and cast it"},
    {"kernel-dtype", Effect::refused, "the operator has no kernel for it (error code 161002)",
     "cast the input, to float32 if in doubt, or do this step on the CPU", nullptr, Detour::none, "A2 A3"},
    {"argument-dtype", Effect::refused, "the operator has no kernel for it (error code 161002)",
     "cast the argument to one of those"},
    {"small-floats", Effect::refused, "FP8, FP4 and the MX formats need a 950 chip",
     "run with --device 950, or quantise to int8", nullptr, Detour::none, "A2 A3"},
    {"missing-argument", Effect::refused, "the operator needs a tensor there",
     "pass one; for a norm without a weight, pass ones"},
    {"no-derivative", Effect::refused, "backward() cannot pass through this operator",
     "train with operators that have a gradient, such as npu_rms_norm and npu_rotary_mul"},
    {"attention-dtype", Effect::refused, "inference attention takes only float16 and bfloat16",
     "cast the query, key and value"},
    {"attention-strides", Effect::refused, "inference attention takes only a contiguous key, value and key_rope",
     "call contiguous() on it"},
    {"attention-mask", Effect::refused,
     "npu_fusion_attention takes a mask of [queries, keys], alone or after [1, 1], [batch, 1] or [batch, heads]",
     "expand the mask to one of those shapes"},
    {"attention-mask-dtype", Effect::refused, "a mask that is not boolean must have the query's dtype",
     "pass a boolean mask, or cast it to the query's dtype"},
    {"blocking-in-capture", Effect::refused,
     "no stream of the process may block the host while a graph is captured (error code 107030)",
     "make the call before or after the capture, or copy from pinned memory with non_blocking=True"},
    {"cuda-attention", Effect::refused,
     "the device has no kernel for this attention of CUDA's, which varlen_attn calls",
     "call torch_npu.npu_fusion_attention with input_layout=\"TND\", or scaled_dot_product_attention", nullptr,
     Detour::none, "", true},
    {"hccl-strides", Effect::refused, "Tensors must be contiguous",
     "pass tensor.contiguous(), and use that afterwards"},
    {"hccl-shared-device", Effect::refused, "each rank of a server needs a device of its own (error code EI0015)",
     "call torch.npu.set_device(local_rank) before any tensor is made"},
    {"hccl-dtype", Effect::refused, "hccl reduces only bool, uint8, int8, int16, int32, int64, fp16, bf16 and fp32",
     "cast the tensor to fp32 for the collective"},
    {"hccl-bitwise", Effect::refused, "hccl has no BAND, BOR or BXOR reduction",
     "use MIN or MAX on flags, or all_gather and combine locally"},

    {"float64-cast", Effect::changed, "a cast to float64 on the device gives float32",
     "use float32, or move the tensor to the CPU before the cast"},
    {"approximate-gelu", Effect::changed, "GELU is the tanh form whatever it is asked, which is up to 4.7e-4 off",
     "pass approximate=\"tanh\", or call torch.npu.use_compatible_impl(True) for the exact form", nullptr, Detour::none,
     "A2 A3"},
    {"padded-packing", Effect::changed, "a packed sequence keeps its padding, so its data has longest x batch rows",
     "read it only through nn.LSTM and pad_packed_sequence, or mask the padded tensor"},
    {"hf32-convolution", Effect::changed, "float32 convolution runs in the reduced precision HF32 by default",
     "set torch.npu.conv.allow_hf32 = False where the last bits matter"},
    {"dropped-parameter", Effect::changed, "MindIE-SD's layer loads this parameter and never applies it",
     "choose another quantisation for the layer, or apply the parameter yourself"},
    {"no-gradient", Effect::changed, "the operator has no gradient, so what comes before it does not learn",
     "use an operator that has one, wrap it in a torch.autograd.Function, or detach() its inputs"},
    {"no-device-capability", Effect::changed, "an NPU gives None for CUDA's capability and properties",
     kCapabilityRemedy},

    {"cuda-not-transferred", Effect::refused, "an Ascend machine has no CUDA",
     "add `from torch_npu.contrib import transfer_to_npu` after `import torch`, or set TORCH_TRANSFER_TO_NPU=1",
     nullptr, Detour::none, "", true},
    {"not-redirected", Effect::refused, "transfer_to_npu does not redirect this", "write \"npu\" for \"cuda\" here"},
    {"module-device", Effect::refused, "a module's npu() and cuda() take only a device's number", "use .to(device)"},
    {"cuda-only", Effect::refused, "torch_npu has no such thing", "remove it"},
    {"capability-needed", Effect::refused,
     "an NPU gives None for CUDA's capability and properties, and a number is needed here", kCapabilityRemedy},
    {"path-not-found", Effect::refused, kPathReason, kPathRemedy},
    {"fused-step-with-scaler", Effect::refused,
     "torch_npu's GradScaler passes grad_scaler= to the step() of a fused optimizer, which takes no such argument",
     kScalerRemedy},
    {"cuda-scaler-state", Effect::refused,
     "torch_npu's GradScaler needs the key \"dynamic\", which CUDA's does not save",
     "load {\"dynamic\": True, **state}"},
    {"fused-adamw-ignores-scaler", Effect::changed,
     "the fused AdamW ignores the scaler, so gradients stay scaled and an overflow goes into the weights",
     kScalerRemedy},
    {"path-renamed", Effect::changed, kPathReason, kPathRemedy},
    {"cuda-memory-figure", Effect::changed, "torch.cuda.memory is still CUDA's, and knows of no memory",
     "call the function of the same name in torch.cuda"},
    {"cuda-setting", Effect::changed, "the NPU ignores it", ""},
    {"cuda-branch", Effect::changed, "the branch for CUDA is never taken", ""},
    {"imported-too-early", Effect::suspect, "what was imported before transfer_to_npu is still CUDA's",
     "import transfer_to_npu first"},
    {"cuda-package", Effect::unverified, "", ""},
    {"cuda-kernel", Effect::unverified, "CUDA source does not build for an NPU",
     "call one of torch_npu's fused operators, or write it in Triton (triton-ascend), PyPTO or Ascend C"},
    {"recent-redirect", Effect::unverified,
     "only releases of torch_npu from October 2026 on redirect this; in earlier ones it is about CUDA's autocast",
     "pass \"npu\" as the device type"},

    {"sparse-mode-without-mask", Effect::changed, "without atten_mask the attention is full, whatever sparse_mode says",
     "pass torch.ones(2048, 2048, dtype=torch.bool).triu(1) as atten_mask"},
    {"fully-hidden-row", Effect::changed, "a query sees no key; its row is zeros here and unreliable on the device",
     "let every query see a key, or discard such rows"},
    {"laser-drops-mask", Effect::changed, "laser attention takes masks and ignores them, so every query sees every key",
     "use op_type=\"fused_attn_score\" for masked attention, or slice the hidden keys off"},
    {"fp16-overflow", Effect::changed,
     "laser attention holds its inputs and its unscaled scores in fp16, which overflows above 65504",
     "multiply the query by the scale beforehand and pass a scale of 1.0, or use fused_attn_score in bf16"},
    {"laser-limits", Effect::changed,
     "laser attention assumes fp16, a head size of 128 and lengths in multiples of 256, and checks none of them",
     "call it through attention_forward, which casts and pads"},
    {"head-count", Effect::changed,
     "the device takes the number of heads from the argument; the values here follow the tensors' shapes",
     "pass the number of heads that the tensor has"},
    {"cached-tensor-changed", Effect::changed,
     "the cache keeps tensors by reference, so a change in place spoils the steps that reuse them",
     "use the out-of-place operator, or clone the tensor first"},
    {"block-cache-defect", Effect::changed,
     "MindIE-SD's block cache ignores step_end, and adds the old input for a range of one block; here both work",
     "cache at least two blocks, and call the blocks directly after step_end"},

    {"attention-scale", Effect::suspect, "the scale defaults to 1, not to 1 / sqrt(head size)",
     "pass head_size ** -0.5, unless the query is scaled already"},
    {"mask-polarity", Effect::suspect,
     "the mask hides each query from itself; True means hidden here, the opposite of scaled_dot_product_attention",
     "pass ~mask"},
    {"mask-outside-band", Effect::suspect,
     "the mask keeps keys outside the band of the pre and next tokens, which the device may skip",
     "widen the band to agree with the mask, or use sparse_mode=1"},
    {"additive-mask", Effect::suspect,
     "the mask is cast to bool and True means attend, so an additive mask, where 0 keeps a key, is inverted",
     "pass mask == 0 for an additive mask, or mask.bool() for one of zeros and ones"},
    {"unmasked-padding", Effect::suspect, "keys of zeros score 0, so they take a share of every softmax",
     "pass their number as pre_tokens"},
    {"ignored-argument", Effect::suspect, "the argument is accepted and has no effect",
     "remove it, or use a call that honours it"},
    {"layout-argument", Effect::suspect,
     "layout names the kernel's own layout; the inputs are BSND, or BNSD with head_first=True",
     "set head_first to match the inputs"},
    {"shared-selection", Effect::suspect,
     "rf_v2 applies the blocks chosen for the first item of the batch to every item",
     "use sparse_type=\"rf_v3\", which chooses for each"},
    {"cache-out-of-step", Effect::suspect,
     "a cache finds its step and block by counting calls, and the count has slipped",
     "give each guidance branch its own agent, check blocks_count, and start afresh after an aborted run"},

    {"cpu-fallback", Effect::slow,
     "the operator may have no NPU kernel, and then runs on the CPU after a sync and two copies",
     "keep it out of the hot loop, or express it with other operators", nullptr, Detour::fallback},
    {"cast-through-cpu", Effect::slow, "casts to and from fp8 and complex32 go through the CPU",
     "cast once, when the weights are loaded", casts_through_cpu, Detour::in_kernel, "A2 A3"},
    {"ai-cpu-sort", Effect::slow, "integers are sorted on the slow AI CPU",
     "cast the keys to float32 first, which is exact below 2**24", nullptr, Detour::ai_cpu},
    {"ai-cpu", Effect::slow, "the AI cores have no kernel for it, so it runs on the slow AI CPU",
     "use int32 or float32, and give cumsum a dtype; expand index tensors to one shape", nullptr, Detour::ai_cpu},
    {"unfused-attention", Effect::slow,
     "scaled_dot_product_attention leaves the fused kernel when its mask is not boolean, and stores all the scores",
     "pass a boolean mask, or is_causal=True"},
    {"unpinned-copy", Effect::slow, "non_blocking=True still waits for the stream when the host memory is not pinned",
     "pin the host tensor with pin_memory(), or set DataLoader's pin_memory=True"},
    {"missed-pattern", Effect::slow,
     "a pattern of register_replacement is not applied, because the graph has -1 for a size that the pattern gives",
     "write that size of the view as the pattern does"},

    {"float64-kernel", Effect::unverified, "convolution and addmv are not listed for float64", "use float32"},
    {"unlisted-dtype", Effect::unverified, "the kernel's manual does not list it, though its source has it",
     "cast the input to float32"},
    {"unlisted-argument", Effect::unverified, "the operator's manual does not allow it",
     "stay within the manual's limits, or try the call on a device"},
    {"unlisted-strides", Effect::unverified, "the operator's manual asks for a contiguous tensor",
     "call contiguous() on it"},
    {"blocking-beside-capture", Effect::unverified,
     "another thread is capturing a graph, and a device has refused this even in thread_local mode (error code 107030)",
     "make the call before or after the capture"},
    {"unlisted-operator", Effect::unverified, "the operator is listed as unsupported on this chip",
     "express it with other operators, or run it on the CPU"},
    {"unsorted-topk", Effect::unverified, "topk is not listed with sorted=False", "leave sorted=True", unsorted},
    {"matmul-dims", Effect::unverified, "matmul is listed for at most 6 dimensions",
     "merge the batch dimensions with reshape()"},
    {"mask-shape", Effect::unverified,
     "the device takes a mask of [queries, keys] in full, and in sparse modes 2 to 4 only the 2048 x 2048 triu(1)",
     "expand the mask to that shape"},
    {"head-size", Effect::unverified,
     "the device takes head sizes up to 768 in attention for training and 512 for inference, 64 or 128 in "
     "npu_apply_rotary_pos_emb and 64 in npu_interleave_rope",
     "pad the heads, or use npu_rotary_mul"},
    {"data-parallel", Effect::unverified, "DataParallel is listed as unsupported on this chip",
     "use DistributedDataParallel", nullptr, Detour::none, "A2"},
    {"late-import", Effect::unverified,
     "CANN reads its list of custom operators once, and will not find those of a package imported later",
     "import mindiesd before the first operator runs on the device"},
    {"unlisted-layout", Effect::refused,
     "compressed sparse and nested tensors are listed as unsupported, and foothill does not emulate them",
     "keep the tensor dense, or do this step on the CPU", nullptr, Detour::none, "", true},
};

}  // namespace

std::string_view name(Effect effect) {
  constexpr Named<Effect> kNames[]{{Effect::race, "race"},       {Effect::error, "error"},
                                   {Effect::warning, "warning"}, {Effect::refused, "refused"},
                                   {Effect::changed, "changed"}, {Effect::suspect, "suspect"},
                                   {Effect::slow, "slow"},       {Effect::unverified, "unverified"}};
  return name_in(kNames, effect);
}

std::span<const Rule> rules() { return kRules; }

const Rule& rule(std::string_view id) {
  for (const Rule& candidate : kRules) {
    if (candidate.id == id) return candidate;
  }
  throw std::invalid_argument("there is no kind of finding '" + std::string(id) + "'");
}

bool holds_on(const Rule& rule, const Chip& chip) { return is_for(rule.generations, chip); }

bool Check::fails(const Launch& launch) const {
  const bool has_dtype = dtypes == kAnyDType || (!launch.operands.empty() && among(launch.operands[0].dtype, dtypes));
  return has_dtype && (rule->holds == nullptr || rule->holds(launch));
}

std::vector<Check> checks_for(const OpRow& row, const Chip& chip) {
  std::vector<Check> found;
  for (const Limit& limit : row.limits) {
    if (limit.rule.empty() || !is_for(limit.generations, chip)) continue;
    if (const Rule& met = rule(limit.rule); holds_on(met, chip)) found.push_back({&met, limit.dtypes});
  }
  return found;
}

}  // namespace foothill
