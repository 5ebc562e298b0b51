#include <cmath>
#include <cstring>

#include "triton/run/compute.h"

namespace foothill::triton {
namespace {

// The value under other axes: axis i of the result is axis source[i] of it, or a new one where that is negative.
Value with_axes(const Value& value, const Shape& from, const Axes& source, const Shape& shape) {
  Value result{.table = {value.table.data, {}, value.table.owner}, .base = value.base, .real = value.real};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Index old = source[axis];
    result.to[axis] = shape[axis];
    if (old < 0 || from[static_cast<int>(old)] == 1) continue;
    result.table.strides[axis] = value.table.strides[old];
    result.steps[axis] = value.steps[old];
    result.from[axis] = value.from[old];
    result.to[axis] = value.to[old];
  }
  return result;
}

void reshape(const Call& call) {
  const auto& [value, type] = call[0];
  const Shape& shape = call.type().shape;
  Axes source;
  source.fill(-1);
  if (is_uniform(call[0])) return call.give(with_axes(value, type.shape, source, shape));
  bool differs_in_ones = true;
  for (int axis = 0, old = 0; axis < shape.rank() && differs_in_ones; ++axis) {
    if (shape[axis] == 1) continue;
    while (type.shape[old] == 1) ++old;
    differs_in_ones = type.shape[old] == shape[axis];
    source[axis] = old++;
  }
  if (differs_in_ones) return call.give(with_axes(value, type.shape, source, shape));
  Table table = packed(call[0]);
  table.strides = packed_strides(shape);
  call.give(std::move(table));
}

void flip(const Call& call) {
  Table table = table_of(call[0]);
  Index& stride = table.strides[call.instruction.axis];
  table.data += (call.type().shape[call.instruction.axis] - 1) * stride * lane_bytes(call.type().item);
  stride = -stride;
  call.give(std::move(table));
}

// What a slice or an insert names of its first input, as far as that lies inside it.
class Window {
 public:
  Window(const Call& call, int first_offset, const Shape& part) : item_(call[0].type.item), shape(part) {
    for (int axis = 0; axis < part.rank(); ++axis) {
      const Index length = call[0].type.shape[axis];
      const Index step = steps_[axis] = part[axis] > 1 ? call.instruction.numbers[axis] : 0;
      const Index offset = std::clamp(call[first_offset + axis].value.base, -length, length);
      const Index first = offset >= 0 ? 0 : step == 0 ? part[axis] : (step - 1 - offset) / step;
      const Index end = offset >= length ? 0 : step == 0 ? part[axis] : (length - 1 - offset) / step + 1;
      const Index count = std::min(end, part[axis]) - first;
      strays |= count != part[axis];
      is_empty |= count <= 0;
      firsts_[axis] = first;
      offsets_[axis] = offset + first * step;
      shape = with_size(shape, axis, std::max<Index>(count, 1));
    }
  }

  Table in_whole(Table table) const {
    table.data += offset_of(offsets_, table.strides, shape.rank()) * lane_bytes(item_);
    for (int axis = 0; axis < shape.rank(); ++axis) table.strides[axis] *= steps_[axis];
    return table;
  }
  Table in_part(Table table) const {
    table.data += offset_of(firsts_, table.strides, shape.rank()) * lane_bytes(item_);
    return table;
  }

 private:
  DType item_;
  Axes steps_{};
  Axes firsts_{};
  Axes offsets_{};

