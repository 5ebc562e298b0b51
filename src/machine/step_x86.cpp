// Here the trap flag ends a step.
#include "machine/step.h"

#ifdef __x86_64__

#include <cpuid.h>

#include <cstring>

#include "machine/instruction_x86.h"

namespace foothill {
namespace {

using x86::Registers;

constexpr greg_t kTrapFlag = 0x100;

Registers registers_of(const mcontext_t& context) {
  Registers registers;
  constexpr std::array kOrder{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                              REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  for (std::size_t index = 0; index < kOrder.size(); ++index) registers.general[index] = context.gregs[kOrder[index]];

  // The vector registers are in an XSAVE area. It lists the parts that it has, and the others are zeros.
  constexpr int kXmm = 160, kMagic = 464, kParts = 512, kYmmHigh = 576;
  const auto* saved = reinterpret_cast<const std::uint8_t*>(context.fpregs);
  if (saved == nullptr || std::memcmp(saved + kMagic, "SXPF", 4) != 0) return registers;
  const auto has = [&](int part) { return (saved[kParts] >> part & 1) != 0; };
  for (int index = 0; index < 16; ++index) {
    for (int lane = 0; lane < 8; ++lane) {
      const int last_byte = (lane < 4 ? kXmm : kYmmHigh) + 16 * index + 4 * (lane % 4) + 3;
      if (has(lane < 4 ? 1 : 2)) registers.signs[index] |= (saved[last_byte] >> 7) << lane;
    }
  }
  if (has(5)) {
    static const unsigned offset = [] {
      std::array<unsigned, 4> answer{};
      __get_cpuid_count(0xD, 5, answer.data(), &answer[1], &answer[2], &answer[3]);
      return answer[1];
    }();
    std::memcpy(registers.masks.data(), saved + offset, sizeof(registers.masks));
  }
  return registers;
}

// memcpy and memset use `rep movsb` and `rep stosb`, which would take a step for each byte.
bool run_string_instruction(const Gate& gate, const std::uint8_t* code, greg_t* registers) {
  if (code[0] != 0xF3 || (code[1] != 0xA4 && code[1] != 0xAA)) return false;
  const greg_t size = registers[REG_RCX];
  const Footprint to(registers[REG_RDI], size);
  const Footprint from(registers[REG_RSI], code[1] == 0xA4 ? size : 0);
  constexpr greg_t kBackwards = 0x400;
  if ((registers[REG_EFL] & kBackwards) != 0 || overlap(to, from)) return false;
  const bool source = gate.enter(from, false);
  const bool target = gate.enter(to, true);
  if (from.empty()) {
    std::memset(pointer_to(to.start()), static_cast<int>(registers[REG_RAX]), size);
  } else {
    std::memcpy(pointer_to(to.start()), pointer_to(from.start()), size);
  }
  if (source) gate.leave(from);
  if (target) gate.leave(to);
  registers[REG_RSI] = from.end();
  registers[REG_RDI] = to.end();
  registers[REG_RCX] = 0;
  registers[REG_RIP] += 2;
  return true;
}

}  // namespace

bool begin_step(const Gate& gate, Address fault, mcontext_t& state) {
  const auto* code = reinterpret_cast<const std::uint8_t*>(pointer_to(state.gregs[REG_RIP]));
  if (run_string_instruction(gate, code, state.gregs)) return true;
  const bool writes = (state.gregs[REG_ERR] & 2) != 0;
  if (!gate.open_for_step(x86::reach_of(code, registers_of(state), fault), writes, fault)) return false;
  state.gregs[REG_EFL] |= kTrapFlag;
  return true;
}

bool end_step(const Gate& gate, mcontext_t& state) {
  if (!gate.close_after_step()) return false;
  state.gregs[REG_EFL] &= ~kTrapFlag;
  return true;
}

}  // namespace foothill

#endif
