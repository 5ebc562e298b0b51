#include "backend/hccl/work.h"

#include <c10/core/StreamGuard.h>

#include <cstdlib>

#include "backend/runtime/device.h"
#include "backend/runtime/held.h"
#include "backend/runtime/site.h"
#include "backend/runtime/sync.h"

namespace foothill {

HcclWork::HcclWork(Stream stream, std::vector<at::Tensor> results)
    : done_(machine()->record(stream)),
      results_(std::move(results)),
      future_(c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::vector{npu(stream.device)})) {
  // A future remembers the stream that it was completed on, and its waiters wait for that.
  const c10::StreamGuard guard(to_torch(stream));
  future_->markCompleted(c10::IValue(results_));
}

bool HcclWork::wait(std::chrono::milliseconds /*timeout*/) {
  const Stream current = current_stream(done_.stream.device);
  machine()->wait(current, done_);
  const char* blocking = std::getenv("TORCH_HCCL_BLOCKING_WAIT");
  if (blocking != nullptr && std::string_view(blocking) == "1") {
    foothill::synchronize(done_, here().site);
  } else {
    peek(done_.behind);
  }
  return true;
}

bool HcclWork::isCompleted() { return query(done_, here().site); }

}  // namespace foothill