 public:
  Shape shape;
  bool strays = false;
  bool is_empty = false;
};

// Outside, it is NaN or 0.
void slice(const Call& call, bool& strays) {
  const Type& type = call.type();
  const Window window(call, 1, type.shape);
  strays = window.strays;
  if (!strays) return call.give(window.in_whole(table_of(call[0])));
  Table result = new_table(type.shape, type.item);
  fill(result.data, type.shape.elements(), {.real = is_real(type.item) ? NAN : 0}, type.item);
  if (!window.is_empty) copy(window.in_whole(table_of(call[0])), window.in_part(result), window.shape, type.item);
  call.give(std::move(result));
}

void insert(const Call& call, bool& strays) {
  const Type& type = call.type();
  const Window window(call, 2, call[1].type.shape);
  strays = window.strays;
  Table result = new_table(type.shape, type.item);
  copy(table_of(call[0]), result, type.shape, type.item);
  if (!window.is_empty) copy(window.in_part(table_of(call[1])), window.in_whole(result), window.shape, type.item);
  call.give(std::move(result));
}

void gather(const Call& call, bool& strays) {
  const Type& type = call.type();
  const Table from = packed(call[0]);
  const Table places = packed(call[1]);
  const Lines source(call[0].type.shape, call.instruction.axis);
  const Lines target(type.shape, call.instruction.axis);
  const Index bytes = lane_bytes(type.item);
  Table result = new_table(type.shape, type.item);
  for (Index line = 0; line < target.count(); ++line) {
    const char* first = from.data + source.lane(line, 0) * bytes;
    for (Index at = 0, lane = target.lane(line, 0); at < target.length; ++at, lane += target.inner) {
      const Index asked = reinterpret_cast<const Index*>(places.data)[lane];
      const Index place = std::clamp<Index>(asked, 0, source.length - 1);
      strays |= place != asked;
      std::memcpy(result.data + lane * bytes, first + place * source.inner * bytes, bytes);
    }
  }
  call.give(std::move(result));
}

template <typename Lane>
void sort_lines(Lane* lanes, const Shape& shape, bool descends) {
  // NOLINTNEXTLINE(misc-redundant-expression): NaN is the largest
  const auto is_before = [](Lane a, Lane b) { return a < b || (b != b && a == a); };
  for (Lane* line = lanes; line < lanes + shape.elements(); line += shape[-1]) {
    std::sort(line, line + shape[-1], is_before);
    if (descends) std::reverse(line, line + shape[-1]);
  }
}

void sort(const Call& call) {
  const Type& type = call.type();
  Table result = new_table(type.shape, type.item);
  copy(table_of(call[0]), result, type.shape, type.item);
  const bool descends = call.instruction.is_reversed;
  if (type.item == DType::uint64) {
    sort_lines(reinterpret_cast<std::uint64_t*>(result.data), type.shape, descends);
  } else if (is_whole(type.item)) {
    sort_lines(reinterpret_cast<Index*>(result.data), type.shape, descends);
  } else {
    sort_lines(reinterpret_cast<float*>(result.data), type.shape, descends);
  }
  call.give(std::move(result));
}

void histogram(const Call& call) {
  const Table values = packed(call[0]);
  const Index bins = call.type().shape[0];
  Table result = new_table({bins}, call.type().item);
  auto* counts = reinterpret_cast<Index*>(result.data);
  std::fill_n(counts, bins, 0);
  for (const Index value : std::span(reinterpret_cast<const Index*>(values.data), call[0].type.shape.elements())) {
    if (value >= 0 && value < bins) ++counts[value];
  }
  call.give(std::move(result));
}

}  // namespace

bool rearrange(const Call& call) {
  const Instruction& instruction = call.instruction;
  const Shape& shape = call.type().shape;
  bool strays = false;
  Axes source{0, 1, 2, 3, 4, 5, 6, 7};
  switch (instruction.op) {
    case Op::permute:
      std::ranges::copy(instruction.numbers, source.begin());
      [[fallthrough]];
    case Op::broadcast:
      call.give(with_axes(call[0].value, call[0].type.shape, source, shape));
      break;
    case Op::reshape:
      reshape(call);
      break;
    case Op::flip:
      flip(call);
      break;
    case Op::slice:
      slice(call, strays);
      break;
    case Op::insert:
      insert(call, strays);
      break;
    case Op::gather:
      gather(call, strays);
      break;
    case Op::sort:
      sort(call);
      break;
    default:
      histogram(call);
  }
  return !strays;
}

Value element_of(const Table& table, Index lane, DType item) {
  return value_of({table.data + lane * lane_bytes(item)}, {item});
}

void set_element(const Table& table, Index lane, const Value& scalar, DType item) {
  fill(table.data + lane * lane_bytes(item), 1, scalar, item);
}

}  // namespace foothill::triton
