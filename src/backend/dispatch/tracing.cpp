#include "backend/dispatch/tracing.h"

#include "backend/dispatch/compute.h"
#include "backend/dispatch/describe.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

thread_local Launch* wanted = nullptr;

}  // namespace

Launch traced_launch(const std::function<void()>& call) {
  Launch launch;
  const Tracing tracing;
  wanted = &launch;
  call();
  TORCH_CHECK_NOT_IMPLEMENTED(launch.op != nullptr, "the operator has a kernel of its own for the device");
  return launch;
}

at::Tensor stand_in(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype) {
  const Intercepting reserving;
  at::Tensor tensor = at::empty_strided(sizes, strides, dtype);
  set_content(tensor, Content::zeros);
  return tensor;
}

void trace(const Plan& plan, torch::jit::Stack& stack) {
  Launch& launch = *wanted;
  launch.op = plan.op;
  add_arguments(launch, plan, stack);
  const auto given = launch.operands;
  const KernelScope scope(0, &launch);
  compute(plan, stack);
  for (const c10::IValue& value : stack) {
    each_tensor(value, [&](const at::Tensor& result) {
      const auto is_it = [&](const Operand& operand) { return overlap(operand.footprint, footprint_of(result)); };
      if (std::ranges::none_of(given, is_it)) add_operand(launch, result, kResult, Use::write);
    });
  }
  for (Operand& operand : launch.operands) operand.place = Place::device;
}

}  // namespace foothill
