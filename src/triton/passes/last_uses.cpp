#include <set>

#include "triton/passes/passes.h"

namespace foothill::triton {
namespace {

void find_in(Block& block) {
  std::set<Id> own(block.arguments.begin(), block.arguments.end());
  for (const Instruction& each : block.instructions) own.insert(each.results.begin(), each.results.end());
  for (const Id id : block.yields) own.erase(id);
  for (auto each = block.instructions.rbegin(); each != block.instructions.rend(); ++each) {
    each->last_uses.clear();
    const auto use = [&](const std::vector<Id>& ids) {
      for (const Id id : ids) {
        if (own.erase(id) != 0) each->last_uses.push_back(id);
      }
    };
    const auto use_all = [&](const Instruction& user) {
      use(user.inputs);
      for (const Block& inner : user.blocks) use(inner.yields);
    };
    use(each->results);
    use_all(*each);
    for (Block& inner : each->blocks) {
      each_instruction(inner, use_all);
      find_in(inner);
    }
  }
}

}  // namespace

void find_last_uses(Program& program) { find_in(program.body); }

}  // namespace foothill::triton
