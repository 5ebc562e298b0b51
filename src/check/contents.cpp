#include "check/contents.h"

#include <bit>

namespace foothill {

Content Contents::content(const Footprint& footprint) const {
  return static_cast<Content>(std::bit_width(skipped_.marks_on(footprint) | 1U) - 1);
}

void Contents::set(const Footprint& footprint, Content content) {
  if (is_on_) skipped_.assign(footprint, static_cast<ByteMap::Mark>(content));
}

}  // namespace foothill
