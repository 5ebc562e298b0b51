#pragma once

#include <memory>
#include <vector>

#include "backend/aten.h"
#include "launch/launch.h"

namespace foothill {

namespace tile {
class Kernel;
}

// A compiled tile kernel, as an operator of the device.
class TileOperator {
 public:
  explicit TileOperator(std::shared_ptr<tile::Kernel> kernel);

  // One launch on the current stream, or with CPU tensors a plain run. Returns whether the kernel has news.
  bool launch(const std::vector<at::Tensor>& tensors) const;

 private:
  std::shared_ptr<tile::Kernel> kernel_;
  const Op* op_ = nullptr;
};

}  // namespace foothill
