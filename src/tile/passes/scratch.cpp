#include <map>

#include "tile/passes/passes.h"

namespace foothill::tile {
namespace {

void check_unwritten(Program& program) {
  // By identity: whether anything but a declaration gives it contents.
  std::vector<bool> filled(program.registers.size());
  for (int id = 0; id < program.parameters; ++id) filled[program.identity[id]] = true;
  each_instruction(program, 0, [&](const Instruction& instruction) {
    if (instruction.op->kind == Kind::declare || instruction.op->kind == Kind::bind) return;
    for (const int result : instruction.results) filled[program.identity[result]] = true;
  });
  each_instruction(program, 0, [&](const Instruction& instruction) {
    if (instruction.op->kind == Kind::bind || instruction.op->kind == Kind::extent) return;
    for (const int input : instruction.inputs) {
      if (filled[program.identity[input]] || program.written[input]) continue;
      const Register& scratch = program.registers[input];
      reject(program, instruction.line, kBadProgram,
             text(title(scratch), " is read before any write: it is declared at ", place(program, scratch.line),
                  ", and all of ", scratch.shape,
                  " is unwritten. pypto.tensor has no contents; use pypto.zeros, or store into it first"));
    }
  });
}

void check_lost_stores(Program& program) {
  each_instruction(program, 0, [&](const Instruction& instruction) {
    if (!stores(instruction.op->kind)) return;
    const int target = instruction.inputs[0];
    if (program.identity[target] < program.parameters || program.read[target] ||
        program.family[target] >= program.parameters)
      return;
    add_warning(program.warnings, kLostValue, instruction.line,
                text("this stores into a view of ", title(program.registers[program.family[target]]),
                     ", which is a value of its own and is never read; store into the tensor itself, at offsets"));
  });
}

// The device orders whole tensors within a body, so a value that is read from one cannot be assembled back into it.
void check_cycles(Program& program, const Block& block) {
  std::vector<int> targets;
  for (const Instruction& instruction : block) {
    if (instruction.op->name == "assemble") targets.push_back(instruction.inputs[0]);
  }
  std::sort(targets.begin(), targets.end());
  std::map<int, std::map<int, int>>
      sources;  // for each register, the targets that it comes from and where they were read
  std::map<int, bool> made_here;
  for (const Instruction& instruction : block) {
    if (instruction.op->kind == Kind::loop) {
      sources.clear();
      made_here.clear();
    }
    if (instruction.op->name == "assemble" && sources[instruction.inputs[1]].contains(instruction.inputs[0])) {
      const int target = instruction.inputs[0];
      const std::string message =
          text(title(program.registers[target]), " is read at ", place(program, sources[instruction.inputs[1]][target]),
               " and the result is assembled back into it here, in one body, which ",
               made_here[target] ? "makes" : "can make",
               " a cycle in the device's graph; split the loop in two, or store into a second tensor");
      if (made_here[target]) reject(program, instruction.line, kBadProgram, message);
      add_warning(program.warnings, kShape, instruction.line, message);
    }
    std::map<int, int> found;
    for (const int input : instruction.inputs) {
      found.insert(sources[input].begin(), sources[input].end());
      if (std::binary_search(targets.begin(), targets.end(), input)) found.emplace(input, instruction.line);
    }
    for (const int result : instruction.results) {
      sources[result] = found;
      sources[result].erase(result);  // a move gives the name to a new tensor
      made_here[result] = instruction.op->kind != Kind::bind;
    }
  }
}

}  // namespace

void check_scratch(Program& program) {
  check_unwritten(program);
  check_lost_stores(program);
  for (const int block : reachable_blocks(program)) check_cycles(program, program.blocks[block]);
}

}  // namespace foothill::tile
