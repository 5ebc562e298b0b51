#include "backend/runtime/hooks.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>

#include "backend/runtime/allocator.h"
#include "backend/runtime/device.h"
#include "backend/runtime/generator.h"
#include "backend/runtime/resize.h"

namespace foothill {
namespace {

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return deviceCount() > 0; }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return initialized(); }

  c10::DeviceIndex deviceCount() const override { return static_cast<c10::DeviceIndex>(device_count()); }
  c10::DeviceIndex getCurrentDevice() const override { return npu(current_device()).index(); }
  void setCurrentDevice(c10::DeviceIndex device) const override { set_current_device(device); }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex device) const override {
    const c10::DeviceIndex before = getCurrentDevice();
    set_current_device(device);
    return before;
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex device) const override { return exchangeDevice(device); }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override { return default_generator(device); }
  at::Generator getNewGenerator(c10::DeviceIndex device) const override { return new_generator(device); }

  at::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  bool isPinnedPtr(const void* data) const override { return machine()->pinned.find(address_of(data)).has_value(); }
  at::Device getDeviceFromPtr(void* data) const override {
    const auto locked = machine().lock();
    const Block* block = locked->memory.find(address_of(data));
    return npu(block != nullptr ? block->allocation.stream.device : current_device());
  }
  void resizePrivateUse1Bytes(const c10::Storage& storage, std::size_t bytes) const override {
    resize_storage(storage, static_cast<std::int64_t>(bytes));
  }
};

}  // namespace

void register_hooks() { at::RegisterPrivateUse1HooksInterface(new Hooks); }

}  // namespace foothill
