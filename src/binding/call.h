#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "launch/launch.h"

namespace foothill {

// A launch that no program made, built up from the sizes of its arguments.
class Call {
 public:
  explicit Call(const std::string& name);

  // A result has no argument's name.
  Operand& add(const std::string& argument, bool written, std::string_view dtype,
               const std::vector<std::int64_t>& shape, std::int64_t bytes);
  void set(const std::string& argument, double value) { launch.attributes.push_back({position(argument), value}); }
  std::shared_ptr<const Op> op() const { return op_; }

  Launch launch;

 private:
  int position(const std::string& argument);

  std::shared_ptr<Op> op_;
};

}  // namespace foothill
