#include "backend/runtime/resize.h"

#include <c10/core/DeviceGuard.h>

#include "backend/aten.h"
#include "backend/runtime/allocator.h"

namespace foothill {
namespace {

constexpr c10::DispatchKeySet kOnDevice(c10::DispatchKey::PrivateUse1);

at::Tensor bytes_of(const c10::Storage& storage, std::int64_t bytes) {
  auto tensor =
      at::detail::make_tensor<c10::TensorImpl>(c10::Storage(storage), kOnDevice, c10::scalarTypeToTypeMeta(at::kByte));
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous({bytes});
  return tensor;
}

}  // namespace

void resize_storage(const c10::Storage& storage, std::int64_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const c10::DeviceGuard guard(storage.device());
  const c10::Storage fresh = make_storage(device_allocator()->allocate(bytes), bytes);
  leave_unwritten(fresh.data_ptr());
  if (const auto kept = std::min(bytes, static_cast<std::int64_t>(storage.nbytes())); kept > 0) {
    at::Tensor target = bytes_of(fresh, kept);
    at::_ops::copy_::redispatch(kOnDevice, target, bytes_of(storage, kept), false);
  }
  storage.set_data_ptr_noswap(std::move(fresh.mutable_data_ptr()));
  storage.set_nbytes(bytes);
}

}  // namespace foothill
