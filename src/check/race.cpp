#include "check/race.h"

namespace foothill {

std::string_view name(RaceKind kind) {
  switch (kind) {
    case RaceKind::read_after_write:
      return "read-after-write";
    case RaceKind::write_after_read:
      return "write-after-read";
    case RaceKind::write_after_write:
      return "write-after-write";
    case RaceKind::memory_reuse:
      break;
  }
  return "memory-reuse";
}

}  // namespace foothill
