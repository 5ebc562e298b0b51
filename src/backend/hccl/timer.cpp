// DDP asks the device for a timer, and warns on every rank if there is none.
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "backend/runtime/device.h"

namespace c10d {
namespace {

// Gives DDP's statistics in predicted time.
class PredictedTimer final : public Timer {
 public:
  explicit PredictedTimer(c10::Device device) : device_(device.index()) {}

  void record(Event event) override {
    Timer::record(event);
    const foothill::Stream stream = foothill::current_stream(device_);
    times_[event] = foothill::machine()->streams.timeline.ready(stream);
  }

  std::optional<std::int64_t> measureDifference(Event start, Event end) override {
    if (!times_.contains(start) || !times_.contains(end) || times_[end] < times_[start]) return std::nullopt;
    return std::chrono::duration_cast<std::chrono::nanoseconds>(times_[end] - times_[start]).count();
  }

 private:
  c10::DeviceIndex device_;
  std::map<Event, foothill::Time> times_;
};

C10_REGISTER_TYPED_CLASS(TimerRegistry, c10::kPrivateUse1, PredictedTimer);

}  // namespace
}  // namespace c10d
