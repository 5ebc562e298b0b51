#include "backend/dispatch/capture.h"

#include <atomic>

#include "backend/dispatch/aliases.h"
#include "backend/dispatch/compute.h"
#include "backend/dispatch/describe.h"
#include "backend/runtime/device.h"

namespace foothill {
namespace {

using torch::jit::Stack;

// Spares every launch of a program without graphs a turn at the lock.
std::atomic<bool> ever_captured{false};

at::Tensor empty_twin(const at::Tensor& model, c10::Device device) {
  at::Tensor twin = at::empty_strided(model.sizes(), model.strides(), at::TensorOptions(model.dtype()).device(device));
  twin._set_conj(model.is_conj());
  return twin;
}

// A call on stand-ins, made only for the shapes of its results.
struct Rehearsal {
  Stack results;
  std::vector<std::pair<at::Tensor, at::Tensor>> written;  // stand-in, argument
};

Rehearsal rehearse(const Plan& plan, Stack stack, bool on_meta) {
  Rehearsal rehearsal;
  for (std::size_t position = 0; position < stack.size(); ++position) {
    map_tensors(stack[position], [&](const at::Tensor& tensor) {
      if (!on_npu(tensor)) return tensor;
      at::Tensor stand_in = on_meta ? empty_twin(tensor, c10::kMeta) : at::zeros(tensor.sizes(), tensor.dtype());
      if (plan.arguments[position].use != Use::read) rehearsal.written.emplace_back(stand_in, tensor);
      return stand_in;
    });
  }
  if (on_meta) {
    if (plan.generator >= 0) stack[plan.generator] = c10::IValue();
    if (plan.device >= 0) stack[plan.device] = c10::Device(c10::kMeta);
    plan.handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::Meta), &stack);
  } else {
    compute(plan, stack);
  }
  rehearsal.results = std::move(stack);
  return rehearsal;
}

// Where there is no shape-only kernel, the real one runs on zeros. It also words errors best.
Rehearsal rehearse(const Plan& plan, const Stack& stack, int device) {
  const KernelScope scope(device);
  try {
    return rehearse(plan, stack, true);
  } catch (const std::exception&) {
    return rehearse(plan, stack, false);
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
  Rehearsal rehearsal = rehearse(plan, stack, device);
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  for (const auto& [stand_in, argument] : rehearsal.written) {
    if (stand_in.sizes() != argument.sizes()) argument.resize_(stand_in.sizes());
  }
  launch.operands.clear();
  launch.attributes.clear();
  add_arguments(launch, plan, stack);

  Aliases aliases;
  Stack targets;  // for each result, where it goes
  for (c10::IValue& result : rehearsal.results) {
    map_tensors(result, [&](const at::Tensor& shape) {
      for (const auto& [stand_in, argument] : rehearsal.written) {
        if (stand_in.is_same(shape)) return argument;
      }
      at::Tensor tensor = empty_twin(shape, npu(device));
      add_operand(launch, tensor, kResult, Use::write);
      return tensor;
    });
    map_tensors(targets.emplace_back(result), [&](const at::Tensor& tensor) { return aliases.of(tensor); });
  }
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
  stack = std::move(rehearsal.results);
}

}  // namespace foothill
