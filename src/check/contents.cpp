#include "check/contents.h"

#include <bit>

namespace foothill {

void Contents::allocate(const Footprint& block) {
  if (!is_on_) return;
  set(block, Content::known);
  unwritten_.assign(block, 1);
}

void Contents::run(const Launch& launch) {
  if (!is_on_) return;
  for (const Operand& operand : launch.accesses()) {
    if (!operand.writes() || operand.place != Place::device) continue;
    if (!operand.picks) {
      unwritten_.assign(operand.footprint, 0);
      continue;
    }
    for (const std::int64_t pick : *operand.picks) unwritten_.assign(operand.footprint.shifted(pick), 0);
  }
}

Content Contents::content(const Footprint& footprint) const {
  return static_cast<Content>(std::bit_width(skipped_.marks_on(footprint) | 1U) - 1);
}

void Contents::set(const Footprint& footprint, Content content) {
  if (is_on_) skipped_.assign(footprint, static_cast<ByteMap::Mark>(content));
}

}  // namespace foothill
