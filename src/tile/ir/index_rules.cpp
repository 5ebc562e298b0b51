// Rules of the operators that take a tensor of indices. Those that store take the target, the values, then indices.
#include "tile/ir/rules.h"

namespace foothill::tile {
namespace {

constexpr DTypes kWideIndices = dtypes(DType::int32, DType::int64);

void require_indices(const Checked& c, Index first, DTypes allowed = kIntegers) {
  for (Index input = first; input < std::ssize(c.instruction.inputs); ++input) {
    if (among(c[input].item, allowed)) continue;
    c.fail(kBadItem, text("indices must be DT_INT32 or DT_INT64, but are ", c[input].item));
  }
}

// Off the axis, the indices may not be larger than the tensor.
void require_within(const Checked& c, const Dims& indices, const Dims& shape, Index along) {
  bool fits = indices.rank == shape.rank;
  for (int axis = 0; fits && axis < shape.rank; ++axis) {
    fits = axis == along || shape[axis] == kDynamic || indices[axis] <= shape[axis];
  }
  if (!fits) c.fail(kBadValue, text("indices of shape ", indices, " do not fit a tensor of shape ", shape));
}

void infer_gather(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  require_indices(c, 1, kWideIndices);
  require_within(c, c[1].shape, c[0].shape, c.options().axis);
  result = {c[0].item, c[1].shape};
}

Dims gather_extents(const Sizes& s) {
  Dims valid = s.inputs[1];
  for (int axis = 0; axis < valid.rank; ++axis) {
    if (axis != s.options().axis) valid[axis] = std::min(valid[axis], s.inputs[0][axis]);
  }
  return valid;
}

// The indices' axes take the place of the chosen one.
Dims selected(const Dims& source, const Dims& indices, Index along) {
  Dims result;
  for (int axis = 0; axis < source.rank; ++axis) {
    if (axis != along) result.push(source[axis]);
    for (int inner = 0; axis == along && inner < indices.rank; ++inner) result.push(indices[inner]);
  }
  return result;
}

void infer_select(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  require_indices(c, 1);
  if (c[1].shape.rank > 2 || c[0].shape.rank == kMaxRank) {
    c.fail(kBadValue, text("indices must have 1 or 2 axes, but are ", c[1].shape));
  }
  result = {c[0].item, selected(c[0].shape, c[1].shape, c.options().axis)};
}

void infer_pages(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  require_indices(c, 1);
  if (c[0].shape.rank != 2 || c[1].shape.rank != 2 || c[2].shape.rank != 2 || c[1].shape[0] != 1 ||
      c.options().count < 1) {
    c.fail(kBadValue,
           text("needs a cache [rows, d], indices [1, n], a block table [1, blocks] and a block size, but got ",
                c[0].shape, ", ", c[1].shape, ", ", c[2].shape, " and ", c.options().count));
  }
  result = {c[0].item, c[0].shape.with(0, c[1].shape[1])};
}

Dims with_classes(Dims sizes, const Instruction& instruction) {
  sizes.push(instruction.options.count);
  return sizes;
}

void infer_one_hot(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  if (c[0].shape.rank > 3 || c.options().count < 1) c.fail(kBadValue, "takes 1 to 3 axes, and at least one class");
  result = {DType::int64, with_classes(c[0].shape, instruction)};
}

void infer_scatter(const Program& program, const Instruction& instruction, Register& /*result*/) {
  const Checked c{program, instruction};
  c.require_same_item(0, 1);
  require_indices(c, 2, kWideIndices);
  require_within(c, c[2].shape, c[0].shape, c.options().axis);
  if (c[1].shape.rank > 0) require_within(c, c[2].shape, c[1].shape, -1);
}

void infer_scatter_rows(const Program& program, const Instruction& instruction, Register& /*result*/) {
  const Checked c{program, instruction};
  c.require_same_item(0, 1);
  require_indices(c, 2);
  const Dims& target = c[0].shape;
  const Dims& values = c[1].shape;
  const Dims& indices = c[2].shape;
  const bool flat = target.rank == 2 && (indices.dynamic() || values[0] == kDynamic || values[0] >= indices.elements());
  const bool blocks =
      target.rank == 4 && agree(values[0], indices[0]) && agree(values[1], indices[1]) && agree(values[2], target[2]);
  if (indices.rank != 2 || values.rank != target.rank || !agree(values.last(), target.last()) || !(flat || blocks)) {
    c.fail(kBadValue,
           text("with indices [b, s], needs [rows, d] and [b * s, d], or [blocks, size, 1, d] and [b, s, 1, d]; got ",
                indices, ", ", target, " and ", values));
  }
}

void infer_index_add(const Program& program, const Instruction& instruction, Register& /*result*/) {
  const Checked c{program, instruction};
  c.require_same_item(0, 1);
  require_indices(c, 2);
  require_within(c, c[1].shape, c[0].shape, c.options().axis);
  if (c[2].shape.rank != 1 || !agree(c[2].shape[0], c[1].shape[c.options().axis])) {
    c.fail(kBadValue, text("needs one index for each slice of ", c[1].shape, ", but got ", c[2].shape));
  }
}

void infer_index_put(const Program& program, const Instruction& instruction, Register& /*result*/) {
  const Checked c{program, instruction};
  c.require_same_item(0, 1);
  require_indices(c, 2);
  const Index lists = std::ssize(instruction.inputs) - 2;
  const Dims& values = c[1].shape;
  bool fits = values.rank == c[0].shape.rank - lists + 1;
  for (int axis = 1; fits && axis < values.rank; ++axis) fits = agree(values[axis], c[0].shape[axis + lists - 1]);
  for (Index list = 0; list < lists; ++list)
    fits &= c[2 + list].shape.rank == 1 && agree(c[2 + list].shape[0], values[0]);
  if (!fits) {
    c.fail(kBadValue,
           text("values ", values, " do not match ", lists, " lists of indices ", c[2].shape, " into ", c[0].shape));
  }
}

}  // namespace

namespace rules {

const Rule kGather{infer_gather, gather_extents};
const Rule kSelect{infer_select, [](const Sizes& s) { return selected(s.inputs[0], s.inputs[1], s.options().axis); }};
const Rule kPages{infer_pages, [](const Sizes& s) { return s.inputs[0].with(0, s.inputs[1].elements()); }};
const Rule kOneHot{infer_one_hot, [](const Sizes& s) { return with_classes(s.inputs[0], s.instruction); }};
const Rule kScatter{infer_scatter};
const Rule kScatterRows{infer_scatter_rows};
const Rule kIndexAdd{infer_index_add};
const Rule kIndexPut{infer_index_put};

}  // namespace rules
}  // namespace foothill::tile
