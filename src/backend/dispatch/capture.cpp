#include "backend/dispatch/capture.h"

#include <atomic>

#include "backend/dispatch/aliases.h"
#include "backend/dispatch/compute.h"
#include "backend/dispatch/describe.h"
#include "backend/dispatch/rehearsal.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using torch::jit::Stack;

// Spares every launch of a program without graphs a turn at the lock.
std::atomic<bool> ever_captured{false};

// Where there is no shape-only kernel, the real one runs on zeros. It also words errors best.
Rehearsal rehearse_somehow(const Plan& plan, const Stack& stack, int device) {
  const KernelScope scope(device);
  try {
    return rehearse(plan, stack, c10::kMeta, on_npu);
  } catch (const std::exception&) {
    return rehearse(plan, stack, c10::kCPU, on_npu);
  }
}

}  // namespace

void begin_capture(const std::shared_ptr<Graph>& graph, PoolId pool) {
  initialize();
  ever_captured = true;
  const Stream stream = current_stream(-1);
  machine()->begin_capture(graph, stream, pool);
}

void end_capture(const Graph& graph) {
  const Stream stream = current_stream(-1);
  machine()->end_capture(graph, stream);
}

bool capturing(Stream stream) { return ever_captured && machine()->capture_of(stream) != nullptr; }

void issue(Launch& launch, const std::function<void(Launch&)>& compute) {
  if (capturing(launch.stream)) {
    const Graph::Kernel kernel{launch, compute};  // this copy frees its tensors, if need be, after the lock
    return machine()->capture(kernel);
  }
  const PinnedHold hold(machine(), launch);
  compute(launch);
  machine()->submit(launch);
}

void capture_operator(const Plan& plan, Launch& launch, Stack& stack) {
  const int device = launch.stream.device;
  const Rehearsal rehearsal = rehearse_somehow(plan, stack, device);
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  std::vector<at::Tensor> fresh;
  Stack unfilled = perform(rehearsal, plan, stack,
                           [&](const at::Tensor& model) { return fresh.emplace_back(empty_twin(model, npu(device))); });
  launch.operands.clear();
  launch.attributes.clear();
  add_arguments(launch, plan, stack);
  for (const at::Tensor& tensor : fresh) add_operand(launch, tensor, kResult, Use::write);

  Aliases aliases;
  Stack targets = unfilled;  // for each result, where it goes
  for (c10::IValue& target : targets) map_tensors(target, [&](const at::Tensor& tensor) { return aliases.of(tensor); });
  // A scalar on the host is part of the launch, and is fixed at capture.
  for (c10::IValue& argument : stack) {
    map_tensors(argument, [&](const at::Tensor& tensor) {
      return on_npu(tensor) || tensor.unsafeGetTensorImpl()->is_wrapped_number() ? aliases.of(tensor) : tensor.clone();
    });
  }

  issue(launch, [&plan, arguments = std::move(stack), targets = std::move(targets), device](Launch& replayed) {
    const KernelScope scope(device, &replayed);
    Stack results = arguments;
    compute(plan, results);
    if (machine().checking()) add_picks(replayed, plan, arguments);
    for (std::size_t index = 0; index < results.size(); ++index) {
      std::vector<at::Tensor> values;
      each_tensor(results[index], [&](const at::Tensor& value) { values.push_back(value); });
      auto value = values.begin();
      each_tensor(targets[index], [&](const at::Tensor& target) {
        // Auxiliary results, such as batch norm's statistics in evaluation, differ between Meta and the CPU.
        if (value != values.end() && value->numel() == target.numel() && !value->is_same(target)) {
          target.copy_(value->reshape(target.sizes()));
        }
        if (value != values.end()) ++value;
      });
    }
  });
  stack = std::move(unfilled);
}

}  // namespace foothill
