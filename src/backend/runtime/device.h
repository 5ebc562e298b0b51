#pragma once

#include <c10/core/Stream.h>

#include <cstdint>
#include <functional>

#include "machine/shared_machine.h"

namespace foothill {

inline constexpr auto kNpu = c10::DeviceType::PrivateUse1;

// The one machine that PyTorch's device stands for.
SharedMachine& machine();
void attach(SharedMachine& machine);

// Marks the device as in use. Throws in a child forked after that.
void initialize();
// Runs at initialize(), until it has once returned.
void before_first_use(std::function<void()> hook);
bool initialized();
bool in_bad_fork();

// The server's number for each device that the program sees. They are fixed at its first use.
std::vector<int> device_ids();
int device_count();

// Per thread. A negative index means the current device.
int current_device();
int checked_device(int index);
void set_current_device(int index);
Stream current_stream(int device);
void set_current_stream(Stream stream);

inline c10::Device npu(int index) { return {kNpu, static_cast<c10::DeviceIndex>(index)}; }
inline c10::Stream to_torch(Stream stream) {
  return c10::Stream(c10::Stream::UNSAFE, npu(stream.device), stream.index);
}
Stream from_torch(c10::Stream stream);

}  // namespace foothill
