// Operators that make, resize or re-point tensors. None is a launch.
#include <ATen/EmptyTensor.h>
#include <ATen/native/ResizeCommon.h>
#include <ATen/native/TensorFactories.h>
#include <c10/core/DeviceGuard.h>

#include "backend/dispatch/values.h"
#include "backend/dispatch/vet.h"
#include "backend/runtime/allocator.h"
#include "backend/runtime/calls.h"
#include "backend/runtime/device.h"
#include "backend/runtime/resize.h"
#include "backend/runtime/site.h"
#include "backend/runtime/switches.h"

namespace foothill {
namespace {

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

c10::Device device_of(std::optional<at::Layout> layout, std::optional<at::Device> device, std::optional<bool> pin) {
  TORCH_CHECK(layout.value_or(at::kStrided) == at::kStrided, "npu tensors must be strided, but got layout ", *layout);
  TORCH_CHECK(!pin.value_or(false), "Only dense CPU tensors can be pinned");
  return npu(checked_device(device ? device->index() : -1));
}

bool fills_empty() { return switches().fills_empty && at::globalContext().deterministicAlgorithms(); }

at::Tensor unwritten(at::TensorBase base) {
  at::Tensor tensor(std::move(base));
  leave_unwritten(tensor.storage().data_ptr());
  if (fills_empty()) at::native::fill_empty_deterministic_(tensor);
  return tensor;
}

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                 std::optional<at::Device> device, std::optional<bool> pin, std::optional<at::MemoryFormat> format) {
  format = vet_memory_format("aten::empty", {}, format);
  const c10::DeviceGuard guard(device_of(layout, device, pin));
  return unwritten(at::detail::empty_generic(size, device_allocator(), kKeys, c10::dtype_or_default(dtype), format));
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout> layout, std::optional<at::Device> device, std::optional<bool> pin) {
  const c10::DeviceGuard guard(device_of(layout, device, pin));
  return unwritten(
      at::detail::empty_strided_generic(size, stride, device_allocator(), kKeys, c10::dtype_or_default(dtype)));
}

// Forward-mode autograd's zeros, which have no memory.
at::Tensor efficient_zeros(at::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                           std::optional<at::Device> device, std::optional<bool> pin) {
  const at::ScalarType type = c10::dtype_or_default(dtype);
  const auto bytes = at::detail::computeStorageNbytesContiguous(size, c10::elementSize(type));
  auto zeros = at::detail::make_tensor<c10::TensorImpl>(
      make_storage({nullptr, device_of(layout, device, pin)}, static_cast<std::int64_t>(bytes)),
      kKeys.add(c10::DispatchKey::ZeroTensor), c10::scalarTypeToTypeMeta(type));
  zeros.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  return zeros;
}

const at::Tensor& resize(const at::Tensor& self, at::IntArrayRef size, std::optional<at::MemoryFormat> format) {
  at::detail::check_size_nonnegative(size);
  const auto bytes = at::detail::computeStorageNbytesContiguous(size, self.element_size(), self.storage_offset());
  const auto old_bytes = static_cast<std::int64_t>(self.storage().nbytes());
  if (self.sizes() != size && c10::multiply_integers(size) > 0 && bytes > self.storage().nbytes()) {
    resize_storage(self.storage(), static_cast<std::int64_t>(bytes));
  }
  const c10::DeviceGuard guard(self.device());
  if (fills_empty()) at::native::fill_resize_deterministic_(self, old_bytes);
  return at::native::resize_(self, size, format);
}

at::Tensor& set_empty(at::Tensor& self) { return self.set_(make_storage({nullptr, self.device()}, 0), 0, {0}, {}); }

at::Tensor& set_storage(at::Tensor& self, at::Storage source, std::int64_t offset, at::IntArrayRef size,
                        at::IntArrayRef stride) {
  const c10::DeviceGuard guard(self.device());
  return at::native::set_storage_cpu_(self, std::move(source), offset, size, stride);
}

// Lets Module.to() and FSDP swap a parameter's data between the CPU and the device, as with CUDA.
bool can_swap_data(const at::Tensor& self, const at::Tensor& from) {
  const auto dense = [](const at::Tensor& tensor) {
    return (tensor.is_cpu() || on_npu(tensor)) && tensor.key_set().has(c10::DispatchKey::Dense);
  };
  return (dense(self) && dense(from)) || at::native::_has_compatible_shallow_copy_type(self, from);
}

void record_tensor(at::Tensor& self, at::Stream stream) {
  record_stream(self.storage().data_ptr(), from_torch(stream));
}

// The CPU's view kernels touch no data, and work on any device.
template <auto kKernel, typename Signature = decltype(kKernel)>
struct View;

template <auto kKernel, typename... Arguments>
struct View<kKernel, at::Tensor (*)(Arguments...)> {
  static at::Tensor call(Arguments... arguments) {
    note_autograd_node();
    pay_for_view();
    return kKernel(arguments...);
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", TORCH_FN(empty));
  library.impl("empty_strided", TORCH_FN(empty_strided));
  library.impl("_efficientzerotensor", TORCH_FN(efficient_zeros));
  library.impl("resize_", TORCH_FN(resize));
  library.impl("set_", TORCH_FN(set_empty));
  library.impl("set_.source_Storage", static_cast<at::Tensor& (*)(at::Tensor&, at::Storage)>(at::native::set_));
  library.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
  library.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
  library.impl("is_set_to", TORCH_FN(at::native::is_set_to));
  library.impl("record_stream", TORCH_FN(record_tensor));
  library.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));

  library.impl("as_strided", TORCH_FN(View<at::native::as_strided_tensorimpl>::call));
  library.impl("view", TORCH_FN(View<at::native::view>::call));
  library.impl("_unsafe_view", TORCH_FN(View<at::native::_unsafe_view>::call));
  library.impl("_reshape_alias", TORCH_FN(View<at::native::_reshape_alias>::call));
  library.impl("unfold", TORCH_FN(View<at::native::unfold>::call));
  library.impl("view_as_real", TORCH_FN(View<at::native::view_as_real>::call));
  library.impl("view_as_complex", TORCH_FN(View<at::native::view_as_complex>::call));
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));
}

}  // namespace foothill
