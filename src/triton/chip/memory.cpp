// Follows the kernel through the device's units.
#include "triton/chip/memory.h"

#include <cmath>
#include <map>

#include "triton/chip/cycles.h"
#include "triton/chip/demand.h"
#include "triton/chip/vector_unit.h"

namespace foothill::triton {
namespace {

constexpr Index kFractal = 16;

Index round_up(Index size, Index unit) { return (size + unit - 1) / unit * unit; }

bool has_op(const Block& block, Op op) {
  bool found = false;
  each_instruction(block, [&](const Instruction& each) { found |= each.op == op; });
  return found;
}

class Lowerer {
 public:
  Lowerer(Program& program, const std::vector<Form>& forms, bool is_sparing)
      : types_(program.types),
        demand_(program, forms, is_sparing),
        is_sparing_(is_sparing),
        has_dot_(has_op(program.body, Op::dot)),
        // Beside a cube, two vector cores take half of each block.
        unit_(layout, has_dot_ ? 0.5 : 1, is_sparing),
        held_(types_.size()),
        on_cube_(types_.size(), kNone) {
    for (std::size_t id = 0; id < types_.size(); ++id) held_[id].item = types_[id].item;
    lower(program.body);
  }

  Layout layout;
  // Of L1 and L0C, by Space. The compiler need keep nothing there from one product to the next.
  std::array<Index, 3> of_one_product{};

 private:
  void lower(Block& block) {
    block.cycles = {};
    block.cube_flops = block.vector_ops = 0;
    const auto outer_casts = casts_;
    bool hands_over = false;
    for (Instruction& each : block.instructions) {
      unit_.begin(block, each.results.empty() ? kNone : each.results[0], each.line);
      block.cycles.serial += each.op == Op::constant ? 0 : 1;
      crosses_ = false;
      if (is_control(each.op)) {
        control(each, block);
        continue;
      }
      if (is_access(each.op)) {
        access(each);
      } else if (each.op == Op::dot) {
        dot(each, block);
      } else if (!each.results.empty()) {
        compute(each, block);
      }
      hands_over |= crosses_;
    }
    if (hands_over) block.cycles.serial += kHandOverCycles;
    casts_ = outer_casts;
  }

  // In the vector unit's buffer, as that type. Each cast is made once.
  Held as(Id id, DType item) {
    if (const auto known = casts_.find({id, item}); known != casts_.end()) return known->second;
    if (on_cube_[id] != kNone && held_[id].room == kNone && item != types_[id].item)
      return casts_[{id, item}] = unit_.cast(own(id), item);
    if (on_cube_[id] != kNone && held_[id].room == kNone) {
      crosses_ = true;
      layout.next_step();
      return casts_[{id, item}] = unit_.fresh(item, types_[id].shape);
    }
    const bool is_by_way_of_fp32 =
        held_[id].item == DType::bfloat16 && item != DType::bfloat16 && item != DType::float32;
    const Held from = is_by_way_of_fp32 ? as(id, DType::float32) : held_[id];
    return casts_[{id, item}] = unit_.cast(from, item);
  }
  Held own(Id id) { return as(id, types_[id].item); }
  Held whole(Id id, DType item) { return unit_.expand(as(id, item), types_[id].shape); }
  Held whole(Id id) { return whole(id, types_[id].item); }

  void compute(const Instruction& each, Block& block) {
    const Id result = each.results[0];
    const Type& type = types_[result];
    if (each.op == Op::constant) held_[result].is_constant = true;
    if (each.op < Op::arange) return;
    if (each.op == Op::arange) {
      if (demand_.is_for_vector(result)) held_[result] = unit_.step_to(type.shape, {}, type.item, false, 0);
      return;
    }
    const Id first = each.inputs[0];
    const bool narrows_product = each.op == Op::cast && is_real(type.item) && on_cube_[first] != kNone &&
                                 demand_.maker(first) != nullptr && demand_.maker(first)->op != Op::load;
    if (narrows_product || demand_.is_for_cube(result)) on_cube_[result] = on_cube_[first];
    const bool is_wanted =
        type.shape.rank() == 0 || std::ranges::any_of(each.results, [&](Id id) { return demand_.is_for_vector(id); });
    if (narrows_product || !is_wanted) return;
    held_[result] = is_elementwise(each.op) ? elementwise(each, type)
                    : each.op < Op::reduce  ? rearranged(each, type)
                                            : reduced(each, type, block);
    if (type.shape.rank() == 0 && !held_[result].is_constant) held_[result] = {kNone, type.item};
    // bf16 stays in fp32 from one operator to the next.
    const bool stays_wide = type.item == DType::bfloat16 || (is_sparing_ && type.item == DType::float16);
    if (!stays_wide || held_[result].room == kNone) held_[result] = unit_.cast(held_[result], type.item);
  }

