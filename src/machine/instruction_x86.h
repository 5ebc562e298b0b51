#pragma once

#include <array>
#include <cstdint>

#include "launch/footprint.h"

// A fault gives one address. What else the instruction reaches can only be read from its x86-64 encoding.
namespace foothill::x86 {

struct Registers {
  std::array<std::int64_t, 16> general{};  // as instructions number them: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8...
  std::array<std::uint64_t, 8> masks{};    // k0 to k7
  std::array<std::uint8_t, 16> signs{};    // of the eight 32-bit lanes of each ymm register
};

// The bytes that the instruction at `code` touches, one of which is at `fault`. It never says too many:
// for an instruction that it does not know, it gives that byte alone.
Footprint reach_of(const std::uint8_t* code, const Registers& registers, Address fault);

}  // namespace foothill::x86
