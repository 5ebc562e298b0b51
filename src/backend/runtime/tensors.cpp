#include "backend/runtime/tensors.h"

#include <ATen/EmptyTensor.h>

#include <array>

namespace foothill {

DType dtype_of(at::ScalarType type) {
  static const auto kByNumber = [] {
    std::array<DType, static_cast<std::size_t>(at::ScalarType::Undefined)> all{};
    for (std::size_t number = 0; number < all.size(); ++number)
      all[number] = dtype_named(c10::getDtypeNames(static_cast<at::ScalarType>(number)).first);
    return all;
  }();
  return kByNumber.at(static_cast<std::size_t>(type));
}

Footprint footprint_of(const at::Tensor& tensor) {
  const Address start = address_of(tensor.storage().data()) + tensor.storage_offset() * tensor.element_size();
  if (tensor.is_non_overlapping_and_dense()) return {start, tensor.numel() * tensor.element_size()};
  if (tensor.dim() > kMaxDims) {  // only past a refusal
    const auto extent = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.element_size());
    return {start, static_cast<std::int64_t>(extent)};
  }
  return {start, static_cast<int>(tensor.element_size()), span_of(tensor.sizes()), span_of(tensor.strides())};
}

}  // namespace foothill
