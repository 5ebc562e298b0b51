#pragma once

#include "tile/ir/mistake.h"
#include "tile/ir/ops.h"

// The shape and type of each operator's result: static, and valid at run time.
namespace foothill::tile {

// An instruction that is being checked.
struct Checked {
  const Program& program;
  const Instruction& instruction;

  const Register& operator[](Index input) const { return program.registers[instruction.inputs[input]]; }
  const Options& options() const { return instruction.options; }
  [[noreturn]] void fail(std::string_view code, const std::string& message) const {
    reject(program, instruction.line, code, text('[', instruction.op->name, "] ", message));
  }
  void require_same_item(Index first, Index second) const;
};

// Refuses, or warns of, a first input or a cast whose type the device lacks.
void check_items(Program& program, const Instruction& instruction, DType result);

// Whether two static sizes can be equal.
constexpr bool agree(Index a, Index b) { return a == b || a == kDynamic || b == kDynamic; }

// The static shape, with its dynamic sizes taken from the valid ones.
Dims resolved(Dims shape, const Dims& valid);

// Where a reshape's valid elements lie in the new shape, if that is a box.
std::optional<Dims> reshaped_extents(const Dims& from, const Dims& valid, const Dims& to);
// The whole shape that a reshape gives. Its scalars are that shape, and then maybe a valid one.
Dims reshape_target(const Sizes& sizes);

// Where an instruction of the kind `assemble` aims its second input. That may overhang the first.
Box aim(const Sizes& sizes);

namespace rules {

extern const Rule kDeclare, kSame, kView, kReshape, kReinterpret, kPermute, kExpand, kConcat, kPad, kAssemble;
extern const Rule kBroadcast, kPredicate, kWhere, kCast, kReduce, kRank, kMatmul, kConvolve;
extern const Rule kGather, kSelect, kPages, kOneHot, kScatter, kScatterRows, kIndexAdd, kIndexPut;

}  // namespace rules

// Checks an instruction, gives it results unless it has them, and appends it to the block.
const Instruction& append(Program& program, int block, Instruction instruction, Register declared);

}  // namespace foothill::tile
