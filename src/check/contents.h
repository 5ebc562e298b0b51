#pragma once

#include <cstdint>

#include "launch/byte_map.h"
#include "launch/launch.h"

namespace foothill {

// What stands for a value in a run that skips them. In order: a result is no better than the worst that it was made
// from.
enum class Content : std::uint8_t {
  known,     // what a run with values would have
  invented,  // present, but made from something that was skipped
  ones,      // skipped, and taken to be all 1
  zeros,     // skipped, and taken to be all 0
};

inline bool is_absent(Content content) { return content >= Content::ones; }

// What memory holds, byte by byte. It goes by address, so that views, graphs and the buffers inside a kernel need
// nothing of their own, and no sync makes it forget.
class Contents {
 public:
  // Unless it is on, every byte is known, and nothing is kept.
  explicit Contents(bool is_on) : is_on_(is_on) {}

  // The worst of its bytes.
  Content content(const Footprint& footprint) const;
  void set(const Footprint& footprint, Content content);

 private:
  bool is_on_;
  ByteMap skipped_;
};

}  // namespace foothill
