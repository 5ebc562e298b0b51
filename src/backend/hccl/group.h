#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "backend/hccl/courier.h"

namespace foothill {

// The backend "hccl": each collective is a launch on the group's own stream, with values from Gloo.
c10::intrusive_ptr<c10d::Backend> make_hccl_group(const c10::intrusive_ptr<c10d::Backend>& gloo, Roster roster);

}  // namespace foothill
