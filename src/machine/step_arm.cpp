// Arm has no trap flag for a program to set. So a copy of the instruction runs in its place, with a breakpoint after
// it.
#include "machine/step.h"

#ifdef __aarch64__

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <utility>

#include "machine/instruction_arm.h"

namespace foothill {
namespace {

constexpr std::uint32_t kBreakpoint = 0xD4200000;
constexpr std::size_t kSlots = 512;  // for as many threads at once

struct Slot {
  std::uint32_t instruction;
  std::uint32_t breakpoint;
};

std::array<std::atomic<bool>, kSlots> taken{};

thread_local Slot* own_slot = nullptr;
thread_local Address resume_at = 0;

// Null where the system allows no code to be written.
Slot* slots() {
  static void* const code =
      mmap(nullptr, kSlots * sizeof(Slot), PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return code == MAP_FAILED ? nullptr : static_cast<Slot*>(code);
}

Slot* take_slot(std::uint32_t instruction) {
  for (std::size_t index = 0; slots() != nullptr && index < kSlots; ++index) {
    if (taken[index].exchange(true)) continue;
    Slot* slot = slots() + index;
    if (slot->instruction != instruction) {
      *slot = {instruction, kBreakpoint};
      __builtin___clear_cache(reinterpret_cast<char*>(slot), reinterpret_cast<char*>(slot + 1));
    }
    return slot;
  }
  return nullptr;
}

arm::Registers registers_of(const mcontext_t& state) {
  arm::Registers registers;
  std::copy_n(state.regs, 31, registers.general.begin());
  registers.general[31] = static_cast<Address>(state.sp);
  std::uint64_t zeroing = 0;
  asm("mrs %0, dczid_el0" : "=r"(zeroing));
  registers.zeroed_bytes = 4 << (zeroing & 15);

  // The other registers follow as a list of records.
  _aarch64_ctx head{};
  for (const unsigned char* record = state.__reserved;; record += head.size) {
    std::memcpy(&head, record, sizeof(head));
    if (head.size == 0) return registers;
    if (head.magic != SVE_MAGIC) continue;
    sve_context sve{};
    std::memcpy(&sve, record, sizeof(sve));
    const unsigned quadwords = sve.vl / 16;
    if (head.size >= SVE_SIG_CONTEXT_SIZE(quadwords))
      registers.predicates = {record + SVE_SIG_PREGS_OFFSET(quadwords), SVE_SIG_PREGS_SIZE(quadwords)};
  }
}

}  // namespace

bool begin_step(const Gate& gate, Address fault, mcontext_t& state) {
  const auto at = static_cast<Address>(state.pc);
  const std::uint32_t instruction = *reinterpret_cast<const std::uint32_t*>(pointer_to(at));
  const arm::Reach reach = arm::reach_of(instruction, registers_of(state), fault);
  if (at == address_of(own_slot)) return gate.open_for_step(reach.bytes, reach.writes, fault);  // on a further page

  Slot* slot = reach.runs_alone && own_slot == nullptr ? take_slot(instruction) : nullptr;
  if (slot == nullptr) {
    gate.open_for_good(reach.bytes, reach.writes);
    return true;
  }
  own_slot = slot;
  resume_at = at + 4;
  state.pc = address_of(slot);
  return gate.open_for_step(reach.bytes, reach.writes, fault);
}

bool end_step(const Gate& gate, mcontext_t& state) {
  if (own_slot == nullptr || static_cast<Address>(state.pc) != address_of(&own_slot->breakpoint)) return false;
  taken[std::exchange(own_slot, nullptr) - slots()] = false;
  state.pc = resume_at;
  return gate.close_after_step();
}

}  // namespace foothill

#endif
