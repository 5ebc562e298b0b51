#include "backend/runtime/device.h"

#include <pthread.h>

#include <array>
#include <atomic>

namespace foothill {
namespace {

constexpr int kMaxDevices = 16;

SharedMachine* the_machine = nullptr;
std::atomic<bool> in_use{false};
bool bad_fork = false;
void (*first_use_hook)() = nullptr;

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
  TORCH_CHECK(machine().settings().devices > 0, "No NPU is visible; see ASCEND_RT_VISIBLE_DEVICES");
  if (!in_use.load(std::memory_order_relaxed) && !in_use.exchange(true) && first_use_hook != nullptr) first_use_hook();
}

void before_first_use(void (*hook)()) { first_use_hook = hook; }

bool initialized() { return in_use && !bad_fork; }

bool in_bad_fork() { return bad_fork; }

int current_device() { return device_index; }

int checked_device(int index) {
  const int count = machine().settings().devices;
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
