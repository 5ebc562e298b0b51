#pragma once

#include "tile/ir/mistake.h"
#include "tile/ir/ops.h"

// Shapes and types are checked as each instruction is appended; see ir/rules.h. Each pass throws Mistake for what the
// device would reject, and adds a warning for what it would merely get wrong or run slowly.
namespace foothill::tile {

// With `control`, a program computes only the run-time integers, and those in the same order.
enum class Wanted : std::uint8_t { values, control };

// Runs all that follow, in order.
void lower(Program& program, Wanted wanted, const Generation& generation);

// Every number in the program names something that exists.
void verify(const Program& program);

// Scratch that becomes an output by a reshape in place lives in that output from the start:
//
//   s = tensor                       s = reshape_inplace out
//   loop                             loop
//     assemble s v             ->      assemble s v
//     move out (reshape_inplace s)
void place_outputs(Program& program);

// Finds which registers may share memory, and which memory is stored into.
void find_aliases(Program& program);

// Scratch that is never written, and tensors that one body both reads and assembles into.
void check_scratch(Program& program);

// Removes what reaches nothing that is wanted.
void remove_dead_code(Program& program, Wanted wanted);

// Checks the tile settings against the cores' buffers, and cuts each instruction into tasks.
void tile(Program& program, const Generation& generation);

// Gathers row-wise instructions into chains, by moving what they do not feed ahead of them:
//
//   t = exp x            v = view y
//   v = view y     ->    t = exp x     chain of 2
//   u = add t v          u = add t v
void fuse(Program& program);

// Frees each register after its last use, and finds the loops whose iterations share nothing that changes.
void plan_buffers(Program& program);

// The sizes that an instruction's tiles cut up: for a matmul [batch..., m, n, k].
Dims domain_of(const Instruction& instruction, std::span<const Dims> inputs, const Dims& result);

}  // namespace foothill::tile
