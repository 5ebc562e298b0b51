// AdamW(fused=True), which the device runs parameter by parameter and without regard to a gradient scaler.
#include "backend/dispatch/launcher.h"
#include "backend/dispatch/vet.h"
#include "backend/runtime/device.h"

namespace foothill {
namespace {

void fused_adamw(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  constexpr std::size_t kLists = 6;  // the parameters come first, and the counts of steps last
  torch::jit::Stack given = torch::jit::pop(*stack, handle.schema().arguments().size());
  const auto scaling = std::span(given).last<2>();  // grad_scale and found_inf
  if (std::ranges::any_of(scaling,
                          [](const c10::IValue& each) { return each.isTensor() && each.toTensor().defined(); })) {
    note_rule("fused-adamw-ignores-scaler", handle.schema().name());
    if (!machine().settings().keeps_going) std::ranges::fill(scaling, c10::IValue());
  }

  const std::size_t count = given[0].toTensorList().size();
  for (std::size_t index = 0; index < count; ++index) {
    torch::jit::Stack one = given;
    for (std::size_t list = 0; list < kLists; ++list) {
      const c10::List<at::Tensor> tensors = given[list].toTensorList();
      TORCH_CHECK(tensors.empty() || tensors.size() == count, "[", handle.schema().name(), "] ",
                  handle.schema().arguments()[list].name(), " has ", tensors.size(), " tensors for ", count,
                  " parameters");
      if (!tensors.empty()) one[list] = c10::List<at::Tensor>({tensors.get(index)});
    }
    // The device's kernel counts from 0, which costs a launch. The CPU's has no use for the result.
    static_cast<void>(one[kLists - 1].toTensorList().get(0).sub(1));
    run_as_launch(handle, &one);
  }
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("_fused_adamw_", torch::CppFunction::makeFromBoxedFunction<&fused_adamw>());
}

}  // namespace foothill
