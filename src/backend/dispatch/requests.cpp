#include "backend/dispatch/requests.h"

#include "backend/runtime/site.h"

namespace foothill {
namespace {

thread_local int inner_calls = 0;

}  // namespace

InnerCall::InnerCall() { ++inner_calls; }

InnerCall::~InnerCall() { --inner_calls; }

bool is_inner_call() { return inner_calls > 0; }

bool program_is_asking() { return inner_calls == 0 && !in_backward(); }

void with_inner_casts(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const InnerCall inner;
  handle.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

}  // namespace foothill
