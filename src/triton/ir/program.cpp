#include "triton/ir/program.h"

#include <sstream>
#include <stdexcept>

namespace foothill::triton {
namespace {

constexpr auto kNames = std::to_array<std::string_view>({
    "constant",
    "program_id",
    "num_programs",
    "arange",
    "add",
    "subtract",
    "multiply",
    "divide",
    "remainder",
    "maximum",
    "minimum",
    "maximum_number",
    "minimum_number",
    "bit_and",
    "bit_or",
    "bit_xor",
    "shift_left",
    "shift_right",
    "multiply_high",
    "equal",
    "unequal",
    "less",
    "at_most",
    "greater",
    "at_least",
    "function",
    "select",
    "cast",
    "bitcast",
    "offset",
    "broadcast",
    "reshape",
    "permute",
    "flip",
    "slice",
    "insert",
    "gather",
    "sort",
    "histogram",
    "reduce",
    "arg_reduce",
    "scan",
    "dot",
    "load",
    "store",
    "atomic",
    "branch",
    "loop",
    "repeat",
    "exit",
    "check",
    "print",
});
static_assert(kNames.size() == static_cast<std::size_t>(Op::print) + 1);

void list(std::ostream& out, const std::vector<Id>& ids) {
  for (const Id id : ids) id == kNone ? out << " _" : out << " %" << id;
}

void print(std::ostream& out, const Program& program, const Block& block, const std::string& indent) {
  if (!block.arguments.empty()) {
    list(out << indent << "with", block.arguments);
    out << '\n';
  }
  for (const Instruction& each : block.instructions) {
    out << indent;
    for (const Id id : each.results) out << '%' << id << ": " << describe(program.types[id]) << " = ";
    out << (each.op == Op::function ? each.text : name(each.op));
    if (each.op == Op::constant && !is_integer(each.item)) out << ' ' << each.real;
    if (each.op == Op::constant && is_integer(each.item)) out << ' ' << each.integer;
    list(out, each.inputs);
    out << "  # line " << program.lines[each.line].number << '\n';
    for (const Block& inner : each.blocks) print(out, program, inner, indent + "  ");
  }
  if (block.yields.empty()) return;
  list(out << indent << "yield", block.yields);
  out << '\n';
}

}  // namespace

std::string_view name(Op op) { return kNames[static_cast<std::size_t>(op)]; }

Op op_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) throw std::invalid_argument("no operator is called " + std::string(name));
  return static_cast<Op>(found - kNames.begin());
}

Shape with_size(const Shape& shape, int axis, Index size) {
  Axes sizes;
  std::ranges::copy(shape.sizes(), sizes.begin());
  sizes[axis] = size;
  return Shape(std::span(sizes.data(), shape.rank()));
}

std::string describe(const Type& type) {
  std::string text(type.is_pointer ? "pointer" : foothill::name(type.item));
  for (int axis = 0; axis < type.shape.rank(); ++axis)
    text += (axis == 0 ? "[" : ", ") + std::to_string(type.shape[axis]);
  return type.shape.rank() > 0 ? text + "]" : text;
}

std::string describe(const Program& program) {
  std::ostringstream out;
  out << program.name << '\n';
  for (std::size_t id = 0; id < program.parameters.size(); ++id)
    out << "  %" << id << ": " << describe(program.types[id]) << " = " << program.parameters[id] << '\n';
  for (const Block* block : {&program.prologue, &program.body}) print(out, program, *block, "  ");
  return out.str();
}

}  // namespace foothill::triton
