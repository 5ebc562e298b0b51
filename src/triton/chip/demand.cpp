#include "triton/chip/demand.h"

#include <set>

#include "tile/run/numbers.h"

namespace foothill::triton {

Demand::Demand(const Program& program, const std::vector<Form>& forms, bool has_box_select)
    : program_(program),
      forms_(forms),
      has_box_select_(has_box_select),
      makers_(forms.size()),
      sources_(forms.size()),
      for_vector_(forms.size()),
      for_cube_(forms.size()),
      is_otherwise_used_(forms.size()) {
  each_instruction(program.body, [&](const Instruction& each) {
    for (const Id id : each.inputs) {
      if (id != kNone && each.op != Op::multiply) is_otherwise_used_[id] = true;
    }
    for (std::size_t at = 0; at < each.results.size(); ++at) {
      const Id result = each.results[at];
      makers_[result] = &each;
      if (each.op == Op::branch) sources_[result] = {each.blocks[0].yields[at], each.blocks[1].yields[at]};
      if (!is_loop(each.op)) continue;
      sources_[result] = {each.blocks[0].arguments[at]};
      sources_[each.blocks[0].arguments[at]] = {each.inputs[at], each.blocks[0].yields[at]};
    }
  });
  each_instruction(program.body, [&](const Instruction& each) {
    const bool is_scalar =
        std::ranges::any_of(each.results, [&](Id id) { return program.types[id].shape.rank() == 0; });
    if (!is_control(each.op) && (is_access(each.op) || each.results.empty() || is_scalar)) want_inputs(each);
  });
  while (!pending_.empty()) {
    const Id id = pending_.back();
    pending_.pop_back();
    for (const Id source : sources_[id]) want(source);
    if (makers_[id] != nullptr && !is_control(makers_[id]->op)) want_inputs(*makers_[id]);
  }
}

void Demand::want(Id id) {
  if (id == kNone || for_vector_[id]) return;
  for_vector_[id] = true;
  pending_.push_back(id);
}

// The cube takes what is loaded, also transposed, straight from memory.
void Demand::want_for_cube(Id id) {
  Id source = id;
  while (makers_[source] != nullptr && (makers_[source]->op == Op::permute || makers_[source]->op == Op::reshape))
    source = makers_[source]->inputs[0];
  const Instruction* load = makers_[source];
  if (load == nullptr || load->op != Op::load || load->lowering != Lowering::copy) return want(id);
  for (; id != source; id = makers_[id]->inputs[0]) for_cube_[id] = true;
  for_cube_[source] = true;
}

void Demand::want_inputs(const Instruction& each) {
  for (int input = 0; input < std::ssize(each.inputs); ++input) {
    const Id id = each.inputs[input];
    if (id == kNone) continue;
    if (each.op == Op::dot && input < 2) {
      want_for_cube(id);
    } else if (is_access(each.op) &&
               (input == kAddress || (input == kMask && each.lowering != Lowering::whole_block))) {
      for (const Id leaf : leaves_of(id)) want(leaf);
    } else if (each.op != Op::select || input > 0 || !has_box_select_ || !is_box(id)) {
      want(id);
    }
  }
}

std::vector<Id> Demand::leaves_of(Id address) const {
  std::vector<Id> leaves;
  std::set<Id> seen;
  for (std::vector<Id> open{address}; !open.empty();) {
    const Id id = open.back();
    open.pop_back();
    if (forms_[id].irregular == 0 || !seen.insert(id).second) continue;
    const Instruction* maker = makers_[id];
    if (maker != nullptr && maker->op <= Op::reshape) {
      open.insert(open.end(), maker->inputs.begin(), maker->inputs.end());
    } else if (!program_.types[id].is_pointer) {
      leaves.push_back(id);
    }
  }
  return leaves;
}

std::optional<Index> Demand::constant(Id id) const {
  const Instruction* maker = makers_[id];
  if (maker == nullptr) return {};
  if (maker->op == Op::constant) return maker->integer;
  const bool passes = maker->op == Op::broadcast || maker->op == Op::reshape || maker->op == Op::cast;
  if (passes) return constant(maker->inputs[0]);
  if (maker->op != Op::multiply) return {};
  const auto left = constant(maker->inputs[0]);
  const auto right = left ? constant(maker->inputs[1]) : std::nullopt;
  return right ? std::optional(tile::times(*left, *right)) : std::nullopt;
}

std::optional<Index> Demand::step(Id id, int axis) const {
  if ((forms_[id].varies >> axis & 1U) == 0) return 0;
  if ((forms_[id].irregular >> axis & 1U) != 0) return {};
  const Instruction* maker = makers_[id];
  if (maker == nullptr || is_control(maker->op)) return step(sources_[id][0], axis);
  if (maker->op == Op::arange) return 1;
  const Id first = maker->inputs[0];
  if (maker->op == Op::permute) return step(first, static_cast<int>(maker->numbers[axis]));
  if (maker->op == Op::reshape) {
    const auto to = program_.types[id].shape.sizes();
    auto before = std::count_if(to.begin(), to.begin() + axis, [](Index size) { return size > 1; });
    int old = 0;
    while (program_.types[first].shape[old] == 1 || before-- > 0) ++old;
    return step(first, old);
  }
  if (maker->inputs.size() == 1) return step(first, axis);
  const Id second = maker->inputs[1];
  const bool scales = maker->op == Op::multiply;
  const auto a = scales && forms_[first].varies == 0 ? constant(first) : step(first, axis);
  const auto b = scales && forms_[first].varies != 0 ? constant(second) : step(second, axis);
  if (!a || !b) return {};
  if (scales) return tile::times(*a, *b);
  return tile::plus(*a, tile::times(*b, maker->op == Op::offset ? maker->integer : maker->op == Op::add ? 1 : -1));
}

}  // namespace foothill::triton
