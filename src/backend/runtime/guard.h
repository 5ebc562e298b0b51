#pragma once

namespace foothill {

// Gives PyTorch the device's streams and events.
void register_guard();

}  // namespace foothill
