#include "backend/runtime/guard.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/version.h>

#include "backend/runtime/allocator.h"
#include "backend/runtime/autograd_threads.h"
#include "backend/runtime/device.h"
#include "backend/runtime/site.h"
#include "backend/runtime/sync.h"

namespace foothill {
namespace {

// An event is the Mark of its latest record. PyTorch makes it at the first.
Mark& mark_of(void* event) { return *static_cast<Mark*>(event); }

c10::Stream from_pool(c10::Device device, Site site) {
  initialize();
  const int index = checked_device(device.index());
  return to_torch(machine()->pooled_stream(index, site));
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kNpu; }
  c10::DeviceIndex deviceCount() const noexcept override { return static_cast<c10::DeviceIndex>(device_count()); }

  c10::Device getDevice() const override { return npu(current_device()); }
  void setDevice(c10::Device device) const override { set_current_device(device.index()); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.index() < deviceCount()) set_current_device(device.index());
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }

  c10::Stream getStream(c10::Device device) const override { return to_torch(current_stream(device.index())); }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return to_torch({checked_device(device.index()), 0});
  }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    return from_pool(device, here().site);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*high_priority*/) const override {
    return from_pool(device, kNoSite);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream before = getStream(stream.device());
    set_current_stream(from_torch(stream));
    if (in_backward()) note_backward_on(before.device_index());  // the engine sets each node's stream
    return before;
  }
  bool queryStream(const c10::Stream& stream) const override {
    const Stream own = from_torch(stream);
    const Site site = here().site;
    const Mark mark = machine()->record(own);
    return query(mark, site);
  }
  void synchronizeStream(const c10::Stream& stream) const override { synchronize(from_torch(stream), here().site); }
  void synchronizeDevice(c10::DeviceIndex device) const override { synchronize_device(device); }
#if TORCH_VERSION_MINOR >= 13
  bool isStreamCapturing(const c10::Stream& stream) const override {
    const Stream own = from_torch(stream);
    return machine()->capture_of(own) != nullptr;
  }
#endif

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex device,
              c10::EventFlag /*flag*/) const override {
    const Stream own = from_torch(stream);
    TORCH_CHECK(device == -1 || device == own.device, "Event device npu:", static_cast<int>(device),
                " does not match the recording stream's device npu:", own.device, ".");
    const auto locked = machine().lock();
    if (*event == nullptr) {
      *event = new Mark;
      locked->outbox.post("event_creation", {address_of(*event)});
    }
    mark_of(*event) = locked->record(own);
    locked->outbox.post("event_record", {address_of(*event), handle(own)});
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event == nullptr) return;
    const Stream own = from_torch(stream);
    const Site site = here().site;
    const auto locked = machine().lock();
    locked->wait(own, mark_of(event), site);
    locked->outbox.post("event_wait", {address_of(event), handle(own)});
  }
  bool queryEvent(void* event) const override {
    if (event == nullptr) return true;
    const Site site = here().site;
    return query(mark_of(event), site);
  }
  void synchronizeEvent(void* event) const override {
    if (event == nullptr) return;
    const Site site = here().site;
    synchronize(mark_of(event), site);
    machine()->outbox.post("event_synchronization", {address_of(event)});
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*device*/) const override {
    TORCH_CHECK(start != nullptr && end != nullptr, "Both events must be recorded before calculating elapsed time.");
    TORCH_CHECK(mark_of(start).capture == 0 && mark_of(end).capture == 0,
                "elapsed_time is not supported for events recorded during graph capture.");
    synchronizeEvent(start);
    synchronizeEvent(end);
    return to_seconds(resolved(mark_of(end)).time - resolved(mark_of(start)).time) * 1e3;
  }
  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    if (event == nullptr) return;
    machine()->outbox.post("event_deletion", {address_of(event)});
    delete &mark_of(event);
  }

  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    record_stream(data, from_torch(stream));
  }
};

}  // namespace

void register_guard() { static const c10::impl::DeviceGuardImplRegistrar registrar(kNpu, new Guard); }

}  // namespace foothill
