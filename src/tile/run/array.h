#pragma once

#include <memory>
#include <span>

#include "tile/ir/dims.h"
#include "tile/ir/item.h"

namespace foothill::tile {

// What a register holds: the valid part of a tensor.
struct Array {
  char* data = nullptr;  // null until a declared tensor is first used
  // Where set, one byte for each element, under the same strides: zero, or the origin of undefined data.
  std::uint8_t* marks = nullptr;
  Dims sizes;
  Dims strides;  // in elements
  DType item = DType::float32;
  bool borrowed = false;  // the memory is another tensor's, so a store has to copy it first
  bool argument = false;  // the memory is the caller's
  // The axes along which the device would have computed more than is valid, and the line where it would.
  std::uint8_t overrun_axes = 0;
  int overrun_line = 0;
  std::shared_ptr<char> memory;
  std::shared_ptr<char> mark_memory;

  Index offset(const Dims& index) const {
    Index total = 0;
    for (int axis = 0; axis < sizes.rank; ++axis) total += index[axis] * strides[axis];
    return total;
  }
  char* at(const Dims& index) const { return data + offset(index) * item_bytes(item); }
  Index last_stride() const { return sizes.rank > 0 ? strides.last() : 0; }
};

// Uninitialised, with room for a whole vector past the end. Freed blocks stay with the thread, and so stay warm.
std::shared_ptr<char> allocate(Index bytes);

Array empty_array(DType item, const Dims& sizes);
// Zeros, which all bear the mark.
Array undefined_array(DType item, const Dims& sizes, std::uint8_t mark);
// Gives a row-major array marks, all alike.
void add_marks(Array& array, std::uint8_t mark);

// The box must lie inside the array.
Array part(const Array& array, const Box& box);
// Leading axes are added, and those of size 1 repeat.
Array stretched(const Array& array, const Dims& sizes);
// The marks, as an array of bytes. Zeros if there are none.
Array marks_of(const Array& array);

bool is_dense(const Array& array);
// Row-major, and its own.
Array duplicate(const Array& array);
Array dense(const Array& array);
// Under other sizes with as many elements.
Array reshaped(const Array& array, const Dims& sizes);

// These take arrays of equal sizes.
void copy_values(const Array& from, const Array& to);
void copy_with_marks(const Array& from, Array& to);

// Whether the spans of memory that hold them meet.
bool may_overlap(const Array& a, const Array& b);

}  // namespace foothill::tile