  Held elementwise(const Instruction& each, const Type& type) {
    const std::vector<Id>& in = each.inputs;
    if (std::ranges::all_of(in, [&](Id id) { return held_[id].room == kNone && on_cube_[id] == kNone; }))
      return {
          kNone, type.item, {}, Padding::none, std::ranges::all_of(in, [&](Id id) { return held_[id].is_constant; })};
    if (each.op == Op::cast) return cast(each, type);
    if (each.op == Op::bitcast) return retyped(own(in[0]), type.item);
    const DType item = VectorUnit::computed_as(each, types_[in.back()].item);
    if (each.op == Op::select) {
      const Held mask = is_sparing_ && demand_.is_box(in[0]) ? Held{} : own(in[0]);
      const Held yes = as(in[1], item);
      return unit_.select(mask, yes, as(in[2], item));
    }
    // A product with a reciprocal becomes a quotient.
    for (int side = 0; side < 2 && each.op == Op::multiply; ++side) {
      if (const auto known = divisors_.find(in[side]); known != divisors_.end())
        return unit_.binary(Op::divide, as(in[1 - side], item), as(known->second, item));
    }
    const Held a = as(in[0], each.op == Op::offset ? DType::int64 : item);
    const Held b = in.size() > 1 ? as(in[1], item) : Held{};
    if (each.op == Op::divide && is_real(item) && a.is_constant && demand_.is_only_multiplied(each.results[0])) {
      divisors_[each.results[0]] = in[1];
      return b;
    }
    return each.op == Op::function ? unit_.function(*each.function, a, b) : unit_.binary(each.op, a, b);
  }

  static Held retyped(Held held, DType item) {
    held.item = item;
    return held;
  }

  Held cast(const Instruction& each, const Type& type) {
    const Id from = each.inputs[0];
    const Instruction* maker = demand_.maker(from);
    // The compiler takes a cast to a narrow integer and back for nothing.
    if (maker != nullptr && maker->op == Op::cast && types_[maker->inputs[0]].item == type.item &&
        is_integer(types_[from].item) && (is_sparing_ || item_bytes(types_[from].item) < item_bytes(type.item)))
      return own(maker->inputs[0]);
    // It compares a flag or a byte without widening it.
    if (is_sparing_ && item_bytes(types_[from].item) == 1 && is_integer(type.item))
      return retyped(own(from), type.item);
    return as(from,
              is_sparing_ && is_real(type.item) && held_[from].item == DType::float32 ? DType::float32 : type.item);
  }

  Held rearranged(const Instruction& each, const Type& type) {
    const Id first = each.inputs[0];
    if (each.op == Op::broadcast) return on_cube_[first] != kNone ? own(first) : held_[first];
    if (held_[first].room == kNone && on_cube_[first] == kNone && each.op < Op::insert) return held_[first];
    Held held =
        each.op == Op::reshape ? whole(first, on_cube_[first] != kNone ? type.item : held_[first].item) : whole(first);
    switch (each.op) {
      case Op::reshape:
      case Op::slice:
        unit_.consume(held);
        held.shape = type.shape;
        return held;
      case Op::insert:
        return unit_.step_to(type.shape, {held, whole(each.inputs[1])}, type.item, true, 0);
      case Op::gather:
        return unit_.step_to(type.shape, {held, whole(each.inputs[1])}, type.item, false, is_sparing_ ? 0 : 1);
      case Op::sort:
        return unit_.step({held}, type.item, false, is_sparing_ ? 2 : 6,
                          std::log2(static_cast<double>(type.shape[-1])));
      default:
        return unit_.step_to(type.shape, {held}, type.item, false, 0);
    }
  }

