#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "cost/price.h"
#include "launch/chip.h"
#include "launch/launch.h"

// What the host pays. All of it is proportional to the chip's host_dispatch_seconds.
namespace foothill {

enum class HostCall : std::uint8_t {
  simple,      // a launch such as x + x, which is the unit
  plain_copy,  // within a device, of one dtype and size: it needs no kernel
  matmul,
  fused,     // one kernel, whose tiling the host works out
  several,   // kernels that one call launches
  counting,  // the size of its result is read back
  collective,
  light,  // it launches nothing: a view, or a node of autograd. The Python around it is included
  sync,   // once the device is done
};

struct HostShare {
  std::string_view name;
  double units;
};

// By HostCall.
std::span<const HostShare> host_shares();

// For a name such as "aten::add_.Tensor".
HostCall host_call_of(std::string_view op);
double host_seconds(const Chip& chip, HostCall call);
// `call` is that of its operator.
double host_seconds(const Chip& chip, HostCall call, const Launch& launch);
Doubt host_doubt(const Chip& chip);

}  // namespace foothill
