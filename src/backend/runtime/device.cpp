#include "backend/runtime/device.h"

#include <pthread.h>

#include <array>
#include <atomic>

#include "machine/visible.h"

namespace foothill {
namespace {

constexpr int kMaxDevices = 16;

SharedMachine* the_machine = nullptr;
std::atomic<bool> in_use{false};
bool bad_fork = false;
std::function<void()>* first_use_hook = nullptr;
std::atomic<const std::vector<int>*> fixed_ids{nullptr};

thread_local int device_index = 0;
thread_local std::array<int, kMaxDevices> stream_indices{};

}  // namespace

SharedMachine& machine() { return *the_machine; }

void attach(SharedMachine& shared) {
  TORCH_CHECK(the_machine == nullptr, "the npu device is already loaded");
  TORCH_CHECK(shared.settings().devices <= kMaxDevices, "at most ", kMaxDevices, " npu devices are supported");
  the_machine = &shared;
  pthread_atfork([] { machine().before_fork(); }, [] { machine().after_fork(false); },
                 [] {
                   bad_fork = in_use;
                   machine().after_fork(true);
                 });
}

void initialize() {
  TORCH_CHECK(!bad_fork,
              "Cannot re-initialize NPU in forked subprocess. To use NPU with multiprocessing, you must use the "
              "'spawn' start method");
  if (in_use.load(std::memory_order_acquire)) return;
  std::vector<int> ids = device_ids();
  TORCH_CHECK(!ids.empty(), "No NPU is visible; see ASCEND_RT_VISIBLE_DEVICES");
  if (first_use_hook != nullptr) (*first_use_hook)();
  fixed_ids = new std::vector<int>(std::move(ids));
  in_use = true;
}

void before_first_use(std::function<void()> hook) { first_use_hook = new std::function<void()>(std::move(hook)); }

std::vector<int> device_ids() {
  const std::vector<int>* fixed = fixed_ids;
  return fixed != nullptr ? *fixed : visible_devices(machine().settings().devices);
}

int device_count() {
  const std::vector<int>* fixed = fixed_ids;
  return static_cast<int>(fixed != nullptr ? fixed->size() : device_ids().size());
}

bool initialized() { return in_use && !bad_fork; }

bool in_bad_fork() { return bad_fork; }

int current_device() { return device_index; }

int checked_device(int index) {
  const int count = device_count();
  TORCH_CHECK(index < count, "Invalid device ordinal npu:", index, "; there are ", count, " devices");
  return index < 0 ? device_index : index;
}

void set_current_device(int index) { device_index = checked_device(index); }

Stream current_stream(int device) {
  device = checked_device(device);
  return {device, stream_indices[device]};
}

void set_current_stream(Stream stream) { stream_indices[checked_device(stream.device)] = stream.index; }

Stream from_torch(c10::Stream stream) {
  constexpr c10::StreamId kMaxStreams = 1 << 16;
  TORCH_CHECK(stream.device_type() == kNpu && stream.id() >= 0 && stream.id() < kMaxStreams,
              "Expected an npu stream, but got ", stream);
  return {checked_device(stream.device_index()), static_cast<int>(stream.id())};
}

}  // namespace foothill
