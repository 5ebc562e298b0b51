#include "machine/raw_access.h"

#include <sys/socket.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "machine/imports.h"
#include "machine/instruction.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace foothill {
namespace {

SharedMachine* watched = nullptr;
Site (*current_site)() = nullptr;

// Checks the access, and holds its pages open. False if it is not to pinned memory.
bool enter(const Footprint& bytes, bool writes) {
  SharedMachine& machine = *watched;
  if (bytes.empty() || !machine->pinned.find(bytes.start())) return false;
  if (machine->pinned.is_busy(bytes, writes)) {
    const Site site = current_site();
    machine->pinned.touch(bytes, writes, site);
  }
  machine->pinned.hold(bytes);
  return true;
}

void leave(const Footprint& bytes) { (*watched)->pinned.unhold(bytes); }

// While one lives, the buffers that were added to it are open.
class Visit {
 public:
  Visit() = default;
  ~Visit() {
    const int saved_errno = errno;
    for (const Footprint& bytes : entered_) leave(bytes);
    errno = saved_errno;
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  void add(const void* buffer, std::size_t size, bool writes) {
    const Footprint bytes(address_of(buffer), static_cast<std::int64_t>(size));
    if (watched->has_copies_in_flight() && !in_critical_section() && enter(bytes, writes)) entered_.push_back(bytes);
  }
  void add(const iovec* buffers, std::size_t count, bool writes) {
    for (const iovec& each : std::span(buffers, count)) add(each.iov_base, each.iov_len, writes);
  }

 private:
  std::vector<Footprint> entered_;
};

template <auto kCall, bool kWrites, typename Buffer, typename Size, typename... Rest>
ssize_t on_buffers(int descriptor, Buffer buffer, Size size, Rest... rest) {
  Visit visit;
  if (size > 0) visit.add(buffer, size, kWrites);
  return kCall(descriptor, buffer, size, rest...);
}

template <auto kCall, bool kWrites, typename Message>
ssize_t on_message(int descriptor, Message message, int flags) {
  Visit visit;
  visit.add(message->msg_iov, message->msg_iovlen, kWrites);
  return kCall(descriptor, message, flags);
}

template <auto kCall, bool kWrites, typename Buffer>
std::size_t on_items(Buffer buffer, std::size_t size, std::size_t count, FILE* file) {
  Visit visit;
  visit.add(buffer, size * count, kWrites);
  return kCall(buffer, size, count, file);
}

// Another handler of faults would take a harmless touch of a protected page for a crash.
template <auto kCall, typename Result, typename... Rest>
Result on_new_handler(int number, Rest... rest) {
  const Result result = kCall(number, rest...);
  if (number == SIGSEGV || number == SIGTRAP) claim_faults();
  return result;
}

template <typename Function>
void* erased(Function* function) {
  return reinterpret_cast<void*>(function);
}

std::map<std::string, void*, std::less<>> system_calls() {
  using Size = std::size_t;
  std::map<std::string, void*, std::less<>> calls{
      {"read", erased(on_buffers<read, true, void*, Size>)},
      {"write", erased(on_buffers<::write, false, const void*, Size>)},
      {"readv", erased(on_buffers<readv, true, const iovec*, int>)},
      {"writev", erased(on_buffers<writev, false, const iovec*, int>)},
      {"pread", erased(on_buffers<pread, true, void*, Size, off_t>)},
      {"pwrite", erased(on_buffers<pwrite, false, const void*, Size, off_t>)},
      {"preadv", erased(on_buffers<preadv, true, const iovec*, int, off_t>)},
      {"pwritev", erased(on_buffers<pwritev, false, const iovec*, int, off_t>)},
      {"preadv2", erased(on_buffers<preadv2, true, const iovec*, int, off_t, int>)},
      {"pwritev2", erased(on_buffers<pwritev2, false, const iovec*, int, off_t, int>)},
      {"recv", erased(on_buffers<recv, true, void*, Size, int>)},
      {"send", erased(on_buffers<send, false, const void*, Size, int>)},
      {"recvfrom", erased(on_buffers<recvfrom, true, void*, Size, int, sockaddr*, socklen_t*>)},
      {"sendto", erased(on_buffers<sendto, false, const void*, Size, int, const sockaddr*, socklen_t>)},
      {"recvmsg", erased(on_message<recvmsg, true, msghdr*>)},
      {"sendmsg", erased(on_message<sendmsg, false, const msghdr*>)},
      {"fread", erased(on_items<fread, true, void*>)},
      {"fwrite", erased(on_items<fwrite, false, const void*>)},
      {"sigaction", erased(on_new_handler<sigaction, int, const struct sigaction*, struct sigaction*>)},
      {"signal", erased(on_new_handler<signal, sighandler_t, sighandler_t>)},
  };
  for (const std::string name : {"pread", "pwrite", "preadv", "pwritev"}) calls[name + "64"] = calls[name];
  for (const std::string name : {"preadv", "pwritev"}) calls[name + "64v2"] = calls[name + "2"];
  return calls;
}

#ifdef __x86_64__

constexpr greg_t kTrapFlag = 0x100;

// What the instruction that this thread is running alone has entered. A gather has up to 16 operands.
thread_local std::array<Footprint, 32> stepping;
thread_local std::size_t stepping_count = 0;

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
bool run_string_instruction(const std::uint8_t* code, greg_t* registers) {
  if (code[0] != 0xF3 || (code[1] != 0xA4 && code[1] != 0xAA)) return false;
  const greg_t size = registers[REG_RCX];
  const Footprint to(registers[REG_RDI], size);
  const Footprint from(registers[REG_RSI], code[1] == 0xA4 ? size : 0);
  constexpr greg_t kBackwards = 0x400;
  if ((registers[REG_EFL] & kBackwards) != 0 || overlap(to, from)) return false;
  const bool source = enter(from, false);
  const bool target = enter(to, true);
  if (from.empty()) {
    std::memset(pointer_to(to.start()), static_cast<int>(registers[REG_RAX]), size);
  } else {
    std::memcpy(pointer_to(to.start()), pointer_to(from.start()), size);
  }
  if (source) leave(from);
  if (target) leave(to);
  registers[REG_RSI] = from.end();
  registers[REG_RDI] = to.end();
  registers[REG_RCX] = 0;
  registers[REG_RIP] += 2;
  return true;
}

bool on_signal(int number, Address address, void* context) {
  mcontext_t& state = static_cast<ucontext_t*>(context)->uc_mcontext;
  if (number == SIGTRAP) {
    if (stepping_count == 0) return false;
    while (stepping_count > 0) leave(stepping[--stepping_count]);
    state.gregs[REG_EFL] &= ~kTrapFlag;
    return true;
  }
  if (stepping_count == stepping.size() || !(*watched)->pinned.find(address)) return false;
  const auto* code = reinterpret_cast<const std::uint8_t*>(pointer_to(state.gregs[REG_RIP]));
  if (run_string_instruction(code, state.gregs)) return true;
  const bool writes = (state.gregs[REG_ERR] & 2) != 0;
  Footprint bytes = reach_of(code, registers_of(state), address);
  if (enter(bytes, writes)) stepping[stepping_count++] = bytes;
  // A masked instruction may fault on a page of which it touches nothing.
  bytes = {address, 1};
  if (stepping_count < stepping.size()) (*watched)->pinned.hold(stepping[stepping_count++] = bytes);
  state.gregs[REG_EFL] |= kTrapFlag;
  return true;
}

#else

// Here a program cannot run one instruction alone. Once a page is open, what else is on it goes unwatched.
bool on_signal(int number, Address address, void* /*context*/) {
  const Footprint byte(address, 1);
  if (number != SIGSEGV || !(*watched)->pinned.find(address)) return false;
  const bool is_download = (*watched)->pinned.is_busy(byte, false);
  const bool is_upload = !is_download && (*watched)->pinned.is_busy(byte, true);
  enter(byte, is_upload && !(*watched)->pinned.is_busy(Pages::round_out(byte), false));
  (*watched)->pinned.unwatch(byte);
  leave(byte);
  return true;
}

#endif

}  // namespace

void watch_raw_accesses(SharedMachine& machine, Site (*here)()) {
  watched = &machine;
  current_site = here;
  on_fault(on_signal);
}

void watch_system_calls() {
  static auto* redirection = new Redirection(system_calls());  // other threads may outlive static destructors
  redirection->apply();
}

}  // namespace foothill
