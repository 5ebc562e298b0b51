#include "triton/run/rows.h"

#include <cstring>

namespace foothill::triton {
namespace {

template <typename Lane>
void copy_rows(const tile::Rowwise& p) {
  const tile::Lane& source = p.inputs[0];
  for (Index row = 0; row < p.rows; ++row) {
    const Lane* from = static_cast<const Lane*>(source.data) + row * source.row;
    Lane* to = static_cast<Lane*>(p.result.data) + row * p.result.row;
    if (source.step == 1 && p.result.step == 1) {
      std::memcpy(to, from, p.columns * sizeof(Lane));
    } else if (source.step == 0 && p.result.step == 1) {
      std::fill_n(to, p.columns, *from);
    } else {
      for (Index at = 0; at < p.columns; ++at) to[at * p.result.step] = from[at * source.step];
    }
  }
}

// The value along the last axis that it varies on, at each index of those before.
template <typename Lane, typename At>
Table tabulated(const Shape& shape, const Axes& varies, DType item, const At& row_at) {
  const Shape own = compact(shape, varies);
  Table table = new_table(own, item);
  int last = own.rank() - 1;
  while (last > 0 && own[last] == 1) --last;
  auto* to = reinterpret_cast<Lane*>(table.data);
  each_index(last, own.sizes().data(), [&](const Axes& index) {
    row_at(index, last, own[last], to);
    to += own[last];
  });
  return table;
}

Table integers_of(const Value& value, const Type& type) {
  const int rank = type.shape.rank();
  Axes varies{};
  for (int axis = 0; axis < rank; ++axis) varies[axis] = value.steps[axis] | value.table.strides[axis];
  return tabulated<Index>(type.shape, varies, type.item, [&](const Axes& index, int last, Index count, Index* to) {
    const Index step = value.steps[last];
    Index next = tile::plus(value.base, offset_of(index, value.steps, rank));
    for (Index at = 0; at < count; ++at, next = tile::plus(next, step)) to[at] = next;
    if (!value.has_table()) return;
    const Index* from = reinterpret_cast<const Index*>(value.table.data) + offset_of(index, value.table.strides, rank);
    for (Index at = 0; at < count; ++at) to[at] = tile::plus(to[at], from[at * value.table.strides[last]]);
  });
}

Table flags_of(const Value& mask, const Type& type) {
  const int rank = type.shape.rank();
  Axes varies = mask.table.strides;
  for (int axis = 0; axis < rank; ++axis)
    varies[axis] |= mask.from[axis] > 0 || mask.to[axis] < type.shape[axis] ? 1 : 0;
  return tabulated<float>(type.shape, varies, type.item, [&](const Axes& index, int last, Index count, float* to) {
    std::fill_n(to, count, 0.F);
    for (int axis = 0; axis < last; ++axis) {
      if (index[axis] < mask.from[axis] || index[axis] >= mask.to[axis]) return;
    }
    const Index end = std::min(count, mask.to[last]);
    if (!mask.has_table()) return std::fill(to + mask.from[last], to + end, 1.F);
    const float* from = reinterpret_cast<const float*>(mask.table.data) + offset_of(index, mask.table.strides, rank);
    for (Index at = mask.from[last]; at < end; ++at) to[at] = from[at * mask.table.strides[last]];
  });
}

}  // namespace

Table table_of(Operand operand) {
  const auto& [value, type] = operand;
  if (is_uniform(operand)) {
    Table table = new_table({}, type.item);
    fill(table.data, 1, value, type.item);
    return table;
  }
  if (is_whole(type.item) && (value.base != 0 || has_steps(value, type.shape))) return integers_of(value, type);
  return type.item == DType::boolean && !is_whole_box(value, type.shape) ? flags_of(value, type) : value.table;
}

Table packed(Operand operand) {
  Table table = table_of(operand);
  if (table.strides == packed_strides(operand.type.shape)) return table;
  Table contiguous = new_table(operand.type.shape, operand.type.item);
  copy(table, contiguous, operand.type.shape, operand.type.item);
  return contiguous;
}

void copy(const Table& from, const Table& to, const Shape& shape, DType item) {
  const std::array sides{Side{&to, lane_bytes(item)}, Side{&from, lane_bytes(item)}};
  each_rows(shape, sides, is_whole(item) ? copy_rows<Index> : copy_rows<float>);
}

}  // namespace foothill::triton
