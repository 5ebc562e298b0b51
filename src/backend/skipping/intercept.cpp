#include "backend/skipping/intercept.h"

#include <sys/prctl.h>

#include <unordered_map>

#include "backend/dispatch/describe.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"
#include "backend/skipping/skip.h"
#include "ops/table.h"

namespace foothill {
namespace {

using torch::jit::Stack;

// Null for an operator that only makes views, or that does its work through others.
const Plan* inner_plan(const c10::OperatorHandle& handle) {
  if (!handle.schema().name().starts_with("aten::")) return nullptr;
  thread_local std::unordered_map<c10::OperatorHandle, const Plan*> plans;
  const auto [entry, fresh] = plans.try_emplace(handle);
  if (fresh && (is_launch(handle) || handle.operator_name() == c10::OperatorName("aten::copy_", "")))
    entry->second = &plan_for(handle);
  return entry->second;
}

void measure(const Plan& plan, const Stack& arguments, const Stack& results, Measures& outer) {
  Launch inner{.op = plan.op};
  add_arguments(inner, plan, arguments);
  for (const c10::IValue& value : results)
    each_tensor(value, [&](const at::Tensor& result) { add_operand(inner, result, kResult, Use::write); });
  add_inner_work(outer, inner);
}

void intercept(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, Stack* stack) {
  keys = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kInnerKey);
  const Plan* plan = keys.highestBackendKey() == c10::BackendComponent::CPUBit ? inner_plan(handle) : nullptr;
  if (plan == nullptr || plan->composed || stack->size() != plan->arguments.size())
    return handle.redispatchBoxed(keys, stack);
  Launch* outer = kernel_launch();
  const bool counts = plan->multiplies && outer != nullptr && outer->op->row->is_priced_from_inside();
  const Stack arguments = counts ? *stack : Stack();
  if (skips_values()) {
    compute_or_skip(*plan, *stack, [&](Stack& own) { handle.redispatchBoxed(keys, &own); });
  } else {
    const NoSkipping plainly;
    handle.redispatchBoxed(keys, stack);
  }
  if (counts) measure(*plan, arguments, *stack, outer->measures);
}

}  // namespace

void register_interception() {
  // Never destroyed, which would deregister it.
  auto* library = new torch::Library(torch::Library::IMPL, "_", kInnerKey, __FILE__, __LINE__);
  library->fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
  set_skipper(compute_or_skip);
  // Or each index that is written would take a huge page of the host's memory.
  if (skips_values()) prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

}  // namespace foothill
