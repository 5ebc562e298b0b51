#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "backend/hccl/courier.h"

namespace foothill {

// The backend "hccl": each collective is a launch on the group's own stream, with values from the exchange.
c10::intrusive_ptr<c10d::Backend> make_hccl_group(const Exchange& exchange, Roster roster);

// Stands in for Gloo, for CPU tensors, where some ranks are implied.
c10::intrusive_ptr<c10d::Backend> make_host_group(Exchange exchange);

}  // namespace foothill
