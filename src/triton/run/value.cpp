#include "triton/run/value.h"

#include <bit>
#include <cstring>
#include <new>

namespace foothill::triton {
namespace {

constexpr std::align_val_t kAlignment{alignof(Buffer::Header)};
// The lanes may touch a whole vector past the last element.
constexpr Index kSlack = tile::kWidestVector * 8;

struct Pool {
  std::array<Buffer::Header*, 64> unused{};  // by the logarithm of their size

  ~Pool() {
    for (Buffer::Header* next : unused) {
      while (next != nullptr) ::operator delete(std::exchange(next, next->next), kAlignment);
    }
  }
};

thread_local Pool pool;

}  // namespace

Buffer::Buffer(Index bytes) {
  const int size_class = std::bit_width(static_cast<std::uint64_t>(std::max(bytes, kSlack) - 1));
  Header*& unused = pool.unused[size_class];
  header_ = unused != nullptr
                ? std::exchange(unused, unused->next)
                : static_cast<Header*>(::operator new(sizeof(Header) + (Index{1} << size_class) + kSlack, kAlignment));
  *header_ = {1, size_class, nullptr};
}

void Buffer::give_back() { header_->next = std::exchange(pool.unused[header_->size_class], header_); }

DType bits_of(DType item) {
  if (is_integer(item)) return item;
  constexpr std::array kByWidth{DType::uint8, DType::uint16, DType::uint32, DType::uint64};
  return kByWidth[std::countr_zero(static_cast<unsigned>(item_bytes(item)))];
}

Value mask_of(bool is_on, const Shape& shape) {
  Value mask{.base = is_on ? 1 : 0};
  std::ranges::copy(shape.sizes(), mask.to.begin());
  return mask;
}

Value value_of(Table table, const Type& type) {
  Value value = type.item == DType::boolean ? mask_of(true, type.shape) : Value{};
  if (std::any_of(table.strides.begin(), table.strides.begin() + type.shape.rank(),
                  [](Index stride) { return stride != 0; })) {
    value.table = std::move(table);
  } else if (is_whole(type.item)) {
    std::memcpy(&value.base, table.data, sizeof(Index));
  } else {
    std::memcpy(&value.real, table.data, sizeof(float));
    value.base = value.real != 0 ? 1 : 0;
  }
  return value;
}

bool is_whole_box(const Value& mask, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (mask.from[axis] > 0 || mask.to[axis] < shape[axis]) return false;
  }
  return mask.base != 0;
}

bool has_steps(const Value& value, const Shape& shape) {
  return std::any_of(value.steps.begin(), value.steps.begin() + shape.rank(), [](Index step) { return step != 0; });
}

bool is_uniform(Operand operand) {
  const auto& [value, type] = operand;
  if (value.has_table()) return false;
  return type.item == DType::boolean ? value.base == 0 || is_whole_box(value, type.shape)
                                     : !has_steps(value, type.shape);
}

Axes packed_strides(const Shape& shape) {
  Axes strides{};
  Index stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; stride *= shape[axis--]) strides[axis] = shape[axis] > 1 ? stride : 0;
  return strides;
}

Shape compact(const Shape& shape, const Axes& strides) {
  Axes sizes;
  for (int axis = 0; axis < shape.rank(); ++axis) sizes[axis] = strides[axis] != 0 ? shape[axis] : 1;
  return Shape(std::span(sizes.data(), shape.rank()));
}

Table new_table(const Shape& shape, DType item) {
  Buffer buffer(shape.elements() * lane_bytes(item));
  char* data = buffer.data();
  return {data, packed_strides(shape), std::move(buffer)};
}

void fill(char* lanes, Index count, const Value& uniform, DType item) {
  if (is_whole(item)) return void(std::fill_n(reinterpret_cast<Index*>(lanes), count, uniform.base));
  std::fill_n(reinterpret_cast<float*>(lanes), count, is_real(item) ? uniform.real : static_cast<float>(uniform.base));
}

}  // namespace foothill::triton
