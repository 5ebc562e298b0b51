#include "tile/run/frame.h"

#include "tile/ir/rules.h"
#include "tile/run/chain.h"

namespace foothill::tile {
namespace {

bool holds(const std::vector<int>& ids, int id) { return std::find(ids.begin(), ids.end(), id) != ids.end(); }

// Whether two boxes together are a box.
bool adjoin(const Box& a, const Box& b) {
  return !a.meets(b) && a.joined(b).sizes().elements() == a.sizes().elements() + b.sizes().elements();
}

}  // namespace

Frame::Frame(const Program& program, std::span<const Argument> arguments, Findings& findings, Threads threads)
    : program_(program),
      findings_(findings),
      threads_(threads),
      scalars_(program.expressions, program.variables),
      registers_(program.registers.size()) {
  static char nothing = 0;  // an empty tensor has no address
  for (int id = 0; id < program.parameters; ++id) {
    const auto& [data, shape, marks] = arguments[id];
    registers_[id] = {.data = data != nullptr ? static_cast<char*>(data) : &nothing,
                      .marks = marks,
                      .sizes = shape,
                      .strides = row_major_strides(shape),
                      .item = program.registers[id].item,
                      .argument = true};
  }
}

Array& Frame::array(int id) {
  Array& held = registers_[id];
  if (held.data != nullptr) return held;
  const Register& named = program_.registers[id];
  const auto describe = [&] {
    return text(title(named), ", made at ", place(program_, named.line),
                ", which is read where it was never written; start it from pypto.zeros, or write all of it first");
  };
  const Dims sizes = held.sizes.rank > 0 ? held.sizes : resolved(named.shape, {});
  return held = undefined_array(named.item, sizes, findings_.mark(&named, describe, true));
}

Sizes Frame::sizes_of(const Instruction& instruction) {
  inputs_.clear();
  input_sizes_.clear();
  for (const int id : instruction.inputs) {
    // Inside a chain, a value has sizes and no memory.
    inputs_.push_back(registers_[id].borrowed ? &registers_[id] : &array(id));
    input_sizes_.push_back(inputs_.back()->sizes);
  }
  return {program_, instruction, input_sizes_, scalars_.evaluate(instruction.scalars)};
}

void Frame::operate(const Instruction& instruction, const Instruction* next) {
  const Op& op = *instruction.op;
  const Sizes sizes = sizes_of(instruction);
  Call call{sizes, inputs_, stores(op.kind) ? Dims() : op.rule->extents(sizes), findings_, threads_.parallel};
  if (op.kind == Kind::declare) {
    registers_[instruction.results[0]] = {.sizes = call.extents};
    return;
  }
  if (stores(op.kind)) prepare_store(call);
  const bool marked = is_work(op.kind) && op.kind != Kind::layout && op.kind != Kind::assemble && takes_undefined(call);
  if (op.kind == Kind::matmul && !marked) call.results[0] = destination({&instruction, 1}, call.extents, next);
  op.compute(call);
  if (marked) spread_marks(call);
  for (std::size_t at = 0; at < instruction.results.size(); ++at)
    registers_[instruction.results[at]] = std::move(call.results[at]);
}

void Frame::chain(std::span<const Instruction> steps, const Instruction* next) {
  bool marked = false;
  bool alike = true;
  Dims rows;
  for (const Instruction& step : steps) {
    const Sizes sizes = sizes_of(step);
    for (const Array* input : inputs_) marked = marked || has_undefined(*input);
    Array& result = registers_[step.results[0]];
    result = {
        .sizes = step.op->rule->extents(sizes), .item = program_.registers[step.results[0]].item, .borrowed = true};
    note_overrun(step, result);
    const Dims own = result.sizes.with(result.sizes.rank - 1, 1);
    alike = alike && (&step == steps.data() || own == rows);
    rows = own;
  }
  if (steps.size() > 1 && (marked || !alike)) {
    for (const Instruction& step : steps) chain({&step, 1}, nullptr);
    return;
  }
  for (const Instruction& step : steps) {
    const int id = step.results[0];
    const auto ends_here = [&](const Instruction& other) { return holds(other.releases, id); };
    if (!marked && std::any_of(steps.begin(), steps.end(), ends_here)) continue;
    Array& result = registers_[id];
    Array made = &step == &steps.back() && !marked ? destination(steps, result.sizes, next) : Array();
    if (made.data == nullptr) made = empty_array(result.item, result.sizes);
    made.overrun_axes = result.overrun_axes;
    made.overrun_line = result.overrun_line;
    result = std::move(made);
  }
  if (rows.elements() > 0) run_chain(program_, steps, registers_, threads_.parallel);
  if (!marked) return;
  Array& result = registers_[steps[0].results[0]];
  Call call{sizes_of(steps[0]), inputs_, result.sizes, findings_, threads_.parallel, {result}};
  spread_marks(call);
  result = std::move(call.results[0]);
}

// The device computes as far as the first operand is valid.
void Frame::note_overrun(const Instruction& instruction, Array& result) {
  const int rank = result.sizes.rank;
  if (instruction.op->kind == Kind::reduce)
    return check_overrun(*inputs_[0], rank - 1, instruction.line, program_, findings_);
  const Array& first = *inputs_[instruction.op->simd == Simd::select ? 1 : 0];
  if (first.sizes.rank != rank || result.sizes.elements() == 0) return;
  result.overrun_axes = first.overrun_axes;
  result.overrun_line = first.overrun_line;
  for (int axis = 0; axis < rank; ++axis) {
    if (first.sizes[axis] <= result.sizes[axis]) continue;
    result.overrun_axes |= 1U << axis;
    result.overrun_line = instruction.line;
  }
}

void Frame::own(int id) {
  if (array(id).borrowed) registers_[id] = duplicate(registers_[id]);
}

void Frame::prepare_store(Call& call) {
  const int id = call.instruction.inputs[0];
  own(id);
  Array& target = registers_[id];
  Box box = Box::whole(target.sizes);
  if (call.instruction.op->kind == Kind::assemble) {
    if (call[1].data == target.data && call[1].sizes.elements() == target.sizes.elements() && is_dense(call[1]) &&
        call.scalars.empty()) {
      return;  // it is moved onto itself
    }
    box = aim(call).within(Box::whole(resolved(call.shape(0), target.sizes)));
    if (box.empty()) return;
    const Box needed = box.joined(Box::whole(target.sizes));
    if (needed.high != target.sizes) target = window(call, target, needed);
    if (sharing_ != nullptr && holds(sharing_->writes, id)) {
      const bool extends = !stores_.empty() && stores_.back().target == id && adjoin(stores_.back().box, box);
      extends ? void(stores_.back().box = stores_.back().box.joined(box)) : stores_.push_back({id, 0, box});
    }
  }
  const Array changed = part(target, box);
  if (call[1].data != changed.data || call[1].strides != changed.strides || call.instruction.op->real != nullptr) {
    detach_relatives(id, changed);
  }
}

// A view is a value: before its memory changes, it gets a copy.
void Frame::detach_relatives(int id, const Array& changed) {
  for (const int other : program_.relatives[program_.family[id]]) {
    Array& relative = registers_[other];
    if (relative.borrowed && may_overlap(relative, changed)) relative = duplicate(relative);
  }
}

// Where the next instruction would copy the last of the makers' results, if that can as well be made there.
Array Frame::destination(std::span<const Instruction> makers, const Dims& sizes, const Instruction* next) {
  const int id = makers.back().results[0];
  if (next == nullptr || next->op->kind != Kind::assemble || next->op->real != nullptr || next->inputs[1] != id ||
      !holds(next->releases, id)) {
    return {};
  }
  const Array& target = registers_[next->inputs[0]];
  if (!target.argument || target.borrowed || target.sizes.rank != sizes.rank) return {};
  const Box box = aim({program_, *next, std::array{target.sizes, sizes}, scalars_.evaluate(next->scalars)});
  if (box.sizes() != sizes || box.within(Box::whole(target.sizes)) != box) return {};
  Array place = part(target, box);
  place.marks = nullptr;  // they are of what it replaces
  for (const Instruction& maker : makers) {
    for (const int input : maker.inputs) {
      if (may_overlap(registers_[input], place)) return {};
    }
  }
  detach_relatives(next->inputs[0], place);
  return place;
}

void Frame::release(const Instruction& instruction) {
  for (const int id : instruction.releases) registers_[id] = {};
}

}  // namespace foothill::tile
