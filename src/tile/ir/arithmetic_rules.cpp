// Rules of the operators that compute.
#include "tile/ir/rules.h"

namespace foothill::tile {
namespace {

Dims broadcast_shape(const Checked& c) {
  int rank = 0;
  const Index count = std::ssize(c.instruction.inputs);
  for (Index input = 0; input < count; ++input) rank = std::max(rank, c[input].shape.rank);
  Dims result = Dims::filled(rank, 1);
  for (Index input = 0; input < count; ++input) {
    const Dims& shape = c[input].shape;
    const Dims before = result;
    for (int axis = 0; axis < shape.rank; ++axis) {
      Index& size = result[axis + rank - shape.rank];
      if (size != 1 && shape[axis] != 1 && !agree(size, shape[axis])) {
        c.fail(kBadValue, text(before, " and ", shape, " do not broadcast: each axis must be equal or 1"));
      }
      if (size == 1 || (size == kDynamic && shape[axis] != 1)) size = shape[axis];
    }
  }
  return result;
}

// What is valid in every input.
Dims broadcast_extents(const Sizes& s) {
  Dims valid = s.result_shape();
  for (int input = 0; input < std::ssize(s.inputs); ++input) {
    const Dims& shape = s.shape(input);
    for (int axis = 0; axis < shape.rank; ++axis) {
      Index& size = valid[axis + valid.rank - shape.rank];
      const Index own = s.inputs[input][axis];
      if (shape[axis] != 1 || own == 0) size = size == kDynamic ? own : std::min(size, own);
    }
  }
  return valid;
}

// The vector cores compute BF16 in FP32, so its scalars may be FP32.
void infer_broadcast(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  const Index last = std::ssize(instruction.inputs) - 1;
  const auto is_wide_scalar = [&](Index input) { return c[input].shape.rank == 0 && c[input].item == DType::float32; };
  const DType item = c[is_wide_scalar(0) ? last : 0].item;
  if (item != DType::bfloat16 || !(is_wide_scalar(0) || is_wide_scalar(last))) c.require_same_item(0, last);
  result = {item, broadcast_shape(c)};
}

void infer_predicate(const Program& program, const Instruction& instruction, Register& result) {
  infer_broadcast(program, instruction, result);
  result.item = DType::boolean;
}

void infer_where(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  c.require_same_item(1, 2);
  if (!among(c[1].item, kNumbers | dtypes(DType::boolean))) c.fail(kBadItem, text("does not take ", c[1].item));
  result = {c[1].item, broadcast_shape(c)};
}

void infer_cast(const Program& program, const Instruction& instruction, Register& result) {
  result.shape = Checked{program, instruction}[0].shape;
}

void infer_reduce(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  result = {c[0].item, c[0].shape.with(c.options().axis, 1)};
}

void infer_rank(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  const Index size = c[0].shape[c.options().axis];
  if (c.options().count < 1 || (size != kDynamic && c.options().count > size)) {
    c.fail(kBadValue, text("cannot take ", c.options().count, " from axis ", c.options().axis, " of ", c[0].shape));
  }
  result = {c[0].item, c[0].shape.with(c.options().axis, c.options().count)};
}

Dims rank_extents(const Sizes& s) {
  return s.inputs[0].with(s.options().axis, std::min(s.options().count, s.inputs[0][s.options().axis]));
}

void infer_matmul(const Program& program, const Instruction& instruction, Register& result) {
  constexpr Index kLongestRow = 65535;
  const Checked c{program, instruction};
  c.require_same_item(0, 1);
  const Dims& a = c[0].shape;
  const Dims& b = c[1].shape;
  const int rank = a.rank;
  if (rank != b.rank || rank < 2 || rank > 4) {
    c.fail(kBadMatmul, text("needs equal ranks of 2 to 4, but got ", a, " and ", b));
  }
  const DTypes results = c[0].item == DType::int8 ? dtypes(DType::int32) : dtypes(c[0].item, DType::float32);
  if (!among(result.item, results)) {
    c.fail(kBadMatmul, text(c[0].item, " gives ", names(results), ", not ", result.item, "; pypto.cast the product"));
  }
  const Index depth = a[rank - 1 - c.options().transposes_left];
  if (!agree(depth, b[rank - 2 + c.options().transposes_right])) {
    c.fail(kBadMatmul, text(a, c.options().transposes_left != 0 ? " transposed" : "", " and ", b,
                            c.options().transposes_right != 0 ? " transposed" : "", " differ in k: ", depth, " and ",
                            b[rank - 2 + c.options().transposes_right], "; check a_trans and b_trans"));
  }
  for (const int side : {0, 1}) {
    if (c[side].nz && c[side].item == DType::float32) c.fail(kBadMatmul, "DT_FP32 cannot be in TILEOP_NZ format");
    if (!c[side].nz && c[side].shape.last() > kLongestRow) {
      c.fail(kBadMatmul, text("the last axis of ", c[side].shape, " is over ", kLongestRow));
    }
  }
  result.shape = a.with(rank - 2, a[rank - 2 + c.options().transposes_left])
                     .with(rank - 1, b[rank - 1 - c.options().transposes_right]);
  for (int axis = 0; axis < rank - 2; ++axis) {
    if (a[axis] != 1 && b[axis] != 1 && !agree(a[axis], b[axis])) {
      c.fail(kBadMatmul, text("the batch axes of ", a, " and ", b, " do not broadcast"));
    }
    if (a[axis] == 1) result.shape[axis] = b[axis];
  }
}

Dims matmul_extents(const Sizes& s) {
  const Dims& a = s.inputs[0];
  const Dims& b = s.inputs[1];
  const int rank = a.rank;
  Dims valid = a.with(rank - 2, a[rank - 2 + s.options().transposes_left])
                   .with(rank - 1, b[rank - 1 - s.options().transposes_right]);
  for (int axis = 0; axis < rank - 2; ++axis) {
    const bool broadcast = s.shape(0)[axis] == 1 || s.shape(1)[axis] == 1;
    valid[axis] = broadcast ? a[axis] * b[axis] : std::min(a[axis], b[axis]);
  }
  return valid;
}

Dims convolved(const Dims& input, const Dims& weight, const Instruction& instruction) {
  Dims result = input.with(1, weight[0]);
  for (int axis = 2; axis < input.rank; ++axis) {
    const Options& options = instruction.options;
    const Index room = input[axis] + options.before[axis - 2] + options.after[axis - 2] -
                       options.dilations[axis - 2] * (weight[axis] - 1) - 1;
    result[axis] = room < 0 ? 0 : room / options.strides[axis - 2] + 1;
  }
  return result;
}

void infer_convolve(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  c.require_same_item(0, 1);
  const Dims& input = c[0].shape;
  const Dims& weight = c[1].shape;
  if (input.rank != weight.rank || input.dynamic() || weight.dynamic() || input[1] != weight[1] * c.options().groups ||
      weight[0] % c.options().groups != 0 || !among(result.item, kFloats)) {
    c.fail(kBadMatmul,
           text("cannot convolve ", input, " with ", weight, " in ", c.options().groups, " groups into ", result.item));
  }
  result.shape = convolved(input, weight, instruction);
}

}  // namespace

namespace rules {

const Rule kBroadcast{infer_broadcast, broadcast_extents};
const Rule kPredicate{infer_predicate, broadcast_extents};
const Rule kWhere{infer_where, broadcast_extents};
const Rule kCast{infer_cast, broadcast_extents};
const Rule kReduce{infer_reduce, [](const Sizes& s) { return s.inputs[0].with(s.options().axis, 1); }};
const Rule kRank{infer_rank, rank_extents};
const Rule kMatmul{infer_matmul, matmul_extents};
const Rule kConvolve{infer_convolve, [](const Sizes& s) {
                       return convolved(s.inputs[0], s.shape(1).with(0, s.inputs[1][0]), s.instruction);
                     }};

}  // namespace rules
}  // namespace foothill::tile
