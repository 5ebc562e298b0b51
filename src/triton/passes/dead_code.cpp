#include "triton/passes/dead_code.h"

#include "triton/passes/passes.h"

namespace foothill::triton {
namespace {

class Needs {
 public:
  Needs(const Program& program, bool (*is_wanted)(const Instruction&, int))
      : needed(program.types.size()), is_wanted_(is_wanted) {
    do {
      has_grown_ = false;
      visit(program.body);
    } while (has_grown_);
  }

  std::vector<bool> needed;

 private:
  void need(Id id) {
    if (id == kNone || needed[id]) return;
    needed[id] = true;
    has_grown_ = true;
  }

  void visit(const Block& block) {
    for (auto each = block.instructions.rbegin(); each != block.instructions.rend(); ++each) visit(*each);
  }

  void visit(const Instruction& each) {
    const bool is_used = std::ranges::any_of(each.results, [&](Id id) { return needed[id]; });
    if (!is_used && !has_effect(each)) return;
    if (is_control(each.op)) return visit_control(each, is_used);
    for (int input = 0; input < std::ssize(each.inputs); ++input) {
      if (is_used || is_wanted_(each, input)) need(each.inputs[input]);
    }
    for (const Block& combiner : each.blocks) {
      for (const Id id : combiner.yields) need(id);
      visit(combiner);
    }
  }

  void visit_control(const Instruction& each, bool is_used) {
    const std::size_t carried = each.results.size();
    const bool loops = is_loop(each.op);
    for (std::size_t at = 0; at < carried; ++at) {
      if (!needed[each.results[at]] && !(loops && needed[each.blocks[0].arguments[at]])) continue;
      need(each.blocks[0].yields[at]);
      need(loops ? each.inputs[at] : each.blocks[1].yields[at]);
      need(loops ? each.blocks[0].arguments[at] : kNone);
    }
    if (is_used || is_wanted_(each, 0)) {
      for (std::size_t at = loops ? carried : 0; at < each.inputs.size(); ++at) need(each.inputs[at]);
      if (each.op == Op::repeat) need(each.blocks[1].yields[0]);
    }
    for (const Block& inner : each.blocks) visit(inner);
  }

  bool (*is_wanted_)(const Instruction&, int);
  bool has_grown_ = false;
};

void drop_carried(Instruction& each, const std::vector<bool>& needed) {
  for (auto at = std::ssize(each.results) - 1; at >= 0; --at) {
    Block& first = each.blocks[0];
    if (needed[each.results[at]] || (is_loop(each.op) && needed[first.arguments[at]])) continue;
    const auto drop = [at](std::vector<Id>& ids) { ids.erase(ids.begin() + at); };
    drop(each.results);
    drop(first.yields);
    drop(is_loop(each.op) ? each.inputs : each.blocks[1].yields);
    if (is_loop(each.op)) drop(first.arguments);
  }
}

void sweep(Block& block, const std::vector<bool>& needed) {
  std::erase_if(block.instructions, [&](const Instruction& each) {
    return !has_effect(each) && std::ranges::none_of(each.results, [&](Id id) { return needed[id]; });
  });
  for (Instruction& each : block.instructions) {
    if (is_control(each.op)) drop_carried(each, needed);
    for (Id& id : each.inputs) id = id != kNone && needed[id] ? id : kNone;
    if (is_access(each.op) && !each.results.empty() && !needed[each.results[0]]) each.results.clear();
    for (Block& inner : each.blocks) sweep(inner, needed);
  }
}

}  // namespace

bool has_effect(const Instruction& instruction) {
  if (instruction.is_volatile || (instruction.op > Op::load && !is_control(instruction.op))) return true;
  return std::ranges::any_of(instruction.blocks,
                             [](const Block& inner) { return std::ranges::any_of(inner.instructions, has_effect); });
}

std::vector<bool> needed_for(const Program& program, bool (*is_wanted)(const Instruction&, int)) {
  return Needs(program, is_wanted).needed;
}

void drop_dead_code(Program& program) {
  sweep(program.body, needed_for(program, [](const Instruction&, int) { return true; }));
}

bool steers(const Instruction& each, int input) {
  return is_control(each.op) || (is_access(each.op) && input <= kMask);
}

void keep_control(Program& program) {
  const auto is_of_values = [](const Instruction& each) { return each.op == Op::check || each.op == Op::print; };
  std::erase_if(program.body.instructions, is_of_values);
  each_instruction(program.body, [&](Instruction& each) {
    for (Block& inner : each.blocks) std::erase_if(inner.instructions, is_of_values);
    each.is_volatile |= is_access(each.op);  // it takes time, and touches memory
  });
  sweep(program.body, needed_for(program, steers));
}

}  // namespace foothill::triton
