// Tensor.to(), with the device's limits on float64 and channels_last. They hold for what the program
// asks, not for the conversions that PyTorch makes on the way to something else.
#include "backend/ops/conversion.h"

#include "backend/dispatch/describe.h"
#include "backend/runtime/device.h"
#include "backend/runtime/site.h"

namespace foothill {
namespace {

thread_local int inner_calls = 0;

struct InnerCall {
  InnerCall() { ++inner_calls; }
  ~InnerCall() { --inner_calls; }
  InnerCall(const InnerCall&) = delete;
  InnerCall& operator=(const InnerCall&) = delete;
};

bool program_is_asking() { return inner_calls == 0 && !in_backward(); }

// to(dtype), double() and their like. The device's version looks only at the dtype.
at::Tensor cast(const at::Tensor& self, at::ScalarType dtype, bool non_blocking, bool copy,
                std::optional<at::MemoryFormat> format) {
  if (dtype == at::kDouble && self.scalar_type() != at::kDouble && program_is_asking()) {
    note_rule("float64-cast", "aten::to");
    TORCH_WARN_ONCE("The NPU does not cast to float64; the result is float32.");
    dtype = at::kFloat;
  }
  const InnerCall inner;
  return at::native::to(self, dtype, non_blocking, copy, format);
}

at::Tensor convert(const at::Tensor& self, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                   std::optional<at::Device> device, std::optional<bool> pin, bool non_blocking,
                   std::optional<at::MemoryFormat> format) {
  if (device.value_or(self.device()).type() == kNpu) vet_memory_format("aten::to", self, format);
  const InnerCall inner;
  return at::native::_to_copy(self, dtype, layout, device, pin, non_blocking, format);
}

void refuse_layout(const c10::OperatorHandle& handle, torch::jit::Stack* /*stack*/) {
  note_rule("unlisted-layout", handle.schema().name());
}

void register_casts(torch::Library& library) {
  library.impl("to.dtype", TORCH_FN(cast));
  for (const char* name : {"softmax.int", "log_softmax.int", "float_power.Tensor_Tensor", "float_power.Tensor_Scalar",
                           "float_power.Scalar", "quantile", "quantile.scalar"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&with_inner_casts>());
  }
}

void register_refusal(torch::Library& library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&refuse_layout>());
}

}  // namespace

void with_inner_casts(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const InnerCall inner;
  handle.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

void vet_memory_format(std::string_view op, const at::Tensor& source, std::optional<at::MemoryFormat> format) {
  if (format != at::MemoryFormat::ChannelsLast && format != at::MemoryFormat::ChannelsLast3d) return;
  if (program_is_asking() && !(source.defined() && source.suggest_memory_format() == format))
    note_rule("channels-last", op);
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { register_casts(library); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  register_casts(library);
  library.impl("_to_copy", TORCH_FN(convert));
}

TORCH_LIBRARY_IMPL(_, SparsePrivateUse1, library) { register_refusal(library); }
TORCH_LIBRARY_IMPL(_, SparseCsrPrivateUse1, library) { register_refusal(library); }
TORCH_LIBRARY_IMPL(_, QuantizedPrivateUse1, library) { register_refusal(library); }

}  // namespace foothill
