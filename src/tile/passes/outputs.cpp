#include <map>

#include "tile/ir/rules.h"
#include "tile/passes/passes.h"

namespace foothill::tile {
namespace {

// For each register, the instruction that makes it, if only one does.
std::vector<Instruction*> sole_makers(Program& program) {
  std::vector<Instruction*> makers(program.registers.size());
  std::vector<int> counts(program.registers.size());
  each_instruction(program, 0, [&](Instruction& instruction) {
    for (const int id : instruction.results) makers[id] = counts[id]++ == 0 ? &instruction : nullptr;
  });
  return makers;
}

// The declaration of the scratch that this moves into a parameter, after a reshape in place.
Instruction* moved_scratch(const Program& program, const Instruction& move, const std::vector<Instruction*>& makers) {
  if (move.op->name != "move") return nullptr;
  const Instruction* reshape = makers[move.inputs[1]];
  const Dims& given = program.registers[move.inputs[1]].shape;
  const Dims& wanted = program.registers[move.inputs[0]].shape;
  if (reshape == nullptr || reshape->op->name != "reshape_inplace" ||
      !std::equal(given.begin(), given.end(), wanted.begin(), wanted.end(), agree)) {
    return nullptr;
  }
  Instruction* scratch = makers[reshape->inputs[0]];
  const Block& body = program.blocks[0];
  const auto is_scratch = [&](const Instruction& each) { return &each == scratch && each.op->kind == Kind::declare; };
  return std::any_of(body.begin(), body.end(), is_scratch) ? scratch : nullptr;
}

}  // namespace

void place_outputs(Program& program) {
  const std::vector<Instruction*> makers = sole_makers(program);
  std::map<int, Instruction*> scratch_of;  // by parameter; null once it has any other use
  each_instruction(program, 0, [&](const Instruction& instruction) {
    for (const int id : instruction.inputs) {
      if (id >= program.parameters || instruction.op->kind == Kind::extent) continue;
      Instruction* scratch = moved_scratch(program, instruction, makers);
      if (Instruction*& known = scratch_of.emplace(id, scratch).first->second; known != scratch) known = nullptr;
    }
  });
  std::vector<bool> placed(program.registers.size());
  for (const auto& [parameter, scratch] : scratch_of) {
    if (scratch == nullptr || scratch->op->kind != Kind::declare) continue;
    placed[parameter] = true;
    scratch->op = &op_named("reshape_inplace");
    scratch->inputs = {parameter};
    if (!scratch->scalars.empty()) continue;
    for (const Index size : program.registers[scratch->results[0]].shape) {
      scratch->scalars.push_back(static_cast<int>(program.expressions.size()));
      program.expressions.push_back({Form::constant, size});
    }
  }
  for (Block& block : program.blocks) {
    std::erase_if(block, [&](const Instruction& each) { return stores(each.op->kind) && placed[each.inputs[0]]; });
  }
}

}  // namespace foothill::tile
