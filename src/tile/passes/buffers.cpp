#include <set>

#include "tile/passes/passes.h"

namespace foothill::tile {
namespace {

// From the body inwards: a block, and an instruction in it.
using Path = std::vector<std::pair<int, int>>;

// Of a register or a variable.
struct Life {
  Path first;         // its first mention
  Path last;          // cut to the innermost block that holds every mention
  bool starts_fresh;  // the first mention only sets it

  // If so, no value of it outlives one run of that block.
  bool local() const { return starts_fresh && first.size() == last.size(); }
  bool inside(int block) const {
    return local() && std::any_of(last.begin(), last.end(), [&](const auto& step) { return step.first == block; });
  }
};

class Lives {
 public:
  explicit Lives(const Program& program)
      : program_(program), registers(program.registers.size()), variables(program.variables) {
    for (int id = 0; id < program.parameters; ++id) registers[id] = {{{0, 0}}, {{0, 0}}, false};
    walk(0);
  }

 private:
  void mention(Life& life, bool sets) {
    if (life.first.empty()) life = {path_, path_, sets};
    std::size_t shared = 0;
    while (shared < std::min(life.last.size(), path_.size()) && life.last[shared].first == path_[shared].first)
      ++shared;
    life.last.assign(path_.begin(), path_.begin() + static_cast<Index>(shared));
  }

  void walk(int block) {
    for (int at = 0; at < std::ssize(program_.blocks[block]); ++at) {
      const Instruction& instruction = program_.blocks[block][at];
      path_.emplace_back(block, at);
      for (const int id : instruction.inputs) mention(registers[id], false);
      for (const int id : variables_read(program_, instruction)) mention(variables[id], false);
      for (const int id : instruction.results) mention(registers[id], true);
      if (instruction.variable >= 0) mention(variables[instruction.variable], true);
      for (const int inner : instruction.blocks) walk(inner);
      path_.pop_back();
    }
  }

  const Program& program_;
  Path path_;

 public:
  std::vector<Life> registers;
  std::vector<Life> variables;
};

double work_of(const Program& program, int block) {
  constexpr double kUnknownCount = 8;  // for an inner loop, or a dynamic axis
  constexpr double kInterpreting = 1000;
  double work = 0;
  for (const Instruction& instruction : program.blocks[block]) {
    for (const int inner : instruction.blocks)
      work += work_of(program, inner) * (instruction.op->kind == Kind::loop ? kUnknownCount : 1);
    if (!is_work(instruction.op->kind)) continue;
    double elements = 1;
    for (const Index size :
         program.registers[stores(instruction.op->kind) ? instruction.inputs[1] : instruction.results[0]].shape) {
      elements *= size == kDynamic ? kUnknownCount : static_cast<double>(size);
    }
    work += kInterpreting + elements * (is_cube(instruction.op->kind) ? 16 : 1);
  }
  return work;
}

std::optional<Sharing> sharing_of(const Program& program, const Lives& lives, int body) {
  std::set<int> reads;
  std::set<int> writes;
  std::set<int> own_targets;  // identities
  bool independent = true;
  each_instruction(program, body, [&](const Instruction& instruction) {
    for (const int id : instruction.results) independent &= lives.registers[id].inside(body);
    if (instruction.variable >= 0) independent &= lives.variables[instruction.variable].inside(body);
    for (std::size_t at = 0; at < instruction.inputs.size(); ++at) {
      const int id = instruction.inputs[at];
      const bool target = at == 0 && stores(instruction.op->kind);
      if (lives.registers[id].inside(body)) {
        if (target) own_targets.insert(program.identity[id]);
      } else if (target) {
        independent &= instruction.op->name == "assemble";
        writes.insert(id);
      } else {
        reads.insert(id);
      }
    }
  });
  for (const int id : reads) independent &= !own_targets.contains(program.identity[id]);
  if (!independent) return std::nullopt;
  return Sharing{{reads.begin(), reads.end()}, {writes.begin(), writes.end()}, work_of(program, body)};
}

}  // namespace

void plan_buffers(Program& program) {
  const Lives lives(program);
  each_instruction(program, 0, [&](Instruction& instruction) {
    if (instruction.op->kind == Kind::loop) instruction.independent = sharing_of(program, lives, instruction.blocks[0]);
  });
  for (int id = 0; id < std::ssize(program.registers); ++id) {
    const Life& life = lives.registers[id];
    if (!life.first.empty() && life.local())
      program.blocks[life.last.back().first][life.last.back().second].releases.push_back(id);
  }
}

}  // namespace foothill::tile
