// Tensor.to(), with the device's limits.
#include "backend/dispatch/requests.h"
#include "backend/dispatch/vet.h"
#include "backend/runtime/device.h"

namespace foothill {
namespace {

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
  if (device.value_or(self.device()).type() == kNpu) format = vet_memory_format("aten::to", self, format);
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

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { register_casts(library); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  register_casts(library);
  library.impl("_to_copy", TORCH_FN(convert));
}

TORCH_LIBRARY_IMPL(_, SparsePrivateUse1, library) { register_refusal(library); }
TORCH_LIBRARY_IMPL(_, SparseCsrPrivateUse1, library) { register_refusal(library); }
TORCH_LIBRARY_IMPL(_, QuantizedPrivateUse1, library) { register_refusal(library); }

}  // namespace foothill
