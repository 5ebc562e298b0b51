#pragma once

#include "triton/ir/program.h"

namespace foothill::triton {

void drop_dead_code(Program& program);

// Whether that input decides an address, a mask or the way through the program.
bool steers(const Instruction& instruction, int input);

}  // namespace foothill::triton
