#pragma once

namespace foothill {

// What a program sets through torch.npu. Launches read them as they compute.
struct Switches {
  bool hf32_convolution = true;
  bool hf32_matmul = false;
  bool is_compatible = false;  // use_compatible_impl(): operators do as PyTorch's
  bool fills_empty = false;    // fill_uninitialized_memory, which is off until the program sets it
};

inline Switches& switches() {
  static Switches all;
  return all;
}

}  // namespace foothill
