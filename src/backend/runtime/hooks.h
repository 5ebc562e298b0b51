#pragma once

namespace foothill {

// Makes the device PyTorch's accelerator.
void register_hooks();

}  // namespace foothill
