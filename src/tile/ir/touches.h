#pragma once

#include <map>
#include <vector>

#include "launch/byte_map.h"
#include "launch/launch.h"
#include "tile/ir/dims.h"

namespace foothill::tile {

// Runs of one length in an argument.
struct Touch {
  int argument;
  bool writes;
  Index bytes;
  Picks offsets;
};

// Gathers the bytes of a launch's arguments that it reads and writes.
class Touches {
 public:
  // The footprint counts from the argument's start.
  void add(int argument, const Footprint& footprint, bool writes) { maps_[{argument, writes}].assign(footprint, 1); }
  std::vector<Touch> list() const;

 private:
  std::map<std::pair<int, bool>, ByteMap> maps_;
};

// Of the elements from `low` on, in memory that begins at `start`.
Footprint footprint_of(Address start, const Dims& low, const Dims& sizes, const Dims& strides, DType item);

}  // namespace foothill::tile