  Held reduced(const Instruction& each, const Type& type, Block& block) {
    const Id first = each.inputs[0];
    Held result;
    if (each.blocks.empty()) {
      result = unit_.reduce(each, whole(first, VectorUnit::computed_as(each, types_[first].item)), type.shape);
    } else {
      const auto steps = static_cast<double>(types_[first].shape.elements() * std::ssize(each.blocks[0].instructions));
      block.cycles.serial += kScalarElementCycles * steps;
      block.cycles.scalar += kScalarElementCycles * steps;
      result = unit_.step_to(type.shape, {whole(first)}, type.item, false, 0);
      for (const Id other : each.inputs) unit_.consume(own(other));
    }
    for (std::size_t at = 1; at < each.results.size() && type.shape.rank() > 0; ++at)
      held_[each.results[at]] = unit_.fresh(types_[each.results[at]].item, type.shape);
    return result;
  }

  // Where rows, or elements, lie apart in memory.
  Padding padding_of(const Instruction& access, const Shape& shape) const {
    if (access.lowering > Lowering::whole_block) return Padding::none;
    const Index item = item_bytes(access.item);
    std::vector<std::optional<Index>> steps;  // along the axes that are longer than 1
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] > 1) steps.push_back(demand_.step(access.inputs[kAddress], axis));
    }
    if (steps.empty()) return Padding::none;
    // Later releases transpose such a block as they move it.
    const bool is_transposed = std::ranges::count(steps, item) > 0;
    if (!steps.back() || *steps.back() > item)
      return is_sparing_ && (is_transposed || has_dot_) ? Padding::none : Padding::elements;
    if (steps.size() == 1) return Padding::none;
    const std::optional<Index> row = steps[steps.size() - 2];
    return !row || (!is_sparing_ && *row != shape[-1] * item) ? Padding::rows : Padding::none;
  }

  void access(const Instruction& each) {
    const Id address = each.inputs[kAddress];
    const Id mask = each.inputs[kMask];
    const Shape& shape = types_[address].shape;
    if (shape.rank() == 0) return;
    const bool selects = each.lowering == Lowering::whole_block;
    const DType item = each.item == DType::boolean ? DType::int8 : each.item;
    const auto use_leaves = [&] {
      for (const Id from : {address, selects ? kNone : mask}) {
        for (const Id leaf : from == kNone ? std::vector<Id>{} : demand_.leaves_of(from)) unit_.consume(held_[leaf]);
      }
    };
    const auto moved = [&](Held held) {
      layout.move(held.room);
      return held;
    };
    const auto loaded = [&] {
      layout.next_step();
      use_leaves();
      const bool is_paired = demand_.step(address, shape.rank() - 1) == 2 * item_bytes(item);
      if (is_paired)
        return unit_.step_to(shape, {moved(unit_.fresh(item, with_size(shape, shape.rank() - 1, 2 * shape[-1])))}, item,
                             false, 0);
      const Held held = moved(unit_.fresh(item, shape, padding_of(each, shape)));
      if (held.padding != Padding::elements || !demand_.step(address, shape.rank() - 1)) return held;
      return unit_.step({{held.room, item, shape}}, item, false);  // it packs them
    };
    if (each.op == Op::load) {
      const Id result = each.results.empty() ? kNone : each.results[0];
      if (result != kNone && demand_.is_for_cube(result)) on_cube_[result] = operand_room(result, each.line);
      if (result == kNone || !demand_.is_for_vector(result)) return;
      held_[result] = loaded();
      if (selects)
        held_[result] = unit_.select(own(mask), held_[result],
                                     each.inputs[kValue] == kNone ? Held{} : as(each.inputs[kValue], item));
      return;
    }
    const Id value = each.inputs[kValue];
    if (on_cube_[value] != kNone && each.lowering == Lowering::copy) return layout.use(on_cube_[value]);
    Held stored = whole(value, item);
    if (selects && each.op == Op::store && !is_sparing_) stored = unit_.select(own(mask), stored, loaded());
    // The stores of pairs that later releases interleave take no more.
    const bool may_interleave = is_sparing_ && demand_.step(address, shape.rank() - 1) == 2 * item_bytes(item);
    stored.padding = may_interleave ? stored.padding : std::max(stored.padding, padding_of(each, shape));
    layout[stored.room].bytes = std::max(layout[stored.room].bytes, unit_.bytes_of(stored));
    layout.next_step();
    use_leaves();
    moved(stored);
    if (!each.results.empty() && demand_.is_for_vector(each.results[0]))
      held_[each.results[0]] = unit_.fresh(item, shape);
  }

  int operand_room(Id id, int line) {
    const auto& [item, shape, is_pointer] = types_[id];
    layout.next_step();
    const Index bytes = round_up(shape[-2], kFractal) * round_up(shape[-1] * item_bytes(item), kBlockBytes);
    const int room = layout.add({Space::l1, bytes * (is_sparing_ ? 1 : shape[-3]), id, line});
    layout.move(room);
    return room;
  }

  int product_room(Id id, int line) {
    const Shape& shape = types_[id].shape;
    return layout.add({Space::product, round_up(shape[-2], kFractal) * round_up(shape[-1], kFractal) * 4, id, line});
  }

  void dot(const Instruction& each, Block& block) {
    const Id result = each.results[0];
    std::array<int, 2> sides{};
    for (int side = 0; side < 2; ++side) {
      const Id id = each.inputs[side];
      const bool is_product = on_cube_[id] != kNone && !demand_.is_for_cube(id);
      if (!demand_.is_for_cube(id) && !is_product) unit_.consume(whole(id));
      sides[side] = demand_.is_for_cube(id) ? on_cube_[id] : operand_room(id, each.line);
    }
    layout.next_step();
    for (const int room : sides) layout.use(room);
    const Id sum = each.inputs[2];
    const bool accumulates = sum != kNone && on_cube_[sum] != kNone && layout[on_cube_[sum]].space == Space::product;
    on_cube_[result] = accumulates ? on_cube_[sum] : product_room(result, each.line);
    layout.use(on_cube_[result]);
    of_one_product[1] =
        std::max(of_one_product[1], layout[sides[0]].bytes + (sides[0] != sides[1] ? layout[sides[1]].bytes : 0));
    of_one_product[2] = std::max(of_one_product[2], layout[on_cube_[result]].bytes);
    if (sum != kNone && !accumulates && held_[sum].room != kNone) {
      const Held product = own(result);
      casts_.erase({result, product.item});
      on_cube_[result] = kNone;
      held_[result] = unit_.step({product, own(sum)}, product.item);
    }
    const auto& [item, left, is_pointer] = types_[each.inputs[0]];
    const Shape& shape = types_[result].shape;
    const Index steps = round_up(shape[-2], kFractal) / kFractal * (round_up(shape[-1], kFractal) / kFractal) *
                        (round_up(left[-1] * item_bytes(item), kBlockBytes) / kBlockBytes);
    block.cycles.cube +=
        static_cast<double>(shape[-3]) * (kCubeStartCycles + static_cast<double>(steps) / (each.is_clamped ? 2 : 1));
    block.cube_flops += 2 * static_cast<double>(shape.elements() * left[-1]);
  }

  // Whether nothing but products is added to it, from a constant on.
  bool is_accumulator(const Instruction& loop, std::size_t at) const {
    Id id = loop.blocks[0].yields[at];
    for (const Instruction* maker = nullptr; id != kNone && (maker = demand_.maker(id)) != nullptr;) {
      if (is_loop(maker->op) &&
          is_accumulator(*maker, std::ranges::find(maker->results, id) - maker->results.begin())) {
        id = maker->inputs[std::ranges::find(maker->results, id) - maker->results.begin()];
      } else {
        id = maker->op == Op::dot ? maker->inputs[2] : kNone;
      }
    }
    return id == loop.blocks[0].arguments[at];
  }

  bool takes_room(Id id) const { return demand_.is_for_vector(id) && types_[id].shape.rank() > 0; }

  // What a block hands on is whole, and of its own type.
  std::vector<Held> lower_and_yield(Block& block, const std::vector<Id>& takers, int line) {
    lower(block);
    const auto outer_casts = casts_;
    std::vector<Held> yields(takers.size());
    for (std::size_t at = 0; at < takers.size(); ++at) {
      unit_.begin(block, block.yields[at], line);
      if (takes_room(takers[at]) && on_cube_[takers[at]] == kNone) yields[at] = whole(block.yields[at]);
    }
    layout.next_step();
    for (const Held& held : yields) unit_.consume(held);
    casts_ = outer_casts;
    return yields;
  }

  void control(Instruction& each, Block& outer) {
    if (each.op == Op::branch) {
      const std::vector<Held> first = lower_and_yield(each.blocks[0], each.results, each.line);
      lower_and_yield(each.blocks[1], each.results, each.line);
      layout.next_step();
      for (std::size_t at = 0; at < first.size(); ++at) {
        unit_.begin(outer, each.results[at], each.line);
        if (first[at].room != kNone)
          held_[each.results[at]] = unit_.fresh(first[at].item, first[at].shape, first[at].padding);
      }
      return;
    }
    Block& body = each.blocks[0];
    const std::vector<Id> carried(body.arguments.begin(), body.arguments.begin() + std::ssize(each.results));
    std::vector<Held> starts(carried.size());
    for (std::size_t at = 0; at < carried.size(); ++at) {
      const Id start = each.inputs[at];
      unit_.begin(outer, carried[at], each.line);
      if (is_accumulator(each, at) && held_[start].room == kNone) {
        on_cube_[carried[at]] = on_cube_[each.results[at]] =
            on_cube_[start] != kNone ? on_cube_[start] : product_room(carried[at], each.line);
      } else if (takes_room(carried[at])) {
        starts[at] = whole(start);
      }
    }
    layout.next_step();
    for (const Held& start : starts) unit_.consume(start);
    layout.begin_loop();
    for (std::size_t at = 0; at < carried.size(); ++at) {
      unit_.begin(outer, carried[at], each.line);
      if (starts[at].room != kNone)
        held_[carried[at]] = unit_.fresh(starts[at].item, starts[at].shape, starts[at].padding);
    }
    if (each.op == Op::repeat) lower(each.blocks[1]);
    const std::vector<Held> yields = lower_and_yield(body, carried, each.line);
    layout.end_loop();
    for (std::size_t at = 0; at < carried.size(); ++at) {
      unit_.begin(outer, each.results[at], each.line);
      if (yields[at].room != kNone)
        held_[each.results[at]] = unit_.fresh(yields[at].item, yields[at].shape, yields[at].padding);
    }
  }

  const std::vector<Type>& types_;
  const Demand demand_;
  const bool is_sparing_;
  const bool has_dot_;
  VectorUnit unit_;
  std::vector<Held> held_;
  std::vector<int> on_cube_;  // the room of a value in L1, or of a product
  std::map<std::pair<Id, DType>, Held> casts_;
  std::map<Id, Id> divisors_;  // of reciprocals
  bool crosses_ = false;       // from the cube to the vector unit
};

}  // namespace

std::vector<Need> fit_on_chip(Program& program, const std::vector<Form>& forms, const Buffers& buffers, bool doubles) {
  const Lowerer sparing(program, forms, true);
  const Layout likely = Lowerer(program, forms, false).layout;
  std::vector<Need> needs{
      {Space::unified, buffers.unified}, {Space::l1, buffers.l1}, {Space::product, buffers.l0_product}};
  bool has_room = doubles;
  for (Need& need : needs) {
    need.bytes = likely.first_fit(need.space, false);
    need.doubled_bytes = likely.first_fit(need.space, doubles);
    need.peak = likely.peak(need.space);
    for (const Need::Live& live : sparing.layout.peak(need.space)) need.least_bytes += live.bytes;
    if (need.space != Space::unified) need.least_bytes = sparing.of_one_product[static_cast<std::size_t>(need.space)];
    need.least_bytes = std::min(need.least_bytes, need.bytes);
    has_room &= need.doubled_bytes <= need.capacity;
  }
  each_instruction(program.body, [&](Instruction& each) { each.overlaps = has_room && each.op == Op::loop; });
  return needs;
}

}  // namespace foothill::triton
