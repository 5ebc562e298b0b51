#include "backend/dispatch/capture.h"

#include <atomic>

#include "backend/dispatch/aliases.h"
#include "backend/dispatch/compute.h"
#include "backend/dispatch/describe.h"
#include "backend/dispatch/follow.h"
#include "backend/dispatch/rehearsal.h"
#include "backend/dispatch/vet.h"
#include "backend/runtime/device.h"
#include "backend/runtime/held.h"
#include "backend/runtime/scope.h"
#include "backend/runtime/site.h"

namespace foothill {
namespace {

using torch::jit::Stack;

// Spares every launch of a program without graphs a turn at the lock.
std::atomic<bool> ever_captured{false};

struct Update {
  Stream stream;
  TaskGroup group;
  bool same_tensors = false;
  std::size_t done = 0;
};

thread_local std::optional<Update> update;

bool updating(Stream stream) { return ever_captured && update && update->stream == stream; }

// The kernel that puts `fresh` in the place of the group's next.
std::shared_ptr<Graph::Kernel> replacing_next(Update& own, Graph::Kernel fresh) {
  const Launch& given = fresh.launch;
  const bool is_alike = own.done < own.group.kernels.size() && own.group.kernels[own.done]->launch.op == given.op;
  TORCH_CHECK(is_alike, "[", given.op->name, "] An update must call the operators of its task group, and no other.");
  const Op& op = machine()->catalog.define("npu::graph_task_update", "", {});
  Launch launch{.op = &op, .stream = given.stream, .site = given.site};
  add_access(launch, *own.group.task, Use::write);
  const auto replace = [target = own.group.kernels[own.done++], fresh = std::move(fresh),
                        same_tensors = own.same_tensors](Launch& /*launch*/) {
    Graph::Kernel next = fresh;
    const std::vector<Operand>& old = target->launch.operands;
    for (std::size_t index = 0; same_tensors && index < std::min(old.size(), next.fates.size()); ++index) {
      if (next.launch.operands[index].footprint != old[index].footprint) continue;
      next.launch.operands[index].allocation = old[index].allocation;
      next.fates[index] = target->fates[index];
    }
    if (same_tensors) {
      std::ranges::copy_if(target->mappings, std::back_inserter(next.mappings),
                           [&](const auto& kept) { return std::ranges::count(fresh.mappings, kept) == 0; });
    }
    next.launch.stream = target->launch.stream;
    next.launch.site = target->launch.site;
    next.scratch = target->scratch;
    next.task = target->task;
    next.task->is_updated = true;
    *target = std::move(next);
  };
  return std::make_shared<Graph::Kernel>(Graph::Kernel{std::move(launch), replace});
}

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

void begin_capture(const std::shared_ptr<Graph>& graph, PoolId pool, CaptureMode mode) {
  initialize();
  ever_captured = true;
  const Stream stream = current_stream(-1);
  const Site site = here().site;
  machine()->begin_capture(graph, stream, pool, mode, site);
}

void end_capture(const Graph& graph) {
  const Stream stream = current_stream(-1);
  machine()->end_capture(graph, stream);
}

bool capturing(Stream stream) { return ever_captured && machine()->capture_of(stream) != nullptr; }

void begin_update(Stream stream, const TaskGroup& group, bool same_tensors) {
  TORCH_CHECK(!update, "Task updates cannot be nested; call graph_task_update_end() first.");
  TORCH_CHECK(!capturing(stream), "A task cannot be updated on a stream that is capturing an NPU graph.");
  update = {stream, group, same_tensors};
}

void end_update(Stream stream) {
  TORCH_CHECK(updating(stream), "graph_task_update_end() was called without graph_task_update_begin() on its stream.");
  const Update over = *std::exchange(update, {});
  TORCH_CHECK(over.done == over.group.kernels.size(), "The task group has ", over.group.kernels.size(),
              " operators, but its update has ", over.done, "; call them on the stream of the update.");
}

bool runs_later(Stream stream) { return capturing(stream) || updating(stream) || !clear_way(stream); }

void issue(Launch& launch, const std::function<void(Launch&)>& compute) {
  if (!runs_later(launch.stream)) {
    const PinnedHold hold(machine(), launch);
    compute(launch);
    return machine()->submit(launch);
  }
  auto kernel = std::make_shared<Graph::Kernel>(Graph::Kernel{launch, compute});
  if (capturing(launch.stream)) return machine()->capture(kernel);
  machine()->retain(*kernel);
  if (updating(launch.stream)) kernel = replacing_next(*update, std::move(*kernel));
  const Interval dispatched = machine()->streams.dispatch(kernel->launch);
  const WithoutGil released;
  enqueue(machine(), kernel, launch.stream, kNoSite, dispatched);
}

void issue_for_later(const Plan& plan, Launch& launch, Stack& stack) {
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
  vet_results(launch, plan);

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
    std::optional<Follower> follower;
    if (Follower::is_needed(replayed)) follower.emplace(plan, replayed, arguments);
    KernelScope scope(device, &replayed);  // NOLINT(misc-const-correctness): its kernel adds to it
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
    if (follower) follower->finish(arguments, tensors_in(targets));
    if (!scope.left.empty()) add_left(replayed, scope, tensors_in(targets));
  });
  stack = std::move(unfilled);
}

}  // namespace foothill
