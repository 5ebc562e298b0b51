#pragma once

#include "triton/ir/program.h"

namespace foothill::triton {

// What can be told of a value before the kernel runs. Bit i stands for axis i.
struct Form {
  unsigned varies = 0;     // the axes along which it does
  unsigned irregular = 0;  // those of them along which it is no base plus steps; a mask that has none is a box
  bool operator==(const Form&) const = default;
};

// Computes equal values once, moves what a loop does not change ahead of it, and drops what nothing needs.
void simplify(Program& program);

// Leaves only what decides the addresses, the masks and the way through the program.
void keep_control(Program& program);

// Gives each access its origins and its lowering, and says which accesses steer and which loops poll.
std::vector<Form> trace(Program& program);

// The last of the passes that move instructions; the others look only at the body.
void split_prologue(Program& program);

void find_last_uses(Program& program);

// Whether each value is needed for what `is_wanted(instruction, input)` says of the inputs of instructions with
// effects.
std::vector<bool> needed_for(const Program& program, bool (*is_wanted)(const Instruction&, int));

// Whether it does more than give results.
bool has_effect(const Instruction& instruction);

}  // namespace foothill::triton
