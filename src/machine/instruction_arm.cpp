#include "machine/instruction_arm.h"

namespace foothill::arm {
namespace {

struct Instruction {
  std::uint32_t code;
  const Registers& registers;

  bool is(std::uint32_t mask, std::uint32_t value) const { return (code & mask) == value; }
  int bits(int high, int low) const { return static_cast<int>(code << (31 - high) >> (31 - high + low)); }
  bool bit(int at) const { return bits(at, at) != 0; }
  std::int64_t signed_bits(int high, int low) const {
    return static_cast<std::int32_t>(code << (31 - high)) >> (31 - high + low);
  }
  Address base() const { return registers.general[bits(9, 5)]; }
  // As a value, register 31 is zero.
  std::int64_t value(int number) const { return number == 31 ? 0 : registers.general[number]; }
};

// ldr, str and their kin, and the atomic operations.
Reach one_register(const Instruction& op) {
  const bool is_vector = op.bit(26);
  const int scale = is_vector && op.bit(23) ? 4 : op.bits(31, 30);
  bool writes = is_vector ? !op.bit(22) : op.bits(23, 22) == 0;
  std::int64_t offset = 0;
  if (op.bit(24)) {
    offset = op.bits(21, 10) << scale;
  } else if (!op.bit(21)) {
    offset = op.bits(11, 10) == 1 ? 0 : op.signed_bits(20, 12);  // 1 adds it afterwards
  } else if (op.bits(11, 10) == 2) {
    offset = op.value(op.bits(20, 16));
    if (!op.bit(13)) offset = op.bit(15) ? std::int64_t{static_cast<std::int32_t>(offset)} : offset & 0xFFFFFFFF;
    if (op.bit(12)) offset <<= scale;
  } else if (op.bits(11, 10) == 0) {
    writes = op.bits(15, 12) != 12;  // all but ldapr
  } else {
    return {};  // a load through a signed pointer
  }
  return {{op.base() + offset, 1 << scale}, writes};
}

// ldp and stp.
Reach two_registers(const Instruction& op) {
  const int scale = 2 + (op.bit(26) ? op.bits(31, 30) : op.bits(31, 31));
  const std::int64_t offset = op.bits(24, 23) == 1 ? 0 : op.signed_bits(21, 15) << scale;
  return {{op.base() + offset, 2 << scale}, !op.bit(22)};
}

// ld1 to ld4, and st1 to st4.
Reach structures(const Instruction& op) {
  if (!op.bit(24)) {
    constexpr std::array kVectors{4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2, 0, 0, 0, 0, 0};  // by opcode
    return {{op.base(), kVectors[op.bits(15, 12)] * (op.bit(30) ? 16 : 8)}, !op.bit(22)};
  }
  const int elements = 2 * op.bits(13, 13) + op.bits(21, 21) + 1;
  const int kind = op.bits(15, 14);
  const int scale = kind == 3 ? op.bits(11, 10) : kind == 2 ? 2 + op.bits(10, 10) : kind;
  return {{op.base(), elements << scale}, !op.bit(22)};
}

// ldar and stlr, cas and casp, and the exclusive loads and stores.
Reach ordered(const Instruction& op) {
  const bool is_pair = !op.bit(23) && op.bit(21);
  const bool swaps = op.bit(21) && (op.bit(23) || !op.bit(31));
  const int bytes = is_pair ? 8 << op.bits(30, 30) : 1 << op.bits(31, 30);
  return {{op.base(), bytes}, swaps || !op.bit(22), swaps || op.bit(23)};
}

// SVE's. Of a contiguous load or store, from the first element that its predicate lets through to the last.
Reach scalable(const Instruction& op) {
  const bool writes = op.bits(31, 29) == 7;
  const bool by_register = op.is(0xBE00E000, 0xA4004000);
  const bool by_vectors = op.is(0xFE10E000, 0xA400A000) || op.is(0xFE10E000, 0xE400E000);
  int stored = op.bits(24, 23);  // the logarithms of an element's bytes in memory and in the vector
  int held = op.bits(22, 21);
  if (stored > held && !writes) {  // it extends the sign
    stored = 3 - stored;
    held = 3 - held;
  }
  if (!(by_register || by_vectors) || stored > held) return {{}, writes};

  const std::size_t size = op.registers.predicates.size() / 16;
  const auto predicate = op.registers.predicates.subspan(op.bits(12, 10) * size, size);
  const auto lanes = static_cast<std::int64_t>(8 * size >> held);
  const auto is_on = [&](std::int64_t lane) { return (predicate[(lane << held) / 8] >> (lane << held) % 8 & 1) != 0; };
  std::int64_t first = 0;
  std::int64_t end = lanes;
  while (first < end && !is_on(first)) ++first;
  while (first < end && !is_on(end - 1)) --end;
  const std::int64_t index = by_register ? op.value(op.bits(20, 16)) : op.signed_bits(19, 16) * lanes;
  return {{op.base() + ((index + first) << stored), (end - first) << stored}, writes};
}

Reach decode(const Instruction& op) {
  if (op.is(0x3A000000, 0x38000000)) return one_register(op);
  if (op.is(0x3A000000, 0x28000000)) return two_registers(op);
  if (op.is(0xBE000000, 0x0C000000)) return structures(op);
  if (op.is(0x3F000000, 0x08000000)) return ordered(op);
  if (op.is(0x9E000000, 0x84000000)) return scalable(op);
  if (op.is(0x3F200C00, 0x19000000))  // ldapur and stlur
    return {{op.base() + op.signed_bits(20, 12), 1 << op.bits(31, 30)}, op.bits(23, 22) == 0};
  if (op.is(0xFFFFFFE0, 0xD50B7420))  // dc zva
    return {{op.value(op.bits(4, 0)) & -op.registers.zeroed_bytes, op.registers.zeroed_bytes}, true};
  return {.runs_alone = false};
}

}  // namespace

Reach reach_of(std::uint32_t instruction, const Registers& registers, Address fault) {
  Reach reach = decode({instruction, registers});
  if (fault < reach.bytes.start() || fault >= reach.bytes.end()) reach.bytes = {fault, 1};
  return reach;
}

}  // namespace foothill::arm
