// Tensor.to(), memory formats and layouts, with the device's limits.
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
  format = vet_memory_format("aten::to", self, format);
  const InnerCall inner;
  return at::native::_to_copy(self, dtype, layout, device, pin, non_blocking, format);
}

at::Tensor make_contiguous(const at::Tensor& self, at::MemoryFormat format) {
  return at::native::contiguous(self, *vet_memory_format("aten::contiguous", self, format));
}

at::Tensor empty_like(const at::Tensor& self, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                      std::optional<at::Device> device, std::optional<bool> pin,
                      std::optional<at::MemoryFormat> format) {
  if (device.value_or(self.device()).type() == kNpu) format = heeded_format(format);
  return at::native::empty_like(self, dtype, layout, device, pin, format);
}

void refuse_layout(const c10::OperatorHandle& handle, torch::jit::Stack* /*stack*/) {
  note_rule("unlisted-layout", handle.schema().name());
}

void lack_layout(const c10::OperatorHandle& handle, torch::jit::Stack* /*stack*/) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, "[", handle.schema().name(),
                              "] foothill does not emulate this for sparse or quantised tensors; the NPU may have it");
}

void register_casts(torch::Library& library) {
  library.impl("contiguous", TORCH_FN(make_contiguous));
  library.impl("to.dtype", TORCH_FN(cast));
  for (const char* name : {"softmax.int", "log_softmax.int", "float_power.Tensor_Tensor", "float_power.Tensor_Scalar",
                           "float_power.Scalar", "quantile", "quantile.scalar"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&with_inner_casts>());
  }
}

template <auto kKernel>
void fall_back(torch::Library& library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<kKernel>());
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { register_casts(library); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  register_casts(library);
  library.impl("_to_copy", TORCH_FN(convert));
  library.impl("empty_like", TORCH_FN(empty_like));
}

TORCH_LIBRARY_IMPL(_, SparsePrivateUse1, library) { fall_back<&lack_layout>(library); }
TORCH_LIBRARY_IMPL(_, SparseCsrPrivateUse1, library) { fall_back<&refuse_layout>(library); }
TORCH_LIBRARY_IMPL(_, QuantizedPrivateUse1, library) { fall_back<&lack_layout>(library); }

}  // namespace foothill
