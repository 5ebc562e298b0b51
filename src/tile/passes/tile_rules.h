#pragma once

#include "tile/ir/rules.h"

// What the cores' buffers allow, on A2 and A3.
namespace foothill::tile {

// The instruction must have its tiling.
void check_vector_tile(Program& program, const Instruction& instruction, const Dims& domain,
                       const Generation& generation);
void check_cube_tile(Program& program, const Instruction& instruction, const Generation& generation);

}  // namespace foothill::tile
