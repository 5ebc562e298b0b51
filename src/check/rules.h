#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "launch/chip.h"
#include "launch/launch.h"

namespace foothill {

// What comes of doing what a rule is about.
enum class Effect : std::uint8_t {
  race,
  error,    // the results on the device are surely wrong
  warning,  // they may be
  // These are of portability: the real device does what a CPU does not.
  refused,     // it raises, and so do we
  changed,     // it gives something else without an error
  suspect,     // it does what was asked, which is seldom what was meant
  slow,        // it leaves the AI cores
  unverified,  // the vendor does not list it as supported
};

std::string_view name(Effect effect);

// A kind of finding. The rows of operators name those that a launch can meet; a finder notes any other by its id.
struct Rule {
  std::string_view id;
  Effect effect;
  std::string_view reason;  // empty where each finding has its own
  std::string_view remedy;  // empty where it is made from the program's source
  // Sees the launch before it runs, so without results. Null means always.
  bool (*holds)(const Launch&) = nullptr;
  Detour detour = Detour::none;
  std::string_view generations;  // all, unless it names some
  bool is_fatal = false;         // a refusal that foothill cannot compute either
};

std::span<const Rule> rules();

// The rule with this id. Throws std::invalid_argument if there is none.
const Rule& rule(std::string_view id);

bool holds_on(const Rule& rule, const Chip& chip);

// One of an operator's limits, to try on each of its launches.
struct Check {
  const Rule* rule;
  DTypes dtypes;

  bool fails(const Launch& launch) const;
};

std::vector<Check> checks_for(const OpRow& row, const Chip& chip);

}  // namespace foothill
