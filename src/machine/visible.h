#pragma once

#include <vector>

namespace foothill {

// Those of a server's devices that ASCEND_RT_VISIBLE_DEVICES leaves now.
std::vector<int> visible_devices(int installed);

}  // namespace foothill
