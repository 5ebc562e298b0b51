#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "launch/footprint.h"

// A fault gives one address. What else the instruction reaches, and whether it writes, is in its AArch64 encoding.
namespace foothill::arm {

struct Registers {
  std::array<std::int64_t, 32> general{};    // x0 to x30, and sp
  std::span<const std::uint8_t> predicates;  // p0 to p15, with a bit for each byte of a vector; empty without SVE
  std::int64_t zeroed_bytes = 64;            // by `dc zva`
};

struct Reach {
  Footprint bytes;
  bool writes = false;
  // False for one of a sequence that a signal would break, such as an exclusive load and its store.
  bool runs_alone = true;
};

// One of the bytes is at `fault`. It never says too many: where it cannot tell, it gives that byte alone.
Reach reach_of(std::uint32_t instruction, const Registers& registers, Address fault);

}  // namespace foothill::arm
