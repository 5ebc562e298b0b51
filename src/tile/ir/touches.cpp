#include "tile/ir/touches.h"

namespace foothill::tile {

std::vector<Touch> Touches::list() const {
  std::vector<Touch> all;
  for (const auto& [key, map] : maps_) {
    std::map<Index, std::vector<Index>> by_length;
    map.each_run([&](Address start, Index bytes) { by_length[bytes].push_back(start); });
    for (auto& [bytes, starts] : by_length) {
      all.push_back({key.first, key.second, bytes, std::make_shared<const std::vector<Index>>(std::move(starts))});
    }
  }
  return all;
}

Footprint footprint_of(Address start, const Dims& low, const Dims& sizes, const Dims& strides, DType item) {
  for (int axis = 0; axis < low.rank; ++axis) start += low[axis] * strides[axis] * item_bytes(item);
  return {start, item_bytes(item), std::span(sizes.begin(), sizes.end()), std::span(strides.begin(), strides.end())};
}

}  // namespace foothill::tile
