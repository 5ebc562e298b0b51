#include "backend/hccl/work.h"

#include <c10/core/StreamGuard.h>

#include <cstdlib>

#include "backend/runtime/allocator.h"
#include "backend/runtime/device.h"
#include "backend/runtime/held.h"
#include "backend/runtime/site.h"
#include "backend/runtime/sync.h"

namespace foothill {

Shield shield() {
  const char* given = std::getenv("MULTI_STREAM_MEMORY_REUSE");
  const std::string_view mode = given == nullptr ? "" : given;
  return mode == "0" ? Shield::recorded : mode == "2" ? Shield::kept_until_wait : Shield::recorded_until_wait;
}

HcclWork::HcclWork(Stream stream, std::vector<at::Tensor> results, const std::vector<at::Tensor>& used)
    : done_(machine()->record(stream)),
      results_(std::move(results)),
      future_(c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::vector{npu(stream.device)})) {
  const Shield mode = shield();
  for (const at::Tensor& tensor : used) {
    if (mode == Shield::kept_until_wait) kept_.push_back(tensor.storage());
    if (mode == Shield::recorded_until_wait) recorded_.push_back(tensor.storage().getWeakStorageImpl());
  }
  // A future remembers the stream that it was completed on, and its waiters wait for that.
  const c10::StreamGuard guard(to_torch(stream));
  future_->markCompleted(c10::IValue(results_));
}

bool HcclWork::wait(std::chrono::milliseconds /*timeout*/) {
  const Stream current = current_stream(done_.stream.device);
  machine()->wait(current, done_);
  for (const auto& weak : std::exchange(recorded_, {})) {
    if (const auto storage = weak.lock()) erase_stream(storage->data_ptr(), done_.stream);
  }
  kept_.clear();
  const char* blocking = std::getenv("TORCH_HCCL_BLOCKING_WAIT");
  if (blocking != nullptr && std::string_view(blocking) == "1") {
    foothill::synchronize(done_, here().site);
  } else {
    peek(done_.behind);
  }
  return true;
}

bool HcclWork::isCompleted() { return query(done_, here().site); }

c10::intrusive_ptr<c10d::Work> finished_work(const std::vector<at::Tensor>& results) {
  const auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
  future->markCompleted(c10::IValue(results));
  return c10d::Work::create_from_future(future);
}

}  // namespace foothill
