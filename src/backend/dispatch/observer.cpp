#include "backend/dispatch/observer.h"

#include <ATen/record_function.h>

#include <mutex>

#include "backend/dispatch/describe.h"
#include "backend/runtime/allocator.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"
#include "backend/runtime/site.h"
#include "machine/issue.h"
#include "machine/raw_access.h"

namespace foothill {
namespace {

struct OpenRange final : at::ObserverContext {
  Progress progress;
  Time start{};
};

std::unique_ptr<at::ObserverContext> open_range(const at::RecordFunction& function) {
  // Gloo carries the collectives here, and ends its ranges on threads of its own.
  if (!machine().wants_sites() || std::string_view(function.name()).starts_with("gloo:")) return nullptr;
  auto range = std::make_unique<OpenRange>();
  const auto locked = machine().lock();
  range->progress = locked->streams.timeline.progress();
  range->start = locked->streams.timeline.now();
  return range;
}

void close_range(const at::RecordFunction& function, at::ObserverContext* context) {
  if (context == nullptr) return;
  const auto& range = *static_cast<OpenRange*>(context);
  const auto locked = machine().lock();
  Streams& streams = locked->streams;
  streams.ledger.add_range(function.name(), streams.timeline.progress() - range.progress);
  streams.trace.add(Trace::Range{function.name(), {range.start, streams.timeline.now()}});
}

at::CallbackHandle host_observer = 0;
std::mutex switching;
bool observing = false;

void set_observing(bool on) {
  if (std::exchange(observing, on) != on) (on ? at::reenableCallback : at::disableCallback)(host_observer);
}

bool still_in_flight() {
  const std::lock_guard lock(switching);
  set_observing(machine()->pinned.in_flight());
  return observing;
}

// Every operator passes through here while a copy is in flight, so this takes no lock.
bool has_pinned_tensor(Arguments arguments) {
  bool found = false;
  for (const c10::IValue& value : arguments) {
    each_tensor(value, [&](const at::Tensor& tensor) {
      const c10::Storage& storage = tensor.unsafeGetTensorImpl()->unsafe_storage();
      found |= storage && storage.allocator() == pinned_allocator();
    });
  }
  return found;
}

// An operator that has been checked as a whole. While it runs, its pinned operands do not fault.
struct Inspected final : at::ObserverContext {
  std::optional<PinnedHold> hold;
};

void inspect(const c10::OperatorHandle& handle, Arguments arguments, Inspected& inspected) {
  bool device = false;
  bool ordinary = true;
  for (const c10::IValue& value : arguments) {
    each_tensor(value, [&](const at::Tensor& tensor) {
      device |= on_npu(tensor);
      ordinary &= tensor.dim() <= kMaxDims && !tensor.key_set().has(c10::DispatchKey::Python) && tensor.has_storage() &&
                  tensor.layout() == at::kStrided && !tensor.is_nested();
    });
  }
  const bool copy = handle.schema().name() == "aten::copy_";
  if (!ordinary || (copy ? device : !is_launch(handle))) return;

  const Plan& plan = plan_for(handle);
  if (arguments.size() != plan.arguments.size()) return;
  Launch access{.op = plan.op, .stream = kHost, .site = here().site};
  add_arguments(access, plan, arguments);
  inspected.hold.emplace(machine(), access);
  if (!device && !access.operands.empty() && access.operands[0].place == Place::pinned) {
    const KernelScope scope(current_device());
    add_picks(access, plan, arguments);
  }
  std::erase_if(access.operands, [](const Operand& operand) { return operand.place != Place::pinned; });
  machine()->pinned.touch(access);
}

// Inspected operators under way on this thread. What they call in turn is already covered.
thread_local int inspected_depth = 0;

std::unique_ptr<at::ObserverContext> before_operator(const at::RecordFunction& function) {
  if (kernel_device() >= 0 || inspected_depth > 0) return nullptr;
  const Arguments arguments(function.inputs().data(), function.inputs().size());
  if (!has_pinned_tensor(arguments)) {
    thread_local std::uint8_t calls = 0;
    if (++calls == 0) still_in_flight();  // now and then, to stop observing
    return nullptr;
  }
  if (!still_in_flight()) return nullptr;
  const auto name = function.operator_name();
  const auto handle = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
  if (!handle) return nullptr;
  auto inspected = std::make_unique<Inspected>();
  try {
    inspect(*handle, arguments, *inspected);
  } catch (const c10::Error&) {
    return nullptr;  // bad arguments, which the operator itself is about to report
  }
  if (!is_launch(*handle)) return nullptr;
  ++inspected_depth;
  return inspected;
}

void after_operator(const at::RecordFunction& /*function*/, at::ObserverContext* context) {
  if (context == nullptr) return;
  static_cast<Inspected*>(context)->hold.reset();
  --inspected_depth;
}

}  // namespace

void register_observers() {
  at::addGlobalCallback(at::RecordFunctionCallback(open_range, close_range).scopes({at::RecordScope::USER_SCOPE}));
  host_observer = at::addGlobalCallback(at::RecordFunctionCallback(before_operator, after_operator)
                                            .needsInputs(true)
                                            .scopes({at::RecordScope::FUNCTION}));
  at::disableCallback(host_observer);
  watch_raw_accesses(machine(), [] { return here().site; });
}

void observe_host_accesses() {
  if (machine().checking() && still_in_flight()) watch_system_calls();
}

}  // namespace foothill
