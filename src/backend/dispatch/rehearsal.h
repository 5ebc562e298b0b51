#pragma once

#include <functional>
#include <memory>

#include "backend/dispatch/plan.h"
#include "backend/dispatch/values.h"

namespace foothill {

template <typename Visit>
void each_written(const Plan& plan, Arguments arguments, const Visit& visit) {
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    if (plan.arguments[position].use != Use::read) each_tensor(arguments[position], visit);
  }
}

// A call on stand-ins, made only for the shapes of its results.
struct Rehearsal {
  torch::jit::Stack results;
  std::vector<at::Tensor> written;  // the stand-ins of the written arguments, in order
};

// Unfilled, with the model's sizes, strides and dtype.
at::Tensor empty_twin(const at::Tensor& model, c10::Device device);

// On kMeta, with the shape-only kernel. On kCPU, with the real one and zeros. Tensors are replaced
// where `replaces` says so.
Rehearsal rehearse(const Plan& plan, torch::jit::Stack stack, c10::DeviceType stage,
                   bool (*replaces)(const at::Tensor&));

// On kMeta, once for each signature, since those kernels take up to 100 us. Null if that fails.
std::shared_ptr<const Rehearsal> cached_rehearsal(const Plan& plan, const torch::jit::Stack& stack);

// Resizes the written arguments as their stand-ins were, and gives results: those, or else what `make` gives.
torch::jit::Stack perform(const Rehearsal& rehearsal, const Plan& plan, const torch::jit::Stack& arguments,
                          const std::function<at::Tensor(const at::Tensor& model)>& make);

}  // namespace foothill
