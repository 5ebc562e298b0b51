#include "tile/run/array.h"

#include <bit>
#include <cstring>
#include <functional>
#include <new>
#include <stdexcept>
#include <vector>

namespace foothill::tile {
namespace {

constexpr std::size_t kLine = 64;

// Free blocks, by the logarithm of their size.
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    for (auto& blocks : free_) {
      for (char* block : blocks) ::operator delete (block, std::align_val_t{kLine});
    }
  }

  char* take(int order) {
    if (free_[order].empty())
      return static_cast<char*>(::operator new (std::size_t{1} << order, std::align_val_t{kLine}));
    char* block = free_[order].back();
    free_[order].pop_back();
    bytes_ -= std::size_t{1} << order;
    return block;
  }

  void give(char* block, int order) {
    if (bytes_ + (std::size_t{1} << order) > kMostBytes) return ::operator delete (block, std::align_val_t{kLine});
    free_[order].push_back(block);
    bytes_ += std::size_t{1} << order;
  }

 private:
  static constexpr std::size_t kMostBytes = std::size_t{128} << 20;

  std::array<std::vector<char*>, 64> free_;
  std::size_t bytes_ = 0;
};

thread_local Pool pool;

template <typename Word>
void copy_strided(const char* from, Index from_step, char* to, Index to_step, Index count) {
  for (Index at = 0; at < count; ++at) {
    std::memcpy(to + at * to_step * Index{sizeof(Word)}, from + at * from_step * Index{sizeof(Word)}, sizeof(Word));
  }
}

char* end_of(const Array& array) {
  Dims last = array.sizes;
  for (int axis = 0; axis < last.rank; ++axis) --last[axis];
  return array.at(last) + item_bytes(array.item);
}

}  // namespace

std::shared_ptr<char> allocate(Index bytes) {
  const int order = static_cast<int>(std::bit_width(static_cast<std::size_t>(bytes) + kLine));
  return {pool.take(order), [order](char* block) { pool.give(block, order); }};
}

Array empty_array(DType item, const Dims& sizes) {
  double bytes = item_bytes(item);
  for (const Index size : sizes) bytes *= static_cast<double>(size);
  if (bytes > 8.0 * kMaxElements) throw std::domain_error("a tensor has more than 2^31 - 1 elements");
  Array array{.sizes = sizes, .strides = row_major_strides(sizes), .item = item};
  array.memory = allocate(static_cast<Index>(bytes));
  array.data = array.memory.get();
  return array;
}

Array undefined_array(DType item, const Dims& sizes, std::uint8_t mark) {
  Array array = empty_array(item, sizes);
  std::memset(array.data, 0, sizes.elements() * item_bytes(item));
  if (mark != 0) add_marks(array, mark);
  return array;
}

void add_marks(Array& array, std::uint8_t mark) {
  array.mark_memory = allocate(array.sizes.elements());
  array.marks = reinterpret_cast<std::uint8_t*>(array.mark_memory.get());
  std::memset(array.marks, mark, array.sizes.elements());
}

Array part(const Array& array, const Box& box) {
  Array result = array;
  result.sizes = box.sizes();
  result.borrowed = true;
  if (box.empty()) return result;
  result.data = array.at(box.low);
  if (array.marks != nullptr) result.marks += array.offset(box.low);
  return result;
}

Array stretched(const Array& array, const Dims& sizes) {
  Array result = array;
  result.sizes = sizes;
  result.strides = Dims::filled(sizes.rank, 0);
  result.borrowed = true;
  for (int axis = 0; axis < array.sizes.rank; ++axis) {
    if (array.sizes[axis] != 1) result.strides[axis + sizes.rank - array.sizes.rank] = array.strides[axis];
  }
  return result;
}

Array marks_of(const Array& array) {
  static char defined = 0;
  Array marks{.sizes = array.sizes, .strides = array.strides, .item = DType::uint8, .memory = array.mark_memory};
  marks.data = array.marks != nullptr ? reinterpret_cast<char*>(array.marks) : &defined;
  if (array.marks == nullptr) marks.strides = Dims::filled(array.sizes.rank, 0);
  return marks;
}

bool is_dense(const Array& array) {
  Index stride = 1;
  for (int axis = array.sizes.rank - 1; axis >= 0; --axis) {
    if (array.sizes[axis] != 1 && array.strides[axis] != stride) return false;
    stride *= array.sizes[axis];
  }
  return true;
}

Array duplicate(const Array& array) {
  Array result = empty_array(array.item, array.sizes);
  copy_with_marks(array, result);
  return result;
}

Array dense(const Array& array) { return is_dense(array) ? array : duplicate(array); }

Array reshaped(const Array& array, const Dims& sizes) {
  Array result = dense(array);
  result.sizes = sizes;
  result.strides = row_major_strides(sizes);
  result.overrun_axes = 0;
  return result;
}

void copy_values(const Array& from, const Array& to) {
  const int bytes = item_bytes(to.item);
  if (to.sizes.elements() == 0) return;
  if (is_dense(from) && is_dense(to)) {
    std::memmove(to.data, from.data, to.sizes.elements() * bytes);
    return;
  }
  const Index count = to.sizes.last();
  const auto strided = bytes == 1   ? copy_strided<std::uint8_t>
                       : bytes == 2 ? copy_strided<std::uint16_t>
                       : bytes == 4 ? copy_strided<std::uint32_t>
                                    : copy_strided<std::uint64_t>;
  each_line(to.sizes, to.sizes.rank - 1, [&](const Dims& row) {
    if (from.last_stride() == 1 && to.last_stride() == 1) {
      std::memmove(to.at(row), from.at(row), count * bytes);
    } else if (bytes == 1 && from.last_stride() == 0 && to.last_stride() == 1) {
      std::memset(to.at(row), *from.at(row), count);
    } else {
      strided(from.at(row), from.last_stride(), to.at(row), to.last_stride(), count);
    }
  });
}

void copy_with_marks(const Array& from, Array& to) {
  copy_values(from, to);
  if (from.marks != nullptr && to.marks == nullptr) add_marks(to, 0);
  if (to.marks != nullptr) copy_values(marks_of(from), marks_of(to));
}

bool may_overlap(const Array& a, const Array& b) {
  if (a.data == nullptr || b.data == nullptr || a.sizes.elements() == 0 || b.sizes.elements() == 0) return false;
  return std::less()(a.data, end_of(b)) && std::less()(b.data, end_of(a));
}

}  // namespace foothill::tile
