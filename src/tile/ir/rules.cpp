// What every instruction must satisfy.
#include "tile/ir/rules.h"

namespace foothill::tile {
namespace {

void check_inputs(const Checked& c) {
  const Op& op = *c.instruction.op;
  if (std::ssize(c.instruction.inputs) < op.inputs) c.fail(kBadProgram, text("takes ", op.inputs, " tensors"));
  if (op.kind < Kind::elementwise || op.kind > Kind::rearrange || c.instruction.author != Author::user) return;
  for (Index input = 0; input < std::ssize(c.instruction.inputs); ++input) {
    if (c[input].nz) c.fail(kBadValue, title(c[input]) + " is in TILEOP_NZ format, which only matmul reads");
  }
}

void check_result(const Checked& c, const Register& result) {
  double elements = 1;
  for (const Index size : result.shape) {
    if (size < 1 && size != kDynamic) c.fail(kBadValue, text("a tensor cannot be empty, but this is ", result.shape));
    elements *= static_cast<double>(std::max<Index>(size, 1));
  }
  if (elements > kMaxElements && c.instruction.op->kind != Kind::bind) {
    c.fail(kBadValue, text(result.shape, " has more than 2^31 - 1 elements"));
  }
}

}  // namespace

Dims resolved(Dims shape, const Dims& valid) {
  for (int axis = 0; axis < shape.rank; ++axis) shape[axis] = shape[axis] == kDynamic ? valid[axis] : shape[axis];
  return shape;
}

const Instruction& append(Program& program, int block, Instruction instruction, Register declared) {
  const Op& op = *instruction.op;
  const Checked checked{program, instruction};
  check_inputs(checked);
  if (!instruction.inputs.empty()) check_items(program, instruction, declared.item);
  if (op.rule != nullptr && op.rule->infer != nullptr) op.rule->infer(program, instruction, declared);
  if (!is_control(op.kind) && !stores(op.kind) && instruction.results.empty()) {
    check_result(checked, declared);
    declared.line = instruction.line;
    instruction.results.push_back(static_cast<int>(program.registers.size()));
    program.registers.push_back(declared);
    if (op.rule == &rules::kRank) {
      instruction.results.push_back(static_cast<int>(program.registers.size()));
      program.registers.push_back({DType::int32, declared.shape});
    }
  }
  return program.blocks.at(block).emplace_back(std::move(instruction));
}

}  // namespace foothill::tile
