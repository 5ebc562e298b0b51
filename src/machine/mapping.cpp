#include "machine/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <string>

namespace foothill {

std::int64_t page_bytes() {
  static const std::int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

Mapping::Mapping(std::int64_t bytes)
    : start_(
          address_of(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
      bytes_(bytes) {
  if (start_ == -1) {
    throw OutOfMemory("NPU out of memory: the chip has room, but this host refused to reserve " +
                      std::to_string(bytes) +
                      " bytes of address space for it (see ulimit -v and vm.overcommit_memory)");
  }
  // Large tensors then fault in 512 times more seldom, and scattered reads of them miss the TLB less.
  constexpr std::int64_t kSmallestHuge = 16 << 20;
  if (bytes >= kSmallestHuge) madvise(pointer_to(start_), bytes, MADV_HUGEPAGE);
}

Mapping::~Mapping() { munmap(pointer_to(start_), bytes_); }

void Mapping::discard(std::int64_t offset, std::int64_t bytes) const {
  const std::int64_t first = round_up(offset, page_bytes());
  const std::int64_t last = (offset + bytes) / page_bytes() * page_bytes();
  if (first < last) madvise(pointer_to(start_ + first), last - first, MADV_DONTNEED);
}

}  // namespace foothill
