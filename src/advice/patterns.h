#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace foothill {

// Launches that one operator could replace: a chain, in which each reads the result of the last.
// Casts and copies along the way go with it. All operators are given as for listed().
struct Pattern {
  struct Step {
    std::string_view operators;
    bool optional = false;
  };

  std::string_view name;
  std::string_view fused;           // the operator that it is priced as
  std::string_view fused_backward;  // likewise
  std::vector<Step> chain;
  std::string_view between;  // may come anywhere along the chain
  std::string_view beside;   // may make the other input of its last step
};

// The first match wins.
std::span<const Pattern> patterns();

}  // namespace foothill
