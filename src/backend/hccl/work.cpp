#include "backend/hccl/work.h"

#include <c10/core/StreamGuard.h>

#include <cstdlib>

#include "backend/runtime/device.h"
#include "backend/runtime/site.h"

namespace foothill {

HcclWork::HcclWork(Stream stream, std::vector<at::Tensor> results, std::function<void()> finish)
    : done_(machine()->record(stream)),
      results_(std::move(results)),
      finish_(std::move(finish)),
      future_(c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::vector{npu(stream.device)})) {
  // A future remembers the stream that it was completed on, and its waiters wait for that.
  const c10::StreamGuard guard(to_torch(stream));
  future_->markCompleted(c10::IValue(results_));
}

bool HcclWork::wait(std::chrono::milliseconds /*timeout*/) {
  if (finish_) finish_();
  const Stream current = current_stream(done_.stream.device);
  machine()->wait(current, done_);
  const char* blocking = std::getenv("TORCH_HCCL_BLOCKING_WAIT");
  if (blocking != nullptr && std::string_view(blocking) == "1") {
    const Site site = here().site;
    machine()->synchronize(done_, site);
  }
  return true;
}

bool HcclWork::isCompleted() {
  const Site site = here().site;
  if (!machine()->query(done_, site)) return false;
  if (finish_) finish_();
  return true;
}

c10::intrusive_ptr<c10::ivalue::Future> HcclWork::getFuture() {
  if (finish_) finish_();
  return future_;
}

}  // namespace foothill
