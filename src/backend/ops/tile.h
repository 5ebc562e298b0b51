#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "backend/aten.h"
#include "launch/launch.h"

namespace foothill {

namespace tile {
class Kernel;
struct Argument;
}  // namespace tile

// A compiled tile kernel, as an operator of the device.
class TileOperator : public std::enable_shared_from_this<TileOperator> {
 public:
  // Is called when a launch that was captured or held has left news; or with the code, file, line and message of its
  // mistake, to throw.
  using Tell = std::function<void(std::optional<std::tuple<std::string_view, std::string, int, std::string>>)>;

  TileOperator(std::shared_ptr<tile::Kernel> kernel, Tell tell);

  // One launch on the current stream, or with CPU tensors a plain run. Returns whether the kernel has news.
  bool launch(const std::vector<at::Tensor>& tensors);

 private:
  void run(Launch& launch, const std::vector<tile::Argument>& arguments, const std::map<int, at::Tensor>& steering,
           bool in_graph);
  // Of a line of the kernel. It takes the machine's lock.
  Site site_of(int line);

  std::shared_ptr<tile::Kernel> kernel_;
  Tell tell_;
  const Op* op_ = nullptr;
  std::map<int, int> steering_lines_;
  bool has_scratch_ = false;
  std::map<int, Site> sites_;
};

}  // namespace foothill
