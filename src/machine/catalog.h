#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "ops/row.h"

namespace foothill {

// The operators and call stacks that launches refer to. Entries never move or change.
class Catalog {
 public:
  Catalog();

  // Made on first use. One that is defined anew under the same name is another operator.
  const Op& define(const std::string& name, const std::string& schema, const std::vector<std::string>& arguments,
                   const OpRow* row = nullptr);
  const OpRow& row_for(std::string_view op) const;

  // Its operators are the device's, where others fall back to the CPU.
  void declare_namespace(std::string space) { spaces_.insert(std::move(space)); }
  // Gives an operator a row like another's, in place of any that it has. It holds for operators defined from now on.
  void declare(const std::string& op, const OpRow& like, std::string hidden_writes);

  Site add(Frame frame) {
    frames_.push_back(std::move(frame));
    return static_cast<Site>(frames_.size() - 1);
  }

  const std::deque<Op>& ops() const { return ops_; }
  // By site; the first stands for kNoSite.
  const std::deque<Frame>& frames() const { return frames_; }

 private:
  struct Declared {
    std::string name;
    std::string hidden_writes;
    OpRow row;  // which points into those
  };

  std::deque<Op> ops_;
  std::map<std::tuple<std::string, std::string, std::vector<std::string>, const OpRow*>, const Op*, std::less<>>
      defined_;
  std::set<std::string, std::less<>> spaces_;
  std::deque<Declared> declared_;
  std::deque<Frame> frames_;
};

}  // namespace foothill
