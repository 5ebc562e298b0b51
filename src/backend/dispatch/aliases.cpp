#include "backend/dispatch/aliases.h"

#include <algorithm>

#include "backend/dispatch/values.h"
#include "backend/runtime/allocator.h"
#include "backend/runtime/device.h"
#include "backend/runtime/loan.h"

namespace foothill {
namespace {

using c10::DispatchKey;

// Only so many pairs at either end are searched, or a call with long lists would take quadratic
// time. One that is missed costs a second alias or a copy, never a wrong value.
constexpr std::size_t kSearched = 16;

template <typename Pairs, typename Match>
auto* find_pair(Pairs& pairs, Match match) {
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    if (index == kSearched) index = std::max(index, pairs.size() - kSearched);
    if (match(pairs[index])) return &pairs[index];
  }
  return static_cast<typename Pairs::value_type*>(nullptr);
}

constexpr c10::DispatchKeySet kKept{DispatchKey::Conjugate, DispatchKey::Negative, DispatchKey::ZeroTensor};

// Making and destroying aliases is a quarter of what a small launch costs, so a few are kept.
constexpr std::size_t kSpares = 4;
thread_local c10::SmallVector<at::Tensor, kSpares> spares;

bool is_plain(const at::Tensor& tensor) { return (tensor.key_set() & kKept).empty() && tensor.storage().resizable(); }

at::Tensor take_spare(const at::Tensor& model) {
  auto& own = spares;
  if (own.empty() || !is_plain(model)) return {};
  at::Tensor spare = own.pop_back_val();
  if (spare.is_inference() != c10::InferenceMode::is_enabled()) return {};
  spare.storage().set_data_ptr_noswap({model.storage().data_ptr().get(), c10::kCPU});
  spare.storage().set_nbytes(model.storage().nbytes());
  if (spare.dtype() != model.dtype())
    spare.unsafeGetTensorImpl()->set_storage_and_dtype(spare.storage(), model.dtype());
  spare.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(), model.storage_offset());
  return spare;
}

// A tensor like `model`, on the storage and its device.
at::Tensor view_like(const at::Tensor& model, c10::Storage storage) {
  const c10::DispatchKeySet backend(storage.device_type() == kNpu ? DispatchKey::PrivateUse1 : DispatchKey::CPU);
  auto view =
      at::detail::make_tensor<c10::TensorImpl>(std::move(storage), backend | (model.key_set() & kKept), model.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(), model.storage_offset());
  return view;
}

}  // namespace

void Aliases::recycle() {
  storages_.clear();
  auto& own = spares;
  for (TensorPair& pair : tensors_) {
    const at::Tensor& alias = pair.host;
    if (own.size() < kSpares && alias.use_count() == 1 && alias.storage().use_count() == 1 && is_plain(alias) &&
        alias.storage().data_ptr().get_context() == nullptr) {
      own.push_back(std::move(pair.host));
    }
  }
  tensors_.clear();
}

at::Tensor Aliases::make(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  if (auto* known = find_pair(storages_, [&](const StoragePair& pair) { return pair.device.is_alias_of(storage); })) {
    return view_like(tensor, known->host);
  }
  at::Tensor alias = take_spare(tensor);
  if (!alias.defined()) {
    // Resizable, or an out= argument could not grow.
    alias = view_like(
        tensor, {c10::Storage::use_byte_size_t(), storage.nbytes(), c10::DataPtr(storage.data_ptr().get(), c10::kCPU),
                 c10::GetAllocator(c10::kCPU), storage.resizable()});
  }
  storages_.push_back({storage, alias.storage(), false});
  return alias;
}

at::Tensor Aliases::of(const at::Tensor& tensor, bool written) {
  if (!on_npu(tensor)) return tensor;
  if (auto* known = find_pair(tensors_, [&](const TensorPair& pair) { return pair.device.is_same(tensor); })) {
    known->written |= written;
    return known->host;
  }
  tensors_.push_back({tensor, make(tensor), written});
  return tensors_.back().host;
}

const Aliases::StoragePair& Aliases::device_storage(const c10::Storage& storage, int device, Site site) {
  if (auto* known = find_pair(storages_, [&](const StoragePair& pair) { return pair.host.is_alias_of(storage); })) {
    return *known;
  }
  const auto bytes = static_cast<std::int64_t>(storage.nbytes());
  storages_.push_back(
      {make_storage(move_to_device(*storage.unsafeGetStorageImpl(), device, site), bytes), storage, true});
  return storages_.back();
}

bool Aliases::write_back(int device, Site site) {
  bool changed = false;
  for (const StoragePair& pair : storages_) {
    if (pair.host.data() == pair.device.data()) continue;
    pair.device.set_data_ptr_noswap(move_to_device(*pair.host.unsafeGetStorageImpl(), device, site));
    pair.device.set_nbytes(pair.host.nbytes());
    changed = true;
  }
  for (const auto& [tensor, alias, written] : tensors_) {
    if (!written) continue;
    // A kernel may also have given its out= argument another storage altogether.
    if (alias.storage().data() != tensor.storage().data() && alias.storage().data_ptr().get_context() != nullptr) {
      tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(device_storage(alias.storage(), device, site).device);
      changed = true;
    }
    if (alias.sizes() != tensor.sizes() || alias.strides() != tensor.strides() ||
        alias.storage_offset() != tensor.storage_offset()) {
      tensor.unsafeGetTensorImpl()->set_sizes_and_strides(alias.sizes(), alias.strides(), alias.storage_offset());
      changed = true;
    }
    if (alias.is_conj() != tensor.is_conj()) tensor._set_conj(alias.is_conj());
  }
  return changed;
}

Aliases::Result Aliases::restore(const at::Tensor& result, bool native, int device, Site site) {
  // Most results are the only owners of new memory, and can simply change device.
  if (native && result.use_count() == 1 && result.storage().use_count() == 1 && result.storage().resizable() &&
      result.is_cpu()) {
    c10::StorageImpl& storage = *result.storage().unsafeGetStorageImpl();
    storage.set_data_ptr_noswap(move_to_device(storage, device, site));
    storage.set_allocator(device_allocator());
    result.unsafeGetTensorImpl()->set_storage_keep_dtype(result.storage());
    result.unsafeGetTensorImpl()->_change_backend_component_keys(npu(device));
    return {result, true};
  }
  if (auto* known = find_pair(tensors_, [&](const TensorPair& pair) { return pair.host.is_same(result); })) {
    return {known->device, false};
  }
  const StoragePair& storage = device_storage(result.storage(), device, site);
  return {view_like(result, storage.device), storage.fresh};
}

}  // namespace foothill
