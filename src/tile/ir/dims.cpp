#include "tile/ir/dims.h"

#include <ostream>

namespace foothill::tile {

Dims row_major_strides(const Dims& sizes) {
  Dims strides = sizes;
  Index stride = 1;
  for (int axis = sizes.rank - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  return strides;
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '[';
  for (int axis = 0; axis < dims.rank; ++axis) {
    out << (axis > 0 ? ", " : "");
    dims[axis] == kDynamic ? out << '?' : out << dims[axis];
  }
  return out << ']';
}

std::ostream& operator<<(std::ostream& out, const Box& box) {
  out << '[';
  for (int axis = 0; axis < box.low.rank; ++axis)
    out << (axis > 0 ? ", " : "") << box.low[axis] << ':' << box.high[axis];
  return out << ']';
}

}  // namespace foothill::tile
