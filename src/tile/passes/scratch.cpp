#include <map>
#include <set>
#include <utility>

#include "tile/passes/passes.h"

namespace foothill::tile {
namespace {

// By identity: the declared register whose lack of contents it has, or -1 if anything gives it some.
std::vector<int> find_unwritten(const Program& program) {
  std::vector<int> scratch(program.registers.size());
  for (int id = 0; id < std::ssize(scratch); ++id)
    scratch[id] = id < program.parameters || program.written[id] ? -1 : id;
  for (bool changed = true; std::exchange(changed, false);) {
    each_instruction(program, 0, [&](const Instruction& instruction) {
      const Kind kind = instruction.op->kind;
      if (kind == Kind::declare || kind == Kind::bind) return;
      const int source = kind == Kind::view ? scratch[program.identity[instruction.inputs[0]]] : -1;
      for (const int result : instruction.results) {
        int& own = scratch[program.identity[result]];
        changed |= source < 0 && own >= 0;
        own = std::min(own, source);
      }
    });
  }
  return scratch;
}

void check_unwritten(Program& program) {
  const std::vector<int> unwritten = find_unwritten(program);
  each_instruction(program, 0, [&](const Instruction& instruction) {
    const Kind kind = instruction.op->kind;
    const auto& results = instruction.results;
    const bool unused =
        !results.empty() && std::ranges::none_of(results, [&](int id) { return bool{program.read[id]}; });
    if (unused || kind == Kind::bind || kind == Kind::view || kind == Kind::extent) return;
    for (const int input : instruction.inputs) {
      if (unwritten[program.identity[input]] < 0) continue;
      const Register& scratch = program.registers[unwritten[program.identity[input]]];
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

// The device orders whole tensors within a body, so a value that is read from one cannot be assembled back into it,
// unless an earlier body has made or stored into that tensor.
void check_cycles(Program& program, const Block& block, const std::map<int, const Instruction*>& first_stores) {
  std::vector<int> targets;
  std::set<int> fresh_parameters;
  for (const Instruction& instruction : block) {
    if (instruction.op->name != "assemble") continue;
    const int target = targets.emplace_back(instruction.inputs[0]);
    if (target < program.parameters && first_stores.at(target) == &instruction) fresh_parameters.insert(target);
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
      if (fresh_parameters.contains(target)) add_warning(program.warnings, kShape, instruction.line, message);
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
  std::map<int, const Instruction*> first_stores;
  each_instruction(program, 0, [&](const Instruction& instruction) {
    if (stores(instruction.op->kind)) first_stores.emplace(instruction.inputs[0], &instruction);
  });
  for (const int block : reachable_blocks(program)) check_cycles(program, program.blocks[block], first_stores);
}

}  // namespace foothill::tile
