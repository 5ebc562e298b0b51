#include "tile/ir/program.h"

#include <set>

namespace foothill::tile {

std::vector<int> reachable_blocks(const Program& program) {
  std::vector<int> blocks{0};
  each_instruction(program, 0, [&](const Instruction& instruction) {
    blocks.insert(blocks.end(), instruction.blocks.begin(), instruction.blocks.end());
  });
  return blocks;
}

std::vector<int> variables_read(const Program& program, const Instruction& instruction) {
  std::vector<int> variables;
  std::vector<int> pending = instruction.scalars;
  std::set<int> seen;
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    const Expression& expression = program.expressions[id];
    if (expression.form == Form::constant || !seen.insert(id).second) continue;
    (expression.form == Form::variable ? variables : pending).push_back(static_cast<int>(expression.left));
    if (expression.form != Form::variable) pending.push_back(static_cast<int>(expression.right));
  }
  return variables;
}

}  // namespace foothill::tile
