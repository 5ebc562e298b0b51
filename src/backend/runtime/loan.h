#pragma once

#include <c10/core/Storage.h>
#include <c10/util/FunctionRef.h>

#include "launch/site.h"

// A CPU kernel allocates its own results, and copying a large one to the device would cost as much
// as an elementwise operator. So while a kernel runs, its first large buffer is lent the block that
// a result of that size would get. If the buffer is a result it is in place already; if not, the
// block goes back and leaves no trace in the device's statistics.
namespace foothill {

// Wraps PyTorch's CPU allocator. Outside a Lender it changes nothing.
void register_loans();

class Lender {
 public:
  // `when_short` is called, at most once, before the kernel's large buffers come to more than the device has left.
  Lender(int device, bool lends, c10::function_ref<void()> when_short);
  ~Lender();
  Lender(const Lender&) = delete;
  Lender& operator=(const Lender&) = delete;

  // Null if the buffer is to be the host's own.
  void* provide(std::size_t bytes);

 private:
  int device_;
  bool lends_;
  c10::function_ref<void()> when_short_;
  std::int64_t large_bytes_ = 0;
  void* latest_loan_ = nullptr;
  Lender* outer_;
};

// The contents of a CPU kernel's buffer, as device memory. The buffer must not be used afterwards.
c10::DataPtr move_to_device(c10::StorageImpl& buffer, int device, Site site);

}  // namespace foothill
