#include "backend/dispatch/plan.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "backend/runtime/device.h"
#include "ops/table.h"

namespace foothill {
namespace {

using c10::DispatchKey;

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

Sync sync_of(const c10::OperatorHandle& handle, const OpRow& row) {
  const bool tagged = handle.hasTag(at::Tag::dynamic_output_shape) || handle.hasTag(at::Tag::data_dependent_output);
  return row.sync == Sync::never && tagged ? Sync::always : row.sync;
}

bool sums_in_half(const c10::OperatorHandle& handle, const OpRow& row) {
  const std::string& name = handle.schema().name();
  const bool is_backward = name.starts_with("aten::") && name.find("_backward") != std::string::npos;
  return row.has(trait::kSumsInHalf) || has_argument(handle.schema(), "rounding_mode") ||
         name.starts_with("torch_nn::") ||
         (is_backward && !row.has(trait::kRightInHalf) && !handle.hasTag(at::Tag::pointwise));
}

Plan::Argument argument_of(const c10::Argument& argument, const OpRow& row) {
  Plan::Argument own;
  if (writes(argument)) own.use = argument.is_out() || row.has(trait::kOverwrites) ? Use::write : Use::update;
  if (listed(row.hidden_writes, argument.name())) {
    own.statistic = row.has(trait::kWritesToTrain);
    if (!own.statistic) own.use = Use::update;
  }
  own.may_be_on_cpu = listed(row.host_arguments, argument.name()) || argument.type()->str() == "Tensor?[]";
  return own;
}

Plan make_plan(const c10::OperatorHandle& handle, const OpRow& row) {
  const c10::FunctionSchema& schema = handle.schema();
  const std::string name = full_name(handle);
  Plan plan{.handle = handle, .substitute = substitute_for(handle), .shortcut = shortcut_for(name)};
  plan.adapter = adapter_for(name);
  plan.native = name.starts_with("aten::");
  plan.built_in = find_row(name) != nullptr;
  const bool fused = !plan.native && !row.has(trait::kForeign);

  std::vector<std::string> names;
  for (const c10::Argument& argument : schema.arguments()) {
    plan.arguments.push_back(argument_of(argument, row));
    if (argument.type()->str() == "Generator?") plan.generator = static_cast<int>(names.size());
    if (argument.name() == "device" && argument.kwarg_only()) plan.device = static_cast<int>(names.size());
    names.push_back(argument.name());
  }
  const std::string text = c10::toString(schema);
  plan.op = &machine()->catalog.define(name, text, names, &row);

  const bool in_place = !plan.arguments.empty() && plan.arguments[0].use == Use::update;
  if (row.formula->family == "gather" || in_place) plan.indexing = row.indexing;
  plan.sync = sync_of(handle, row);
  plan.checks = checks_for(row, machine().settings().costs.chip());
  plan.support = support_of(name);
  plan.demands = demands_of(*plan.op, *machine().settings().costs.chip().generation);
  plan.pointwise =
      plan.native && (handle.hasTag(at::Tag::pointwise) || listed("copy clone where masked_fill", base_name(name)));
  plan.by_list = row.indexing == Indexing::by_list;
  plan.runnable = plan.substitute || handle.hasComputedKernelForDispatchKey(DispatchKey::CPU);
  plan.slow_in_half = row.has(trait::kSlowInHalf);
  plan.sums_in_half = sums_in_half(handle, row);
  plan.mutates = schema.is_mutable();
  plan.bumps_versions = fused || row.has(trait::kOnLists);
  plan.elementwise = plan.native && !plan.mutates && plan.generator < 0 && handle.hasTag(at::Tag::pointwise);
  plan.formats = row.has(trait::kTakesFormat) && schema.overload_name().empty();
  if (row.choosing != Choosing::one_after_value || schema.returns().size() == 2) plan.choosing = row.choosing;
  plan.composed = fused || row.has(trait::kComposed) || (plan.substitute && !row.has(trait::kKeptWhole));
  plan.multiplies = plan.native && row.formula->uses_cube();
  plan.keeps_uniform = handle.hasTag(at::Tag::pointwise) || row.has(trait::kKeepsUniform);
  return plan;
}

}  // namespace

int Plan::position(std::string_view name) const {
  const auto found = std::find(op->arguments.begin(), op->arguments.end(), name);
  return found == op->arguments.end() ? -1 : static_cast<int>(found - op->arguments.begin());
}

const Plan& plan_for(const c10::OperatorHandle& handle) {
  // By schema and row, since a program may delete an operator and define another of the same name, or declare it anew.
  static auto* plans = new std::unordered_map<std::string, Plan>;
  static std::mutex mutex;
  const std::string& name = handle.schema().name();
  const OpRow* row = name.starts_with("aten::") ? nullptr : &machine()->catalog.row_for(name);
  const std::string key =
      row == nullptr ? full_name(handle) : c10::str(handle.schema(), std::hash<c10::OperatorHandle>{}(handle), row);
  {
    const std::lock_guard lock(mutex);
    if (const auto known = plans->find(key); known != plans->end()) return known->second;
  }
  Plan plan = make_plan(handle, row != nullptr ? *row : row_of(name));
  const std::lock_guard lock(mutex);
  return plans->try_emplace(key, std::move(plan)).first->second;
}

bool is_launch(const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& schema = handle.schema();
  if (!schema.name().starts_with("aten::")) return false;
  const OpRow& row = row_of(schema.name());
  const bool own_kernel = handle.hasKernelForDispatchKey(DispatchKey::CPU);
  const bool composite = handle.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) ||
                         handle.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional);
  if (row.has(trait::kOneLaunch) || substitute_for(handle)) return true;
  if (!own_kernel && !composite) return false;
  if (row.has(trait::kFree | trait::kInParts) || schema.name().ends_with("_like") ||
      handle.hasTag(at::Tag::inplace_view))
    return false;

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
