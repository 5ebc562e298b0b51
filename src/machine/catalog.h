#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "cost/families.h"
#include "launch/launch.h"

namespace foothill {

// The operators and call stacks that launches refer to. Entries never move or change.
class Catalog {
 public:
  Catalog() : frames_(1) {}

  // The operator of that name, made on first use.
  const Op& define(const std::string& name, std::string schema, std::vector<std::string> arguments) {
    const auto [known, fresh] = by_name_.try_emplace(name, ops_.size());
    if (fresh) {
      ops_.push_back({static_cast<std::uint32_t>(ops_.size()), name, std::move(schema), std::move(arguments)});
      families_.push_back(&family_of(ops_.back()));
    }
    return ops_[known->second];
  }

  Site add(Frame frame) {
    frames_.push_back(std::move(frame));
    return static_cast<Site>(frames_.size() - 1);
  }

  const Family& family(const Op& op) const { return *families_[op.id]; }
  const std::deque<Op>& ops() const { return ops_; }
  // By site; the first stands for kNoSite.
  const std::deque<Frame>& frames() const { return frames_; }

 private:
  std::deque<Op> ops_;
  std::vector<const Family*> families_;
  std::map<std::string, std::size_t> by_name_;
  std::deque<Frame> frames_;
};

}  // namespace foothill
