#pragma once

#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

namespace foothill {

// The backend "hccl": each collective is a launch on the group's own stream, with values from Gloo.
// `members` has each rank's device, as Traffic numbers them.
c10::intrusive_ptr<c10d::Backend> make_hccl_group(c10::intrusive_ptr<c10d::Backend> gloo, const std::string& name,
                                                  std::vector<int> members);

}  // namespace foothill
