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

// Something that the device would reject. The text is "CODE FILE:LINE: message".
struct Mistake : std::runtime_error {
  using std::runtime_error::runtime_error;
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
  throw Mistake(text(code, ' ', place(program, line), ": ", message));
}

// Keeps one warning of a kind for each line. The kind is the message up to its first digit.
inline void add_warning(std::vector<Warning>& warnings, int line, const std::string& message) {
  const std::string kind = message.substr(0, message.find_first_of("0123456789"));
  for (const Warning& known : warnings) {
    if (known.line == line && known.message.starts_with(kind)) return;
  }
  warnings.push_back({line, message});
}

// A register, as its user knows it.
inline std::string title(const Register& value) {
  return value.name.empty() ? text("the ", value.shape, " tensor") : "`" + value.name + "`";
}

}  // namespace foothill::tile
