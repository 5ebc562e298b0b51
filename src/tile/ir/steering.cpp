#include "tile/ir/steering.h"

#include <algorithm>

#include "tile/ir/ops.h"

namespace foothill::tile {

std::map<int, int> steering_lines(const Program& program) {
  std::vector<int> lines(program.registers.size(), -1);  // by identity
  const auto line_of = [&](int id) -> int& { return lines[program.identity[id]]; };
  const auto steers = [&](const Instruction* instruction) {
    const Kind kind = instruction->op->kind;
    int line = kind == Kind::load ? instruction->line : stores(kind) ? line_of(instruction->inputs[0]) : -1;
    for (const int id : instruction->results) line = std::max(line, line_of(id));
    if (line < 0) return false;
    for (const int id : instruction->inputs) line_of(id) = line;
    return true;
  };
  std::vector<const Instruction*> undecided;
  each_instruction(program, 0, [&](const Instruction& instruction) { undecided.push_back(&instruction); });
  std::reverse(undecided.begin(), undecided.end());
  while (std::erase_if(undecided, steers) > 0) {
  }
  std::map<int, int> found;
  for (int id = 0; id < program.parameters; ++id) {
    if (line_of(id) >= 0) found[id] = line_of(id);
  }
  return found;
}

}  // namespace foothill::tile
