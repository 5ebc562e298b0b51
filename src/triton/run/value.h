#pragma once

#include <utility>

#include "tile/run/numbers.h"
#include "triton/ir/program.h"

namespace foothill::triton {

// Memory from this thread's pool, which values share. The last to be let go is the next to be used, while it is warm.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index bytes);
  Buffer(const Buffer& other) : header_(other.header_) {
    if (header_ != nullptr) ++header_->users;
  }
  Buffer(Buffer&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Buffer() {
    if (header_ != nullptr && --header_->users == 0) give_back();
  }

  char* data() const { return reinterpret_cast<char*>(header_ + 1); }
  bool is_none() const { return header_ == nullptr; }

  struct alignas(64) Header {
    int users;
    int size_class;
    Header* next;
  };

 private:
  void give_back();

  Header* header_ = nullptr;
};

// What arithmetic sees: int64 for integers, and fp32 for floats and masks. Types with no arithmetic keep their bits.
constexpr bool is_whole(DType item) { return !is_real(item) && item != DType::boolean; }
constexpr Index lane_bytes(DType item) { return is_whole(item) ? 8 : 4; }
// The integer type that holds the same bits.
DType bits_of(DType item);

// Elements in memory. Strides count lanes, and are 0 along an axis of size 1.
struct Table {
  char* data = nullptr;
  Axes strides{};
  Buffer owner;  // none where it is an argument's memory
};

// A value while the kernel runs. Only the table, which is optional, grows with the shape:
//
//   an integer or a pointer   base + the sum of steps[axis] * index[axis] + table[index]
//   a mask                    base != 0, and from <= index < to on each axis, and table[index] != 0
//   a float                   table[index], or else `real`
struct Value {
  Table table;
  Index base = 0;
  float real = 0;
  Axes steps{};
  Axes from{};
  Axes to{};

  bool has_table() const { return table.data != nullptr; }
};

// A value with its type.
struct Operand {
  const Value& value;
  const Type& type;
};

Value mask_of(bool is_on, const Shape& shape);
Value value_of(Table table, const Type& type);

// Whether it is the same everywhere, and has no table. Such a mask is its base.
bool is_uniform(Operand operand);
bool has_steps(const Value& value, const Shape& shape);
// Whether the box of a mask leaves nothing out.
bool is_whole_box(const Value& mask, const Shape& shape);

Axes packed_strides(const Shape& shape);
// With size 1 where the strides are 0.
Shape compact(const Shape& shape, const Axes& strides);

// Unfilled, and contiguous.
Table new_table(const Shape& shape, DType item);

void fill(char* lanes, Index count, const Value& uniform, DType item);

// Calls visit(index) for each index below `sizes`, with the last axis quickest.
template <typename Visit>
void each_index(int rank, const Index* sizes, const Visit& visit) {
  Axes index{};
  while (true) {
    visit(index);
    int axis = rank - 1;
    for (; axis >= 0 && ++index[axis] == sizes[axis]; --axis) index[axis] = 0;
    if (axis < 0) return;
  }
}

inline Index offset_of(const Axes& index, const Axes& strides, int rank) {
  Index offset = 0;
  for (int axis = 0; axis < rank; ++axis) offset = tile::plus(offset, tile::times(index[axis], strides[axis]));
  return offset;
}

}  // namespace foothill::triton
