#include "tile/passes/passes.h"

namespace foothill::tile {

void remove_dead_code(Program& program, Wanted wanted) {
  std::vector<bool> live(program.registers.size());  // by identity, for stores
  std::vector<bool> used(program.registers.size());
  std::vector<bool> used_variable(program.variables);
  for (int id = 0; id < program.parameters; ++id) live[program.identity[id]] = wanted == Wanted::values;
  const auto needed = [&](const Instruction& instruction) {
    const Kind kind = instruction.op->kind;
    if (kind == Kind::set) return bool{used_variable[instruction.variable]};
    if (stores(kind)) return bool{live[program.identity[instruction.inputs[0]]]};
    return is_control(kind) ||
           std::any_of(instruction.results.begin(), instruction.results.end(), [&](int id) { return used[id]; });
  };

  std::vector<const Instruction*> undecided;
  each_instruction(program, 0, [&](const Instruction& instruction) { undecided.push_back(&instruction); });
  std::reverse(undecided.begin(), undecided.end());  // so that only what a loop carries takes another round
  const auto keep = [&](const Instruction* instruction) {
    if (!needed(*instruction)) return false;
    for (const int input : instruction->inputs) {
      used[input] = true;
      // No store changes a parameter's size.
      if (instruction->op->kind != Kind::extent || input >= program.parameters) live[program.identity[input]] = true;
    }
    for (const int variable : variables_read(program, *instruction)) used_variable[variable] = true;
    return true;
  };
  while (std::erase_if(undecided, keep) > 0) {
  }
  for (const int block : reachable_blocks(program)) {
    std::erase_if(program.blocks[block], [&](const Instruction& instruction) { return !needed(instruction); });
  }
}

}  // namespace foothill::tile
