#pragma once

#include <vector>

#include "launch/generation.h"
#include "triton/chip/need.h"
#include "triton/passes/passes.h"

// What a kernel needs of a core's own memory, as the vendor's compiler would plan it.
namespace foothill::triton {

// One for each space. It also gives the blocks their cycles, and says which loops overlap their rounds.
std::vector<Need> fit_on_chip(Program& program, const std::vector<Form>& forms, const Buffers& buffers, bool doubles);

}  // namespace foothill::triton
