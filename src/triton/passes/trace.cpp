#include <bit>
#include <set>
#include <utility>

#include "triton/passes/dead_code.h"
#include "triton/passes/passes.h"

namespace foothill::triton {
namespace {

unsigned long_axes(const Shape& shape) {
  unsigned axes = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) axes |= shape[axis] > 1 ? 1U << axis : 0;
  return axes;
}

// The bits of `axes` that lie at the ones of `from`, moved to the ones of `to`.
unsigned moved(unsigned axes, unsigned from, unsigned to) {
  unsigned result = 0;
  for (; from != 0; from &= from - 1, to &= to - 1) result |= (axes & from & -from) != 0 ? to & -to : 0;
  return result;
}

bool differs_in_ones(const Shape& a, const Shape& b) {
  const auto without_ones = [](const Shape& shape) {
    std::vector<Index> sizes;
    std::ranges::copy_if(shape.sizes(), std::back_inserter(sizes), [](Index size) { return size > 1; });
    return sizes;
  };
  return without_ones(a) == without_ones(b);
}

class Tracer {
 public:
  explicit Tracer(const Program& program) : forms(program.types.size()), origins(forms.size()), types_(program.types) {
    for (int id = 0; id < std::ssize(program.parameters); ++id) {
      if (types_[id].is_pointer) origins[id] = {id};
    }
    do {
      has_changed_ = false;
      each_instruction(program.body, [&](const Instruction& each) { visit(each); });
    } while (has_changed_);
  }

  std::vector<Form> forms;
  std::vector<std::set<int>> origins;

 private:
  void widen(Id id, Form form) {
    const Form joined{forms[id].varies | form.varies, forms[id].irregular | form.irregular};
    has_changed_ |= std::exchange(forms[id], joined) != joined;
  }

  void inherit(Id id, Id from) {
    for (const int origin : origins[from]) has_changed_ |= origins[id].insert(origin).second;
  }

  void flow(Id from, Id to) {
    widen(to, forms[from]);
    inherit(to, from);
  }

  void visit(const Instruction& each) {
    for (std::size_t at = 0; at < each.results.size(); ++at) {
      const Id result = each.results[at];
      if (is_control(each.op)) {
        const Id other = is_loop(each.op) ? each.inputs[at] : each.blocks[1].yields[at];
        for (const Id from : {other, each.blocks[0].yields[at]}) flow(from, result);
        if (is_loop(each.op)) flow(result, each.blocks[0].arguments[at]);
        continue;
      }
      widen(result, form_of(each, types_[result]));
      if (!types_[result].is_pointer) continue;
      if (each.op == Op::cast && !types_[each.inputs[0]].is_pointer)
        has_changed_ |= origins[result].insert(kNone).second;
      for (const Id input : each.inputs) inherit(result, input);
    }
  }

  Form form_of(const Instruction& each, const Type& type) const {
    const unsigned all = long_axes(type.shape);
    if (each.op <= Op::arange) return {all, 0};
    const Form first = forms[each.inputs[0]];
    if (each.op == Op::broadcast) return first;
    if (each.op == Op::reshape && first.varies == 0) return first;
    if (const Shape& from = types_[each.inputs[0]].shape; each.op == Op::reshape && differs_in_ones(from, type.shape))
      return {moved(first.varies, long_axes(from), all), moved(first.irregular, long_axes(from), all)};
    if (each.op == Op::permute) {
      Form form;
      for (int axis = 0; axis < type.shape.rank(); ++axis) {
        form.varies |= (first.varies >> each.numbers[axis] & 1U) << axis;
        form.irregular |= (first.irregular >> each.numbers[axis] & 1U) << axis;
      }
      return form;
    }
    if (!is_elementwise(each.op)) return {all, all};
    Form joined;
    for (const Id id : each.inputs) joined = {joined.varies | forms[id].varies, joined.irregular | forms[id].irregular};
    return is_regular(each, type, joined) ? joined : Form{joined.varies, joined.varies};
  }

  // Whether the result is regular along the axes that the inputs are.
  bool is_regular(const Instruction& each, const Type& type, Form joined) const {
    const DType from = types_[each.inputs[0]].item;
    if (from == DType::boolean) return each.op == Op::bit_and;
    if (!is_integer(from)) return false;
    const bool has_uniform = std::ranges::any_of(each.inputs, [&](Id id) { return forms[id].varies == 0; });
    if (is_comparison(each.op)) return has_uniform && std::has_single_bit(joined.varies) && each.op != Op::unequal;
    if (each.op == Op::multiply) return has_uniform;
    return each.op == Op::add || each.op == Op::subtract || each.op == Op::offset ||
           (each.op == Op::cast && is_integer(type.item));
  }

  const std::vector<Type>& types_;
  bool has_changed_ = false;
};

Lowering lowering_of(const Instruction& access, const Program& program, const std::vector<Form>& forms) {
  const unsigned irregular = forms[access.inputs[kAddress]].irregular;
  const unsigned last = std::bit_floor(long_axes(program.types[access.inputs[kAddress]].shape));
  if (irregular != 0) return (irregular & last) != 0 ? Lowering::elements : Lowering::rows;
  const Id mask = access.inputs[kMask];
  return mask != kNone && forms[mask].irregular != 0 ? Lowering::whole_block : Lowering::copy;
}

bool watches_memory(const Block& block) {
  bool watches = false;
  each_instruction(block, [&](const Instruction& each) { watches |= each.is_fence; });
  return watches;
}

}  // namespace

std::vector<Form> trace(Program& program) {
  Tracer traced(program);
  const std::vector<bool> steering = needed_for(program, steers);
  const std::vector<bool> deciding =
      needed_for(program, [](const Instruction& each, int) { return is_control(each.op); });
  each_instruction(program.body, [&](Instruction& each) {
    if (!is_access(each.op)) return;
    const std::set<int>& origins = traced.origins[each.inputs[kAddress]];
    each.origins.assign(origins.begin(), origins.end());
    each.lowering = lowering_of(each, program, traced.forms);
    each.steers = !each.results.empty() && steering[each.results[0]];
    each.is_fence = each.steers && deciding[each.results[0]] && (each.op == Op::atomic || each.is_volatile);
  });
  each_instruction(program.body, [&](Instruction& each) {
    each.polls = each.op == Op::repeat && std::ranges::any_of(each.blocks, watches_memory);
  });
  return std::move(traced.forms);
}

}  // namespace foothill::triton
