#include "backend/dispatch/compute.h"

#include "backend/dispatch/widen.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/generator.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using torch::jit::Stack;

void (*skipper)(const Plan&, Stack&, Run) = nullptr;

void call(const Plan& plan, Stack& stack) {
  (plan.substitute ? *plan.substitute : plan.handle)
      .redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

void call_suitably(const Plan& plan, Stack& stack) {
  (plan.native || plan.sums_in_half) && !plan.substitute ? call_rounding_once(plan, stack, call) : call(plan, stack);
}

void call_or_skip(const Plan& plan, Stack& stack) {
  if (plan.shortcut != nullptr && plan.shortcut(stack)) return;
  if (!skips_values() || plan.composed) return call_suitably(plan, stack);
  skipper(plan, stack, [&](Stack& own) { call_suitably(plan, own); });
}

}  // namespace

void set_skipper(void (*given)(const Plan&, Stack&, Run)) { skipper = given; }

void compute(const Plan& plan, Stack& stack) {
  if (plan.generator >= 0)
    stack[plan.generator] = draw(stack[plan.generator].toOptional<at::Generator>(), kernel_device());
  if (plan.device >= 0) stack[plan.device] = c10::Device(c10::kCPU);
  if (plan.adapter == nullptr) return call_or_skip(plan, stack);
  plan.adapter(stack, [&](Stack& own) { call_or_skip(plan, own); });
}

}  // namespace foothill
