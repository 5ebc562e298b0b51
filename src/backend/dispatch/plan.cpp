#include "backend/dispatch/plan.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "backend/runtime/device.h"
#include "cost/work.h"

namespace foothill {
namespace {

using c10::DispatchKey;

// The tables below hold base names, as for listed().

// These have a kernel for the CPU or for every device, but touch no data or manage memory themselves.
constexpr std::string_view kNotLaunches =
    "copy copy_sparse_to_sparse _to_copy _copy_from* empty* _empty* new_* _new_zeros* _efficientzerotensor from_file "
    "_make_dep_token resize* _resize* set set_data is_set_to _fused_sdp_choice _unsafe_view unsafe_split* lift "
    "_pin_memory _pack_padded_sequence _nested* _validate_* _test_* _functional_* _sparse_coo* _sparse_compressed*";
// These are composite everywhere else, and would fall apart into many launches or host syncs, or
// need a kernel from host/.
constexpr std::string_view kAlsoLaunches = "one_hot _fused_rms_norm";
// In place, yet they never read their target.
constexpr std::string_view kOverwrites =
    "npu_scatter_* copy fill zero normal uniform random bernoulli exponential cauchy geometric log_normal "
    "_foreach_copy "
    "_foreach_zero";
constexpr std::string_view kUpdatesStatistics =
    "native_batch_norm _native_batch_norm_legit batch_norm_update_stats batch_norm_gather_stats*";
constexpr std::string_view kSlowInHalf =
    "mm addmm bmm baddbmm addbmm mv addmv _addmm_activation _grouped_mm _trilinear _euclidean_dist "
    "convolution _convolution convolution_backward "
    "_native_multi_head_attention _transformer_encoder_layer_fwd";
// These keep a sum, a coordinate or a step of their formula in half precision, as most backward kernels do too.
// tests/backend/test_half_precision.py finds them.
constexpr std::string_view kSumsInHalf =
    "index_add index_reduce index_put _index_put_impl _unsafe_index_put put _unsafe_masked_index_put_accumulate "
    "scatter_add scatter_reduce segment_reduce prod cumprod histogram* _histogram* _trilinear linalg_matrix_exp "
    "_embedding_bag _embedding_bag_forward_only grid_sampler* affine_grid_generator upsample_linear* upsample_bi* "
    "upsample_tri* _upsample_bi* avg_pool* _adaptive_avg_pool* adaptive_avg_pool* fractional_max_pool* col2im "
    "slow_conv* _slow_conv* conv_tbc nll_loss* _ctc_loss binary_cross_entropy* soft_margin_loss multi_margin_loss "
    "multilabel_margin_loss* mse_loss smooth_l1_loss huber_loss polygamma pow _foreach_addc* _foreach_lerp";
// These backward kernels are right, and large enough to be worth leaving alone.
constexpr std::string_view kRightBackwards = "_softmax* _log_softmax* _scaled_dot* _flash* _efficient* select* slice*";
// Arguments that the device takes from the host.
constexpr std::string_view kHostArguments = "input_lengths target_lengths lengths";

constexpr std::array<std::pair<std::string_view, Indexing>, 5> kIndexing{{
    {"index _unsafe_index index_put _index_put_impl", Indexing::by_list},
    {"index_select index_copy index_add index_fill index_reduce", Indexing::along_dim},
    {"embedding", Indexing::by_rows},
    {"gather scatter scatter_add scatter_reduce", Indexing::per_element},
    {"take put", Indexing::flat},
}};
// Of those, these read the chosen elements. The rest write them in place, and otherwise copy everything.
constexpr std::string_view kGathers = "index _unsafe_index index_select embedding gather take";

Choosing choosing_of(const c10::FunctionSchema& schema, std::string_view base) {
  if (listed("topk sort multinomial", base)) return Choosing::several;
  const bool with_index = schema.returns().size() == 2 && listed("max min kthvalue median nanmedian mode", base);
  return with_index || listed("argmax argmin", base) ? Choosing::one : Choosing::none;
}

bool writes(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

bool holds_tensors(const c10::Argument& argument) { return argument.type()->str().find("Tensor") != std::string::npos; }

bool has_argument(const c10::FunctionSchema& schema, const char* name) {
  return schema.argumentIndexWithName(name).has_value();
}

std::string full_name(const c10::OperatorHandle& handle) { return c10::toString(handle.operator_name()); }

std::optional<c10::OperatorHandle> substitute_for(const c10::OperatorHandle& handle) {
  const c10::OperatorName& name = handle.operator_name();
  if (!name.name.starts_with("aten::")) return std::nullopt;
  return c10::Dispatcher::singleton().findSchema({"foothill_host" + name.name.substr(4), name.overload_name});
}

Sync sync_of(const c10::OperatorHandle& handle, std::string_view base, Indexing indexing) {
  if (listed("index _unsafe_index", base) || indexing == Indexing::by_list) return Sync::with_mask;
  if (listed("repeat_interleave one_hot", base)) return Sync::without_size;
  const bool tagged = handle.hasTag(at::Tag::dynamic_output_shape) || handle.hasTag(at::Tag::data_dependent_output);
  return tagged ? Sync::always : Sync::never;
}

Plan make_plan(const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& schema = handle.schema();
  const std::string name = full_name(handle);
  Plan plan{.handle = handle, .substitute = substitute_for(handle)};
  plan.native = name.starts_with("aten::");
  plan.fused = name.starts_with("npu::") || name.starts_with("mindiesd::");
  plan.shortcut = shortcut_for(name);
  const std::string_view base = plan.native || plan.fused ? base_name(name) : std::string_view();

  std::vector<std::string> names;
  for (const c10::Argument& argument : schema.arguments()) {
    Plan::Argument& own = plan.arguments.emplace_back();
    if (writes(argument)) own.use = argument.is_out() || listed(kOverwrites, base) ? Use::write : Use::update;
    if (base == "npu_apply_rotary_pos_emb" && listed("query key", argument.name()))
      own.use = Use::update;  // undeclared
    own.statistic = listed(kUpdatesStatistics, base) && argument.name().starts_with("running_");
    own.may_be_on_cpu = listed(kHostArguments, argument.name()) || argument.type()->str() == "Tensor?[]" ||
                        (base.starts_with("_foreach") && argument.name() == "scalars") ||
                        (base.starts_with("_ctc_loss") && argument.name() == "targets");
    if (argument.type()->str() == "Generator?") plan.generator = static_cast<int>(names.size());
    if (argument.name() == "device" && argument.kwarg_only()) plan.device = static_cast<int>(names.size());
    names.push_back(argument.name());
  }
  const std::string text = c10::toString(schema);
  plan.op = &machine()->catalog.define(name, text, std::move(names));

  for (const auto& [operators, indexing] : kIndexing) {
    if (!listed(operators, base)) continue;
    plan.sync = sync_of(handle, base, indexing);
    if (listed(kGathers, base) || plan.arguments[0].use == Use::update) plan.indexing = indexing;
  }
  if (plan.sync == Sync::never) plan.sync = sync_of(handle, base, Indexing::none);
  plan.rules = plan.native || plan.fused ? rules_for(*plan.op, machine().settings().costs.chip())
                                         : std::vector{&rule("cpu-fallback")};
  plan.runnable = plan.substitute || handle.hasComputedKernelForDispatchKey(DispatchKey::CPU);
  plan.slow_in_half = listed(kSlowInHalf, base);
  const bool is_backward = base.find("_backward") != std::string_view::npos && !listed(kRightBackwards, base);
  plan.sums_in_half = listed(kSumsInHalf, base) || (is_backward && !handle.hasTag(at::Tag::pointwise)) ||
                      has_argument(schema, "rounding_mode") || name.starts_with("torch_nn::");
  plan.mutates = schema.is_mutable();
  plan.bumps_versions = plan.fused || base.starts_with("_foreach");
  plan.formats = name == "aten::clone";
  plan.choosing = choosing_of(schema, base);
  // A histogram counts tokens for routing, so it is not taken apart: it passes through floats that would be skipped.
  plan.composed = plan.fused || (plan.substitute && base != "histc") || listed("_foreach* _fused_rms_norm", base);
  plan.multiplies = plan.native && listed("matmul convolution attention", family_of(*plan.op).name);
  plan.keeps_uniform = handle.hasTag(at::Tag::pointwise) || listed("all any fill copy clone", base);
  return plan;
}

}  // namespace

int Plan::position(std::string_view name) const {
  const auto found = std::find(op->arguments.begin(), op->arguments.end(), name);
  return found == op->arguments.end() ? -1 : static_cast<int>(found - op->arguments.begin());
}

const Plan& plan_for(const c10::OperatorHandle& handle) {
  // By schema, since a program may delete an operator and define another of the same name.
  static auto* plans = new std::unordered_map<std::string, Plan>;
  static std::mutex mutex;
  const std::string key = handle.schema().name().starts_with("aten::")
                              ? full_name(handle)
                              : c10::str(handle.schema(), std::hash<c10::OperatorHandle>{}(handle));
  {
    const std::lock_guard lock(mutex);
    if (const auto known = plans->find(key); known != plans->end()) return known->second;
  }
  Plan plan = make_plan(handle);
  const std::lock_guard lock(mutex);
  return plans->try_emplace(key, std::move(plan)).first->second;
}

bool is_launch(const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& schema = handle.schema();
  if (!schema.name().starts_with("aten::")) return false;
  const std::string_view base = base_name(schema.name());
  const bool own_kernel = handle.hasKernelForDispatchKey(DispatchKey::CPU);
  const bool composite = handle.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) ||
                         handle.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional);
  if (listed(kAlsoLaunches, base) || substitute_for(handle)) return true;
  if (!own_kernel && !composite) return false;
  if (listed(kNotLaunches, base) || base.ends_with("_like") || handle.hasTag(at::Tag::inplace_view)) return false;

  const auto& arguments = schema.arguments();
  const auto views = [](const c10::Argument& argument) {
    return argument.alias_info() != nullptr && !writes(argument);
  };
  if (std::any_of(arguments.begin(), arguments.end(), views)) return false;
  if (own_kernel) return true;

  // A composite factory is empty() and one launch. One with no generator to pass would use the CPU's.
  if (has_argument(schema, "device")) return false;
  if (handle.hasTag(at::Tag::nondeterministic_seeded) && !has_argument(schema, "generator")) return false;
  return std::any_of(arguments.begin(), arguments.end(), writes) ||
         std::any_of(schema.returns().begin(), schema.returns().end(), holds_tensors);
}

}  // namespace foothill
