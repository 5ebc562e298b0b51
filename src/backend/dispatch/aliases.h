#pragma once

#include "backend/aten.h"
#include "launch/site.h"

namespace foothill {

// CPU tensors on the bytes of one call's npu tensors, and the way back.
//
// An alias does not keep its bytes alive. Tensors that share a storage get aliases that share one,
// so that kernels still detect overlap.
class Aliases {
 public:
  // Any other than an npu tensor is returned as it is.
  at::Tensor of(const at::Tensor& tensor, bool written = false);

  // Carries a kernel's resizing of written aliases over to their tensors. Returns whether there was any.
  bool write_back(int device, Site site);

  struct Result {
    at::Tensor tensor;
    bool fresh;  // as opposed to an argument, or a view of one
  };
  // The npu tensor for what a kernel returned. One that is not `native` may have come from Python.
  Result restore(const at::Tensor& result, bool native, int device, Site site);

  // Keeps for later calls the aliases that no one else holds. Python must never have seen them.
  void recycle();

 private:
  struct TensorPair {
    at::Tensor device;
    at::Tensor host;
    bool written;
  };
  struct StoragePair {
    c10::Storage device;
    c10::Storage host;
    bool fresh;
  };

  at::Tensor make(const at::Tensor& tensor);
  const StoragePair& device_storage(const c10::Storage& storage, int device, Site site);

  c10::SmallVector<TensorPair, 4> tensors_;
  c10::SmallVector<StoragePair, 4> storages_;
};

}  // namespace foothill
