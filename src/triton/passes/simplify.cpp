// The vendor's compiler does the same before it plans memory, so these also decide what is live.
#include <bit>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "triton/passes/dead_code.h"
#include "triton/passes/passes.h"

namespace foothill::triton {
namespace {

bool is_pure(const Instruction& each) { return each.op < Op::load && each.blocks.empty(); }

class Sharing {
 public:
  explicit Sharing(Program& program) : program_(program), same_as_(program.types.size()), makers_(same_as_.size()) {
    std::iota(same_as_.begin(), same_as_.end(), 0);
    visit(program.body, {});
  }

 private:
  using Key =
      std::tuple<Op, std::vector<Id>, std::string, Op, int, std::vector<Index>, Index, Index, bool, bool, std::string>;
  using Known = std::map<Key, std::vector<Id>>;

  Key key_of(const Instruction& each) const {
    std::vector<Id> inputs = each.inputs;
    if (each.op == Op::add || each.op == Op::multiply || (each.op >= Op::maximum && each.op <= Op::bit_xor))
      std::ranges::sort(inputs);
    return {each.op,      inputs,       describe(program_.types[each.results[0]]), each.combine,     each.axis,
            each.numbers, each.integer, std::bit_cast<Index>(each.real),           each.is_reversed, each.is_clamped,
            each.text};
  }

  void rename(std::vector<Id>& ids) const {
    for (Id& id : ids) id = id == kNone ? kNone : same_as_[id];
  }

  bool is_constant(Id id, int value) const {
    const Instruction* maker = makers_[id];
    if (maker != nullptr && maker->op == Op::broadcast) return is_constant(maker->inputs[0], value);
    return maker != nullptr && maker->op == Op::constant && maker->real == value;
  }

  // The input that it gives unchanged, if any.
  Id identity(const Instruction& each) const {
    const std::vector<Id>& in = each.inputs;
    const Type& type = program_.types[each.results[0]];
    if (each.op >= Op::maximum && each.op <= Op::bit_or && in[0] == in[1]) return in[0];
    if (each.op == Op::select && in[1] == in[2]) return in[1];
    for (int side = 0; side < 2; ++side) {
      if (each.op == Op::multiply && is_constant(in[side], 1)) return in[1 - side];
      if (each.op == Op::add && is_integer(type.item) && is_constant(in[side], 0)) return in[1 - side];
    }
    const Instruction* maker = each.op == Op::cast ? makers_[in[0]] : nullptr;
    if (maker == nullptr || maker->op != Op::cast || each.is_clamped || maker->is_clamped || type.is_pointer)
      return kNone;
    const Type& first = program_.types[maker->inputs[0]];
    const DType between = program_.types[in[0]].item;
    const bool is_exact = item_bytes(between) > item_bytes(first.item) && is_integer(between) == is_integer(first.item);
    return first.item == type.item && !first.is_pointer && is_exact ? maker->inputs[0] : kNone;
  }

  // A variable that only dead code assigns to is not carried.
  void pass_through(const Instruction& each) {
    for (std::size_t at = 0; at < each.results.size(); ++at) {
      const Block& body = each.blocks[0];
      if (body.yields[at] == body.arguments[at])
        same_as_[body.arguments[at]] = same_as_[each.results[at]] = each.inputs[at];
    }
  }

  void visit(Block& block, Known known) {
    for (Instruction& each : block.instructions) {
      rename(each.inputs);
      if (is_loop(each.op)) pass_through(each);
      for (Block& inner : each.blocks) visit(inner, known);
      if (!is_pure(each)) continue;
      makers_[each.results[0]] = &each;
      if (const Id same = identity(each); same != kNone) {
        same_as_[each.results[0]] = same;
        continue;
      }
      const std::vector<Id>& first = known.try_emplace(key_of(each), each.results).first->second;
      for (std::size_t at = 0; at < first.size(); ++at) same_as_[each.results[at]] = first[at];
    }
    rename(block.yields);
  }

  Program& program_;
  std::vector<Id> same_as_;
  std::vector<const Instruction*> makers_;
};

void hoist(Block& block) {
  std::vector<Instruction> all;
  for (Instruction& each : block.instructions) {
    for (Block& inner : each.blocks) hoist(inner);
    if (is_loop(each.op)) {
      Block& body = each.blocks[0];
      std::set<Id> changing(body.arguments.begin(), body.arguments.end());
      std::vector<Instruction> kept;
      for (Instruction& inner : body.instructions) {
        const bool stays =
            !is_pure(inner) || std::ranges::any_of(inner.inputs, [&](Id id) { return changing.contains(id); });
        if (stays) changing.insert(inner.results.begin(), inner.results.end());
        (stays ? kept : all).push_back(std::move(inner));
      }
      body.instructions = std::move(kept);
    }
    all.push_back(std::move(each));
  }
  block.instructions = std::move(all);
}

// `sum + dot(a, b)` becomes `dot(a, b, sum)`.
void accumulate(Block& block, const std::vector<int>& uses) {
  std::map<Id, const Instruction*> products;
  for (Instruction& each : block.instructions) {
    for (Block& inner : each.blocks) accumulate(inner, uses);
    if (each.op == Op::dot && each.inputs[2] == kNone && uses[each.results[0]] == 1) products[each.results[0]] = &each;
    for (int side = 0; side < 2 && each.op == Op::add; ++side) {
      const auto product = products.find(each.inputs[side]);
      if (product == products.end()) continue;
      Instruction sum = *product->second;
      sum.inputs[2] = each.inputs[1 - side];
      sum.results = each.results;
      each = std::move(sum);
    }
  }
}

std::vector<int> count_uses(const Program& program) {
  std::vector<int> uses(program.types.size());
  const auto count = [&](const std::vector<Id>& ids) {
    for (const Id id : ids) {
      if (id != kNone) ++uses[id];
    }
  };
  each_instruction(program.body, [&](const Instruction& each) {
    count(each.inputs);
    for (const Block& inner : each.blocks) count(inner.yields);
  });
  return uses;
}

}  // namespace

void split_prologue(Program& program) {
  std::set<Id> varying;
  std::vector<Instruction> body;
  for (Instruction& each : program.body.instructions) {
    const bool varies = each.op == Op::program_id || each.op > Op::flip ||
                        std::ranges::any_of(each.inputs, [&](Id id) { return varying.contains(id); });
    if (varies) varying.insert(each.results.begin(), each.results.end());
    (varies ? body : program.prologue.instructions).push_back(std::move(each));
  }
  program.body.instructions = std::move(body);
}

void simplify(Program& program) {
  const Sharing first(program);
  drop_dead_code(program);
  accumulate(program.body, count_uses(program));
  hoist(program.body);
  const Sharing again(program);
  drop_dead_code(program);
}

}  // namespace foothill::triton
