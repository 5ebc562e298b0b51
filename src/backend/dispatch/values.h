#pragma once

#include <span>

#include "backend/aten.h"

// The tensors inside boxed arguments, which may be lists.
namespace foothill {

using Arguments = std::span<const c10::IValue>;

template <typename Visit>
void each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) each_tensor(item, visit);
  }
}

// A list is replaced, not changed: the caller may still hold it.
template <typename Convert>
void map_tensors(c10::IValue& value, const Convert& convert) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) value = convert(value.toTensor());
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    c10::impl::GenericList list(value.toList().elementType());
    list.reserve(value.toListRef().size());
    for (c10::IValue item : value.toListRef()) {
      map_tensors(item, convert);
      list.push_back(std::move(item));
    }
    value = list;
  }
}

inline bool on_npu(const at::Tensor& tensor) { return tensor.is_privateuseone(); }

}  // namespace foothill
