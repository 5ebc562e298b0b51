#include "machine/instruction_x86.h"

#include <bit>
#include <initializer_list>
#include <utility>

namespace foothill::x86 {
namespace {

// The prefix that is part of a vector instruction's name. For floats it means ps, pd, ss and sd.
enum Prefix : std::uint8_t { kPlain, k66, kF3, kF2 };

struct Instruction {
  int map = 0;  // of opcodes: 1 after 0F, 2 after 0F 38, 3 after 0F 3A
  int opcode = 0;
  int prefix = kPlain;
  int extensions = 0;  // the bits W, R, X and B
  int vector_bytes = 16;
  int second_source = 0;
  int mask = 0;
  bool is_evex = false;
  bool broadcasts = false;
  const std::uint8_t* operand = nullptr;  // the ModRM byte

  int word_bytes() const { return (extensions & 8) != 0 ? 8 : 4; }
  bool is(std::initializer_list<int> opcodes) const {
    return std::find(opcodes.begin(), opcodes.end(), opcode) != opcodes.end();
  }
  bool in(std::initializer_list<std::pair<int, int>> ranges) const {
    return std::any_of(ranges.begin(), ranges.end(), [&](auto r) { return r.first <= opcode && opcode <= r.second; });
  }
};

Instruction decode(const std::uint8_t* code) {
  Instruction found;
  for (; *code == 0x66 || *code == 0xF2 || *code == 0xF3 || *code == 0xF0; ++code) {
    if (*code != 0xF0) found.prefix = *code == 0x66 ? k66 : *code == 0xF3 ? kF3 : kF2;
  }
  if (*code == 0xC5) {
    found = {1, code[2], code[1] & 3, 0, 16 << (code[1] >> 2 & 1), ~code[1] >> 3 & 15};
    found.operand = code + 3;
  } else if (*code == 0xC4 || *code == 0x62) {
    const bool evex = *code == 0x62;
    const int extensions = (code[2] >> 4 & 8) | (~code[1] >> 5 & 7);
    const int length = evex ? code[3] >> 5 & 3 : code[2] >> 2 & 1;
    found = {code[1] & 7, code[evex ? 4 : 3], code[2] & 3, extensions, 16 << length, ~code[2] >> 3 & 15};
    found.is_evex = evex;
    found.mask = evex ? code[3] & 7 : 0;
    found.broadcasts = evex && (code[3] & 16) != 0;
    found.operand = code + (evex ? 5 : 4);
  } else {
    if (*code >> 4 == 4) found.extensions = *code++ & 15;
    if (*code == 0x0F) {
      found.map = code[1] == 0x38 ? 2 : code[1] == 0x3A ? 3 : 1;
      code += found.map == 1 ? 1 : 2;
    }
    found.opcode = *code;
    found.operand = code + 1;
  }
  return found;
}

int float_bytes(const Instruction& op) { return op.prefix == kF3 ? 4 : op.prefix == kF2 ? 8 : op.vector_bytes; }

// 0 where it is not known.
int operand_bytes(const Instruction& op) {
  const int whole = op.vector_bytes;
  if (op.broadcasts) return 0;
  if (op.map == 0) {
    const bool is_arithmetic = op.opcode < 0x40 && (op.opcode & 5) == 1;
    if (!is_arithmetic && !op.is({0x85, 0x89, 0x8B, 0xC7})) return 0;
    return op.prefix == k66 ? 2 : op.word_bytes();
  }
  if (op.map == 1) {
    if (op.is({0x10, 0x11, 0x28, 0x29, 0x2B, 0x51, 0xC2, 0xC6}) || op.in({{0x54, 0x59}, {0x5C, 0x5F}}))
      return float_bytes(op);
    if (op.is({0x12, 0x13, 0x16, 0x17})) return op.prefix <= k66 ? 8 : 0;
    if (op.opcode == 0x5A) return op.prefix == kPlain ? whole / 2 : float_bytes(op);
    if (op.is({0x14, 0x15, 0x5B})) return whole;
    if (op.prefix == kPlain) return 0;
    if (op.is({0x6E, 0x7E})) return op.prefix == kF3 ? 8 : op.word_bytes();
    if (op.opcode == 0xD6) return op.prefix == k66 ? 8 : 0;
    if (op.opcode == 0xE6) return op.prefix == kF3 && !(op.is_evex && op.word_bytes() == 8) ? whole / 2 : whole;
    const bool takes_integers =
        op.is({0x6F, 0x70, 0x7F, 0xD4, 0xD5}) ||
        op.in({{0x60, 0x6D}, {0x74, 0x76}, {0xD8, 0xE0}, {0xE3, 0xE5}, {0xE7, 0xF0}, {0xF4, 0xF6}, {0xF8, 0xFE}});
    return takes_integers ? whole : 0;
  }
  if (op.prefix != k66) return 0;
  if (op.map == 2) {
    if (op.is({0x13, 0x20, 0x23, 0x25, 0x30, 0x33, 0x35})) return whole / 2;  // these widen what they load
    if (op.is({0x21, 0x24, 0x31, 0x34})) return whole / 4;
    if (op.is({0x22, 0x32})) return whole / 8;
    if (op.in({{0x96, 0x9F}, {0xA6, 0xAF}, {0xB6, 0xBF}}))  // fused multiply-add
      return (op.opcode & 9) == 9 ? op.word_bytes() : whole;
    if (!op.is_evex && op.is({0x2C, 0x2D, 0x2E, 0x2F, 0x8C, 0x8E})) return whole;
    return op.opcode == 0x17 || op.in({{0x00, 0x0B}, {0x1C, 0x1F}, {0x28, 0x2B}, {0x36, 0x40}}) ? whole : 0;
  }
  if (op.is({0x18, 0x19, 0x38, 0x39})) return 16;
  return op.map == 3 && (op.is({0x1E, 0x1F, 0x25, 0x3E, 0x3F}) || op.in({{0x00, 0x09}, {0x0C, 0x0F}})) ? whole : 0;
}

// 0 for one that is relative to the instruction, which no pinned buffer is.
Address address_of_operand(const Instruction& op, const Registers& registers, int bytes) {
  const std::uint8_t* code = op.operand;
  const int mode = *code >> 6;
  int base = *code++ & 7;
  Address address = 0;
  if (mode == 3 || (mode == 0 && base == 5)) return 0;
  if (base == 4) {
    const int index = (*code >> 3 & 7) | (op.extensions & 2) << 2;
    if (index != 4) address = registers.general[index] << (*code >> 6);
    base = *code++ & 7;
  }
  const bool has_base = mode != 0 || base != 5;
  if (has_base) address += registers.general[base | (op.extensions & 1) << 3];
  if (mode == 1) return address + static_cast<std::int8_t>(*code) * (op.is_evex ? bytes : 1);
  if (mode == 0 && has_base) return address;
  return address + std::bit_cast<std::int32_t>(std::array{code[0], code[1], code[2], code[3]});
}

// Of the whole operand, from the first lane that a mask lets through to the last. Empty where that is not known.
Footprint unmasked(const Instruction& op, const Registers& registers, const Footprint& whole) {
  std::uint64_t lanes = 0;
  int lane_bytes = op.word_bytes();
  if (op.mask != 0) {
    if (op.map != 1 || !op.is({0x10, 0x11, 0x28, 0x29, 0x6F, 0x7F})) return {};
    if (op.prefix == kF2 && op.is({0x6F, 0x7F})) lane_bytes /= 4;
    lanes = registers.masks[op.mask] & ~std::uint64_t{0} >> (64 - whole.extent() / lane_bytes);
  } else if (!op.is_evex && op.map == 2 && op.is({0x2C, 0x2D, 0x2E, 0x2F, 0x8C, 0x8E})) {
    const bool is_wide = op.is({0x2D, 0x2F}) || lane_bytes == 8;
    lane_bytes = 4;
    lanes = registers.signs[op.second_source] & ((1U << whole.extent() / lane_bytes) - 1);
    if (is_wide) lanes = (lanes & 0xAA) | (lanes & 0xAA) >> 1;
  } else {
    return whole;
  }
  if (lanes == 0) return {};
  const int first = std::countr_zero(lanes);
  return {whole.start() + first * lane_bytes, (static_cast<int>(std::bit_width(lanes)) - first) * lane_bytes};
}

}  // namespace

Footprint reach_of(const std::uint8_t* code, const Registers& registers, Address fault) {
  const Instruction op = decode(code);
  const int bytes = operand_bytes(op);
  if (bytes == 0) return {fault, 1};
  const Footprint whole(address_of_operand(op, registers, bytes), bytes);
  if (fault < whole.start() || fault >= whole.end()) return {fault, 1};
  const Footprint reach = unmasked(op, registers, whole);
  return reach.empty() ? Footprint(fault, 1) : reach;
}

}  // namespace foothill::x86
