#pragma once

#include <ATen/core/Generator.h>

#include <optional>

namespace foothill {

at::Generator new_generator(int device);
const at::Generator& default_generator(int device);

// Advances an npu generator, or the device's default one, and returns a CPU generator seeded for one
// operator. It belongs to the thread, and is good until the next draw. The first draw after
// manual_seed gives the numbers that the CPU would.
at::Generator draw(const std::optional<at::Generator>& generator, int device);

}  // namespace foothill
