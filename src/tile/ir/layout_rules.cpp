// Rules of the operators that name or move elements.
#include "tile/ir/rules.h"

namespace foothill::tile {
namespace {

// The scalars from `first` on, as valid sizes of the result.
Dims given_sizes(const Sizes& s, Dims shape, int first) {
  for (int axis = 0; axis < shape.rank; ++axis) {
    shape[axis] = std::clamp<Index>(s.scalars[first + axis], 0, shape[axis] == kDynamic ? kMaxElements : shape[axis]);
  }
  return shape;
}

Dims declared_extents(const Sizes& s) {
  const Dims& shape = s.result_shape();
  return shape.dynamic() && std::ssize(s.scalars) == shape.rank ? given_sizes(s, shape, 0) : resolved(shape, {});
}

void infer_same(const Program& program, const Instruction& instruction, Register& result) {
  const Register& input = Checked{program, instruction}[0];
  result = {input.item, input.shape, result.name, input.nz};
}

void infer_view(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  if (result.shape.rank != c[0].shape.rank) {
    c.fail(kBadValue, text("the shape ", result.shape, " must have as many axes as the tensor's, ", c[0].shape));
  }
  result = {c[0].item, result.shape, "", c[0].nz};
}

// The scalars are the offsets, and then maybe a valid shape.
Dims view_extents(const Sizes& s) {
  Dims valid = s.result_shape();
  if (std::ssize(s.scalars) > valid.rank) return given_sizes(s, valid, valid.rank);
  for (int axis = 0; axis < valid.rank; ++axis) {
    valid[axis] =
        std::clamp<Index>(s.inputs[0][axis] - s.scalars[axis], 0, valid[axis] == kDynamic ? kMaxElements : valid[axis]);
  }
  return valid;
}

void infer_reshape(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  if (!c[0].shape.dynamic() && !result.shape.dynamic() && c[0].shape.elements() != result.shape.elements()) {
    c.fail(kBadValue, text(c[0].shape, " has ", c[0].shape.elements(), " elements, but ", result.shape, " has ",
                           result.shape.elements()));
  }
  result = {c[0].item, result.shape, instruction.op->kind == Kind::bind ? c[0].name : "", c[0].nz};
}

Dims reshape_extents(const Sizes& s) {
  const Dims target = reshape_target(s);
  if (std::ssize(s.scalars) > target.rank) return given_sizes(s, target, target.rank);
  return reshaped_extents(resolved(s.shape(0), s.inputs[0]), s.inputs[0], target).value_or(target);
}

void infer_reinterpret(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  const Index last = c[0].shape.last();
  if (last != kDynamic && last * item_bits(c[0].item) % item_bits(result.item) != 0) {
    c.fail(kBadValue, text("a row of ", last, ' ', c[0].item, " is no whole number of ", result.item));
  }
  result.shape = c[0].shape;
  if (last != kDynamic) result.shape[result.shape.rank - 1] = last * item_bits(c[0].item) / item_bits(result.item);
}

Dims reinterpret_extents(const Sizes& s) {
  const auto bits = [&](int id) { return item_bits(s.program.registers[id].item); };
  const Dims& valid = s.inputs[0];
  return valid.with(valid.rank - 1, valid.last() * bits(s.instruction.inputs[0]) / bits(s.instruction.results[0]));
}

Dims permuted(const Dims& sizes, const Instruction& instruction) {
  Dims result;
  for (const Index axis : instruction.options.axes) result.push(sizes[axis]);
  return result;
}

void infer_permute(const Program& program, const Instruction& instruction, Register& result) {
  const Register& input = Checked{program, instruction}[0];
  result = {input.item, permuted(input.shape, instruction)};
}

void infer_expand(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  const Dims& shape = c[0].shape;
  bool fits = shape.rank == 0 || shape.rank == result.shape.rank;
  for (int axis = 0; fits && axis < shape.rank; ++axis)
    fits = shape[axis] == 1 || agree(shape[axis], result.shape[axis]);
  if (!fits) c.fail(kBadValue, text(shape, " cannot become ", result.shape, ": only axes of size 1 grow"));
  result.item = c[0].item;
}

Dims expand_extents(const Sizes& s) {
  Dims valid = s.result_shape();
  if (!s.scalars.empty()) return given_sizes(s, valid, 0);
  for (int axis = 0; axis < s.inputs[0].rank; ++axis) {
    if (s.shape(0)[axis] != 1 || s.inputs[0][axis] == 0) valid[axis] = s.inputs[0][axis];
  }
  return valid;
}

void infer_concat(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  const Index along = c.options().axis;
  result = {c[0].item, c[0].shape};
  for (Index input = 1; input < std::ssize(instruction.inputs); ++input) {
    c.require_same_item(0, input);
    const Dims& shape = c[input].shape;
    bool fits = shape.rank == result.shape.rank;
    for (int axis = 0; fits && axis < shape.rank; ++axis)
      fits = axis == along || agree(shape[axis], result.shape[axis]);
    if (!fits) c.fail(kBadValue, text(c[0].shape, " and ", shape, " differ off axis ", along));
    const bool known = shape[along] != kDynamic && result.shape[along] != kDynamic;
    result.shape[along] = known ? result.shape[along] + shape[along] : kDynamic;
  }
}

// Each input starts where the static shapes put it, and only the last may end early.
Dims concat_extents(const Sizes& s) {
  const Index along = s.options().axis;
  Dims valid = s.inputs.back();
  for (int input = 0; input + 1 < std::ssize(s.inputs); ++input) {
    for (int axis = 0; axis < valid.rank; ++axis) {
      if (axis != along) valid[axis] = std::min(valid[axis], s.inputs[input][axis]);
    }
    valid[along] += resolved(s.shape(input), s.inputs[input])[along];
  }
  return valid;
}

void infer_pad(const Program& program, const Instruction& instruction, Register& result) {
  const Checked c{program, instruction};
  if (c[0].shape.dynamic())
    c.fail(kBadValue, text("needs a static shape, but got ", c[0].shape, "; take a view first"));
  result.item = c[0].item;
}

void infer_assemble(const Program& program, const Instruction& instruction, Register& /*result*/) {
  const Checked c{program, instruction};
  c.require_same_item(0, 1);
  if (c[0].shape.rank != c[1].shape.rank) {
    c.fail(kBadValue, text("cannot store ", c[1].shape, " into ", title(c[0]), ", which has ", c[0].shape.rank,
                           " axes; reshape the value to as many"));
  }
}

}  // namespace

Box aim(const Sizes& sizes) {
  const Dims& target = sizes.inputs[0];
  const Dims& value = sizes.inputs[1];
  Dims origin = Dims::filled(target.rank, 0);
  for (int axis = 0; axis < std::ssize(sizes.scalars); ++axis) origin[axis] = sizes.scalars[axis];
  // A move gives no offsets, and fills its target in order if the shapes differ.
  const bool refills = sizes.scalars.empty() && (value.rank != target.rank || value.elements() == target.elements());
  return Box::at(origin, refills ? target : value);
}

Dims reshape_target(const Sizes& sizes) {
  const Dims target = given_sizes(sizes, sizes.result_shape(), 0);
  const Dims source = resolved(sizes.shape(0), sizes.inputs[0]);
  double elements = 1;
  for (const Index size : target) elements *= static_cast<double>(size);
  if (elements != static_cast<double>(source.elements())) {
    reject(sizes.program, sizes.instruction.line, kBadValue, text("[reshape] ", source, " cannot become ", target));
  }
  return target;
}

std::optional<Dims> reshaped_extents(const Dims& from, const Dims& valid, const Dims& to) {
  if (valid == from) return to;
  Dims result = Dims::filled(to.rank, 1);
  // Runs of axes with equal products correspond. In each, the valid elements must be its first so many.
  for (int in = 0, out = 0; in < from.rank;) {
    const int first = out;
    Index have = 1;
    Index want = 1;
    Index count = 1;
    do {
      if (have <= want && in < from.rank) {
        if (count > 1 && valid[in] != from[in]) return std::nullopt;
        count *= valid[in];
        have *= from[in++];
      } else if (out < to.rank) {
        want *= to[out++];
      } else {
        return std::nullopt;
      }
    } while (have != want);
    if (count == 0 && out == first) result[std::min(first, to.rank - 1)] = 0;
    for (int axis = out - 1; axis >= first; --axis) {
      if (count == 0) {
        result[axis] = axis == first ? 0 : to[axis];
        continue;
      }
      if (count > to[axis] && count % to[axis] != 0) return std::nullopt;
      result[axis] = std::min(count, to[axis]);
      count /= result[axis];
    }
  }
  return result.elements() == valid.elements() ? std::optional(result) : std::nullopt;
}

namespace rules {

const Rule kDeclare{nullptr, declared_extents};
const Rule kSame{infer_same, [](const Sizes& s) { return s.inputs[0]; }};
const Rule kView{infer_view, view_extents};
const Rule kReshape{infer_reshape, reshape_extents};
const Rule kReinterpret{infer_reinterpret, reinterpret_extents};
const Rule kPermute{infer_permute, [](const Sizes& s) { return permuted(s.inputs[0], s.instruction); }};
const Rule kExpand{infer_expand, expand_extents};
const Rule kConcat{infer_concat, concat_extents};
const Rule kPad{infer_pad, declared_extents};
const Rule kAssemble{infer_assemble};

}  // namespace rules
}  // namespace foothill::tile
