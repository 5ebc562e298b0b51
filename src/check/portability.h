#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "launch/chip.h"
#include "launch/launch.h"

namespace foothill {

// What the real device does that a CPU does not.
enum class Effect : std::uint8_t {
  refused,     // it raises, and so do we
  changed,     // it gives something else without an error
  suspect,     // it does what was asked, which is seldom what was meant
  slow,        // it leaves the AI cores
  unverified,  // the vendor does not list it as supported
};

std::string_view name(Effect effect);

struct Rule {
  std::string_view id;
  Effect effect;
  std::string_view series;  // of the chips that it holds for, as for listed()
  // The operators that it is tried on, as for listed(). Empty where it concerns something other
  // than a launch, and its finder reports it by id.
  std::string_view operators;
  // Sees the launch before it runs, so without results. Null means always.
  bool (*holds)(const Launch&);
  std::string_view reason;
  std::string_view remedy;
};

std::span<const Rule> rules();

// The rule with this id. Throws std::invalid_argument if there is none.
const Rule& rule(std::string_view id);

// The rules to try on each launch of an operator.
std::vector<const Rule*> rules_for(const Op& op, const Chip& chip);

}  // namespace foothill
