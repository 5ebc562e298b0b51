#pragma once

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "backend/aten.h"
#include "check/contents.h"
#include "launch/launch.h"

namespace foothill {

namespace triton {
class Kernel;
struct Argument;
struct Outcome;
struct Request;
}  // namespace triton

// A compiled Triton kernel, as an operator of the device.
class TritonOperator : public std::enable_shared_from_this<TritonOperator> {
 public:
  using Grid = std::array<std::int64_t, 3>;
  using Given = std::variant<at::Tensor, std::int64_t, double>;
  // Is called with the rule, the line and the detail of each new finding; or with no rule where the kernel cannot go
  // on, to throw.
  using Tell = std::function<void(std::string_view, int, std::string)>;

  TritonOperator(std::shared_ptr<triton::Kernel> kernel, Tell tell);

  // One launch on the current stream.
  void launch(const Grid& grid, const std::vector<Given>& given);

  // Launches nothing and changes nothing. Gives the predicted seconds, and the parameters that a launch would update
  // from their old values.
  std::pair<double, std::vector<int>> rehearse(const Grid& grid, const std::vector<Given>& given) const;

 private:
  std::vector<triton::Argument> arguments_of(const std::vector<Given>& given) const;
  triton::Outcome attempt(const triton::Request& request) const;
  void run(Launch& launch, const Grid& grid, std::vector<triton::Argument> arguments);
  // Where values are skipped: what its results will be, if it can compute them.
  std::optional<Content> assume(const Launch& launch, std::vector<triton::Argument>& arguments) const;
  void note(const triton::Outcome& outcome);

  std::shared_ptr<triton::Kernel> kernel_;
  Tell tell_;
  const Op* op_ = nullptr;
};

}  // namespace foothill
