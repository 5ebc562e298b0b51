#pragma once

#include <c10/core/Storage.h>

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
  explicit Lender(int device);
  ~Lender();
  Lender(const Lender&) = delete;
  Lender& operator=(const Lender&) = delete;

 private:
  int outer_device_;
};

// The contents of a CPU kernel's buffer, as device memory. The buffer must not be used afterwards.
c10::DataPtr move_to_device(c10::StorageImpl& buffer, int device, Site site);

}  // namespace foothill
