#include "machine/raw_access.h"

#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "machine/imports.h"
#include "machine/step.h"

namespace foothill {
namespace {

std::optional<Gate> gate;

// While one lives, the buffers that were added to it are open.
class Visit {
 public:
  Visit() = default;
  ~Visit() {
    const int saved_errno = errno;
    for (const Footprint& bytes : entered_) gate->leave(bytes);
    errno = saved_errno;
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  void add(const void* buffer, std::size_t size, bool writes) {
    const Footprint bytes(address_of(buffer), static_cast<std::int64_t>(size));
    if (gate->is_needed() && gate->enter(bytes, writes)) entered_.push_back(bytes);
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

}  // namespace

void watch_raw_accesses(SharedMachine& machine, Site (*here)()) {
  gate.emplace(machine, here);
  on_fault([](int number, Address address, void* context) {
    mcontext_t& state = static_cast<ucontext_t*>(context)->uc_mcontext;
    return number == SIGTRAP ? end_step(*gate, state) : gate->guards(address) && begin_step(*gate, address, state);
  });
}

void watch_system_calls() {
  static auto* redirection = new Redirection(system_calls());  // other threads may outlive static destructors
  redirection->apply();
}

}  // namespace foothill
