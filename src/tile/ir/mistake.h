#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tile/ir/program.h"

namespace foothill::tile {

// The language's error codes.
inline constexpr std::string_view kBadValue = "F00002";
inline constexpr std::string_view kBadProgram = "F00003";
inline constexpr std::string_view kBadIndex = "F00008";
inline constexpr std::string_view kBadItem = "FC0001";
inline constexpr std::string_view kBadTile = "FC1000";
inline constexpr std::string_view kBadAlignment = "FC1001";
inline constexpr std::string_view kBadMatmul = "FC3000";
inline constexpr std::string_view kBadCubeTile = "FC4000";

// The kinds of finding that kernels have, as check/rules.cpp has them.
inline constexpr std::string_view kRefused = "tile-refused";
inline constexpr std::string_view kStoreOutOfBounds = "tile-store-out-of-bounds";
inline constexpr std::string_view kLoadOutOfBounds = "tile-load-out-of-bounds";
inline constexpr std::string_view kUndefined = "tile-undefined-data";
inline constexpr std::string_view kLostValue = "tile-lost-value";
inline constexpr std::string_view kShape = "tile-shape";
inline constexpr std::string_view kUnverified = "tile-unverified";
inline constexpr std::string_view kSurprise = "tile-surprise";

// Something that the device would reject.
struct Mistake : std::runtime_error {
  Mistake(std::string_view code, Line line, const std::string& message)
      : std::runtime_error(message), code(code), line(std::move(line)) {}

  std::string_view code;
  Line line;
};

template <typename... Parts>
[[gnu::cold]] std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

// "kernel.py:12"
inline std::string place(const Program& program, int line) {
  return program.lines[line].file + ":" + std::to_string(program.lines[line].number);
}

[[noreturn]] inline void reject(const Program& program, int line, std::string_view code, const std::string& message) {
  throw Mistake(code, program.lines[line], message);
}

// Of those on one line that differ only from their first digit on, it keeps one.
inline void add_warning(std::vector<Warning>& warnings, std::string_view kind, int line, const std::string& message) {
  const std::string start = message.substr(0, message.find_first_of("0123456789"));
  for (const Warning& known : warnings) {
    if (known.line == line && known.message.starts_with(start)) return;
  }
  warnings.push_back({kind, line, message});
}

// A register, as its user knows it.
inline std::string title(const Register& value) {
  return value.name.empty() ? text("the ", value.shape, " tensor") : "`" + value.name + "`";
}

}  // namespace foothill::tile
