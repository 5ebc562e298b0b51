#include "tile/passes/passes.h"

namespace foothill::tile {

void verify(const Program& program) {
  std::vector<bool> defined(program.registers.size());
  std::fill_n(defined.begin(), program.parameters, true);
  each_instruction(program, 0, [&](const Instruction& instruction) {
    const Kind kind = instruction.op->kind;
    const auto require = [&](bool holds, const char* problem) {
      if (!holds) reject(program, instruction.line, kBadProgram, text('[', instruction.op->name, "] ", problem));
    };
    for (const int input : instruction.inputs) require(defined.at(input), "uses a tensor that nothing before it makes");
    for (const int result : instruction.results) defined.at(result) = true;
    for (const int scalar : instruction.scalars)
      require(scalar < std::ssize(program.expressions), "uses an unknown scalar");
    require(std::ssize(instruction.blocks) == (kind == Kind::loop     ? 1
                                               : kind == Kind::branch ? 2
                                                                      : 0),
            "has a wrong body");
    const bool sets = kind == Kind::loop || kind == Kind::set || kind == Kind::load || kind == Kind::extent;
    require(sets == (instruction.variable >= 0) && instruction.variable < program.variables, "sets a wrong variable");
    if (kind == Kind::assemble) {
      require(program.registers[instruction.inputs[0]].item == program.registers[instruction.inputs[1]].item,
              "stores another type");
    }
    if (kind != Kind::bind && kind != Kind::view) return;
    const Register& from = program.registers[instruction.inputs[0]];
    const Register& to = program.registers[instruction.results[0]];
    const bool copies = instruction.op->name == "bind" || instruction.op->name == "clone";
    require(!copies || (from.item == to.item && from.shape == to.shape), "changes the type of a register");
  });
}

}  // namespace foothill::tile
