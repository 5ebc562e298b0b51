#include <numeric>

#include "tile/passes/passes.h"

namespace foothill::tile {
namespace {

// For each register, the lowest that instructions of these kinds link it to.
std::vector<int> groups(const Program& program, std::initializer_list<Kind> kinds) {
  std::vector<int> lowest(program.registers.size());
  std::iota(lowest.begin(), lowest.end(), 0);
  const auto root = [&](int id) {
    while (lowest[id] != id) id = lowest[id] = lowest[lowest[id]];
    return id;
  };
  each_instruction(program, 0, [&](const Instruction& instruction) {
    if (std::find(kinds.begin(), kinds.end(), instruction.op->kind) == kinds.end()) return;
    const int a = root(instruction.inputs[0]);
    const int b = root(instruction.results[0]);
    lowest[std::max(a, b)] = std::min(a, b);
  });
  for (int id = 0; id < std::ssize(lowest); ++id) lowest[id] = root(id);
  return lowest;
}

}  // namespace

void find_aliases(Program& program) {
  const std::size_t count = program.registers.size();
  program.family = groups(program, {Kind::bind, Kind::view, Kind::layout});
  program.relatives.assign(count, {});
  for (std::size_t id = 0; id < count; ++id) program.relatives[program.family[id]].push_back(static_cast<int>(id));

  program.identity = groups(program, {Kind::bind});
  std::vector<bool> read(count);
  std::vector<bool> written(count);
  each_instruction(program, 0, [&](const Instruction& instruction) {
    const Op& op = *instruction.op;
    if (op.kind == Kind::bind || op.kind == Kind::extent) return;
    for (std::size_t at = 0; at < instruction.inputs.size(); ++at) {
      const int identity = program.identity[instruction.inputs[at]];
      const bool target = at == 0 && stores(op.kind);
      if (target) written[identity] = true;
      if (!target || op.real != nullptr || op.name == "index_add" || instruction.options.combine != 0)
        read[identity] = true;
    }
  });
  for (const int identity : program.identity) {
    program.read.push_back(read[identity]);
    program.written.push_back(written[identity]);
  }
}

}  // namespace foothill::tile
