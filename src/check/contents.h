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
//
// That foothill skipped a value and that the program never wrote it are separate marks. A byte may have both.
class Contents {
 public:
  // Unless it is on, every byte is known and written, and nothing is kept.
  explicit Contents(bool is_on) : is_on_(is_on) {}

  // The block begins a new life.
  void allocate(const Footprint& block);
  // Notes what it writes.
  void run(const Launch& launch);
  bool is_written(const Footprint& footprint) const { return (unwritten_.marks_on(footprint) & ~1U) == 0; }

  // The worst of its bytes.
  Content content(const Footprint& footprint) const;
  void set(const Footprint& footprint, Content content);

 private:
  bool is_on_;
  ByteMap skipped_;
  ByteMap unwritten_;
};

}  // namespace foothill
