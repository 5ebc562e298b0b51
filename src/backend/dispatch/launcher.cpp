#include "backend/dispatch/launcher.h"

#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include <atomic>

#include "backend/dispatch/aliases.h"
#include "backend/dispatch/capture.h"
#include "backend/dispatch/compute.h"
#include "backend/dispatch/describe.h"
#include "backend/dispatch/follow.h"
#include "backend/dispatch/requests.h"
#include "backend/dispatch/room.h"
#include "backend/dispatch/tracing.h"
#include "backend/dispatch/vet.h"
#include "backend/runtime/calls.h"
#include "backend/runtime/device.h"
#include "backend/runtime/loan.h"
#include "backend/runtime/pace.h"
#include "backend/runtime/scope.h"
#include "backend/runtime/site.h"
#include "backend/runtime/skipped_reads.h"
#include "backend/runtime/switches.h"
#include "backend/runtime/sync.h"

namespace foothill {
namespace {

using torch::jit::Stack;

struct Placement {
  int device = -1;
  bool uploads = false;  // an index tensor has to come from the host first
};

// All tensors must be on one device, except those that the real one takes from the host.
Placement place(const Plan& plan, const Stack& stack) {
  Placement placement;
  const at::Tensor* stray = nullptr;
  std::size_t stray_position = 0;
  for (std::size_t position = 0; position < stack.size(); ++position) {
    const Plan::Argument& argument = plan.arguments[position];
    each_tensor(stack[position], [&](const at::Tensor& tensor) {
      if (on_npu(tensor) && (placement.device < 0 || placement.device == tensor.get_device())) {
        placement.device = tensor.get_device();
      } else if (tensor.is_cpu() && argument.use == Use::read && (tensor.dim() == 0 || argument.may_be_on_cpu) &&
                 !(position == 0 && plan.indexing != Indexing::none)) {
        placement.uploads |= tensor.dim() > 0 && stack[position].isList();
      } else if (stray == nullptr) {
        stray = &tensor;
        stray_position = position;
      }
    });
  }
  if (placement.device < 0) {
    const bool named = plan.device >= 0 && stack[plan.device].isDevice();
    placement.device = checked_device(named ? stack[plan.device].toDevice().index() : -1);
  }
  TORCH_CHECK(stray == nullptr, "Expected all tensors to be on the same device, but found at least two devices, ",
              npu(placement.device), " and ", stray->device(), "! (when checking argument ",
              plan.op->arguments[stray_position], " of ", plan.op->name, ")");
  return placement;
}

// The host has to read something back: a value, or the size of the result.
bool waits_for_result(const Plan& plan, const Launch& launch) {
  if (plan.sync == Sync::without_size) {
    return launch.attribute("output_size", -1) < 0 && launch.attribute("num_classes", -1) < 0;
  }
  if (plan.sync != Sync::with_mask) return plan.sync == Sync::always;
  int indices = 0;
  bool mask = false;
  for (const Operand& operand : launch.operands) {
    if (operand.position != 1) continue;
    ++indices;
    mask |= item_bytes(operand.dtype) == 1;
  }
  // x[mask] = scalar is a masked fill, which needs no count.
  const Operand* values = launch.operand("values");
  return mask && !(indices == 1 && values != nullptr && values->shape.elements() == 1);
}

// Autograd's wrappers count on the kernel to do this for lists, and fused operators have no wrapper.
void bump_versions(const Plan& plan, const Stack& stack) {
  for (std::size_t position = 0; position < stack.size(); ++position) {
    if (plan.arguments[position].use == Use::read) continue;
    each_tensor(stack[position], [](const at::Tensor& tensor) {
      if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
    });
  }
}

void execute(const Plan& plan, Launch& launch, Stack& stack) {
  const int device = launch.stream.device;
  const bool follows = Follower::is_needed(launch);
  const bool is_small = !follows && has_small_results(plan, launch);
  const c10::SmallVector<c10::IValue, 8> originals(stack.begin(), is_small ? stack.begin() : stack.end());
  Aliases aliases;
  for (std::size_t position = 0; position < stack.size(); ++position) {
    const bool written = plan.arguments[position].use != Use::read;
    map_tensors(stack[position], [&](const at::Tensor& tensor) { return aliases.of(tensor, written); });
  }
  const bool picks = plan.indexing != Indexing::none && machine().checking();
  const Stack arguments = picks ? stack : Stack();
  const auto follower = follows ? std::make_unique<Follower>(plan, launch, stack) : nullptr;

  KernelScope scope(device, &launch);  // NOLINT(misc-const-correctness): its kernel adds to it
  {
    const auto check_room = [&] {
      if (!is_small) check_results_fit(plan, Stack(originals.begin(), originals.end()), device);
    };
    // Another library's kernel may keep its buffers, and without values there is no copy to spare.
    const Lender lender(device, plan.built_in && !skips_values(), check_room);
    compute(plan, stack);
  }
  if (plan.mutates && aliases.write_back(device, launch.site)) {
    launch.operands.clear();
    launch.attributes.clear();
    add_arguments(launch, plan, {originals.data(), originals.size()});
  }
  if (picks) add_picks(launch, plan, arguments);

  for (c10::IValue& value : stack) {
    map_tensors(value, [&](const at::Tensor& result) {
      TORCH_CHECK_NOT_IMPLEMENTED(!result.is_quantized() && !result.is_sparse(), "[", plan.op->name,
                                  "] foothill does not emulate its sparse or quantised result; the NPU may have it");
      if (result.layout() != at::kStrided || result.is_nested())
        machine()->note(rule("unlisted-layout"), plan.op->name, launch.site);
      Aliases::Result restored = aliases.restore(result, plan.native, device, launch.site);
      if (restored.fresh) add_operand(launch, restored.tensor, kResult, Use::write);
      return std::move(restored.tensor);
    });
  }
  vet_results(launch, plan);
  if (follower) {
    Aliases resized;
    Stack now(originals.begin(), originals.end());
    for (c10::IValue& value : now) map_tensors(value, [&](const at::Tensor& tensor) { return resized.of(tensor); });
    follower->finish(now, tensors_in(stack));
  }
  if (!scope.left.empty()) add_left(launch, scope, tensors_in(stack));
  machine()->submit(launch);
  if (plan.native) aliases.recycle();
}

void run(const Plan& plan, Stack& stack) {
  // TorchScript keeps its own values beneath the arguments.
  if (stack.size() > plan.arguments.size()) {
    Stack own = torch::jit::pop(stack, plan.arguments.size());
    run(plan, own);
    stack.insert(stack.end(), std::make_move_iterator(own.begin()), std::make_move_iterator(own.end()));
    return;
  }
  if (!plan.runnable && listed("_flash_attention_* _efficient_attention_*", base_name(plan.op->name)))
    note_rule("cuda-attention", plan.op->name);
  TORCH_CHECK_NOT_IMPLEMENTED(plan.runnable, "foothill cannot run '", plan.op->name,
                              "' on npu: PyTorch has no CPU kernel for it");
  initialize();
  const Placement placement = place(plan, stack);
  pay_for_autograd();
  limit_lead();
  const Origin origin = here();
  Launch launch{.op = plan.op,
                .stream = current_stream(placement.device),
                .site = origin.site,
                .backward = origin.backward,
                .pass = origin.pass};
  launch.allows_hf32 = switches().hf32_matmul;
  add_arguments(launch, plan, stack);
  vet(launch, plan, stack);
  if (plan.formats && !stack[1].isNone() && stack[0].toTensor().suggest_memory_format() != stack[1].toMemoryFormat())
    stack[1] = heeded_format(stack[1].toMemoryFormat());

  const bool waits = waits_for_result(plan, launch);
  if (waits || (plan.native && launch.detour == Detour::fallback)) prepare_to_block(launch.stream, launch.site);
  if (placement.uploads) synchronize(launch.stream, launch.site);
  // What the host passes by value it has read by now; the kernel does not.
  for (Operand& operand : launch.operands) {
    if (operand.place == Place::pinned) operand.place = Place::host;
  }
  if (plan.bumps_versions) bump_versions(plan, stack);
  if (runs_later(launch.stream)) return issue_for_later(plan, launch, stack);
  if (waits && skips_values()) {
    const Content read = plan.sync == Sync::with_mask ? content_of_indices(plan, stack) : worst_content(stack);
    const bool is_item = plan.op->name == "aten::_local_scalar_dense";
    if (read != Content::known) note_skipped_read(is_item ? stack[0].toTensor() : at::Tensor(), launch.site);
  }
  const bool compares = skips_values() && ranks_floats(launch) && worst_content(stack) != Content::known;
  execute(plan, launch, stack);
  if (skips_values()) watch_result(stack, compares);
  if (waits) synchronize(launch.stream, launch.site);
}

// Plans are made on first use: a program uses few of the two thousand operators.
class Launcher final : public c10::OperatorKernel {
 public:
  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/, Stack* stack) {
    if (plan_.load(std::memory_order_acquire) == nullptr) plan_ = &plan_for(handle);
    run(*plan_, *stack);
  }

 private:
  std::atomic<const Plan*> plan_{nullptr};
};

}  // namespace

void run_as_launch(const c10::OperatorHandle& handle, Stack* stack) {
  (is_tracing() ? trace : run)(plan_for(handle), *stack);
}

void register_launches() {
  // Never destroyed, which would deregister them.
  auto* aten = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  auto* rest = new torch::Library(torch::Library::IMPL, "_", c10::DispatchKey::PrivateUse1, __FILE__, __LINE__);
  rest->fallback(torch::CppFunction::makeFromBoxedFunction<&run_as_launch>());
  auto& dispatcher = c10::Dispatcher::singleton();
  if (!dispatcher.hasBackendFallbackForDispatchKey(c10::DispatchKey::AutogradPrivateUse1)) {  // as in torch 2.9
    auto* autograd =
        new torch::Library(torch::Library::IMPL, "_", c10::DispatchKey::AutogradPrivateUse1, __FILE__, __LINE__);
    autograd->fallback(torch::autograd::basicAutogradNotImplementedFallback());
  }
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto handle = dispatcher.findSchema(name);
    if (handle && !handle->hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1) && is_launch(*handle)) {
      aten->impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Launcher>()));
    }
  }
}

}  // namespace foothill
