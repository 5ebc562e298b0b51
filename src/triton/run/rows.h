#pragma once

#include <span>

#include "triton/run/value.h"

// Values, element by element.
namespace foothill::triton {

// All of the value as a table, which repeats along the axes on which the value is the same.
Table table_of(Operand operand);
// Likewise, but contiguous.
Table packed(Operand operand);
void copy(const Table& from, const Table& to, const Shape& shape, DType item);

struct Side {
  const Table* table;
  Index lane_bytes;
};

// Calls visit(Rowwise) on as few and as long rows as cover the shape. The first side is the result.
template <typename Visit>
void each_rows(const Shape& shape, std::span<const Side> sides, const Visit& visit) {
  // From the last axis outwards.
  Axes sizes{1, 1};
  std::array<Axes, 4> strides{};
  int rank = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    bool joins = rank > 0;
    for (std::size_t side = 0; joins && side < sides.size(); ++side)
      joins = sides[side].table->strides[axis] == strides[side][rank - 1] * sizes[rank - 1];
    if (joins) {
      sizes[rank - 1] *= shape[axis];
      continue;
    }
    for (std::size_t side = 0; side < sides.size(); ++side) strides[side][rank] = sides[side].table->strides[axis];
    sizes[rank++] = shape[axis];
  }
  const int outer = std::max(0, rank - 2);
  each_index(outer, sizes.data() + 2, [&](const Axes& index) {
    tile::Rowwise rows{.rows = sizes[1], .columns = sizes[0]};
    for (std::size_t side = 0; side < sides.size(); ++side) {
      Index offset = 0;
      for (int axis = 0; axis < outer; ++axis) offset += index[axis] * strides[side][axis + 2];
      (side == 0 ? rows.result : rows.inputs[side - 1]) =
          tile::Lane{sides[side].table->data + offset * sides[side].lane_bytes, strides[side][1], strides[side][0]};
    }
    visit(rows);
  });
}

struct Input {
  Table table;
  DType item;
};

// A new table, that `compute` fills from rows whose steps are 0 or 1. It repeats where all the inputs do.
template <std::size_t kInputs, typename Compute>
Table map(const Shape& shape, DType item, std::array<Input, kInputs> inputs, const Compute& compute) {
  Axes varies{};
  int last = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    for (const Input& input : inputs) varies[axis] |= input.table.strides[axis];
    if (varies[axis] != 0) last = axis;
  }
  const Shape computed = compact(shape, varies);
  Table result = new_table(computed, item);
  std::array<Side, kInputs + 1> sides{Side{&result, lane_bytes(item)}};
  for (std::size_t at = 0; at < kInputs; ++at) {
    auto& [table, from] = inputs[at];
    if (table.strides[last] != 0 && table.strides[last] != 1) {
      const Shape own = compact(shape, table.strides);
      Table contiguous = new_table(own, from);
      copy(table, contiguous, own, from);
      table = std::move(contiguous);
    }
    sides[at + 1] = {&table, lane_bytes(from)};
  }
  each_rows(computed, sides, compute);
  return result;
}

// Each element of the result from those of up to two inputs.
template <typename In, typename Out, typename Function>
void map_each(const tile::Rowwise& p, Function function) {
  const tile::Lane& left = p.inputs[0];
  const tile::Lane& right = p.inputs[1].data != nullptr ? p.inputs[1] : left;
  const Index columns = p.columns;
  for (Index row = 0; row < p.rows; ++row) {
    const In* a = static_cast<const In*>(left.data) + row * left.row;
    const In* b = static_cast<const In*>(right.data) + row * right.row;
    Out* to = static_cast<Out*>(p.result.data) + row * p.result.row;
    const Index a_step = left.step;
    const Index b_step = right.step;
    for (Index at = 0; at < columns; ++at) to[at] = function(a[at * a_step], b[at * b_step]);
  }
}

}  // namespace foothill::triton
