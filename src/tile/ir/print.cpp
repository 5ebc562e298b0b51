#include "tile/ir/print.h"

#include <sstream>

#include "tile/ir/ops.h"

namespace foothill::tile {
namespace {

void print_expression(std::ostream& out, const Program& program, int id, int depth = 0) {
  constexpr int kDeepest = 8;  // shared terms would otherwise print exponentially often
  const Expression& expression = program.expressions[id];
  if (expression.form == Form::constant) {
    out << expression.left;
  } else if (expression.form == Form::variable) {
    out << '$' << expression.left;
  } else if (depth == kDeepest) {
    out << "...";
  } else {
    print_expression(out << '(', program, static_cast<int>(expression.left), depth + 1);
    print_expression(out << ' ' << name(expression.form) << ' ', program, static_cast<int>(expression.right),
                     depth + 1);
    out << ')';
  }
}

void print_register(std::ostream& out, const Program& program, int id) {
  const Register& value = program.registers[id];
  out << '%' << id << (value.name.empty() ? "" : " ") << value.name << ": " << value.item << value.shape;
}

void print_block(std::ostream& out, const Program& program, int block, const std::string& indent) {
  for (const Instruction& instruction : program.blocks[block]) {
    out << indent;
    for (const int result : instruction.results) {
      print_register(out, program, result);
      out << (result == instruction.results.back() ? " = " : ", ");
    }
    if (instruction.variable >= 0) out << '$' << instruction.variable << " = ";
    out << instruction.op->name;
    for (const int input : instruction.inputs) out << " %" << input;
    for (const int scalar : instruction.scalars) print_expression(out << ' ', program, scalar);
    out << instruction.options;
    if (instruction.op->kind == Kind::constant && instruction.scalars.empty()) out << ' ' << instruction.number;
    out << "  ; line " << program.lines[instruction.line].number;
    if (instruction.tiling.tile.rank > 0) out << ", tile " << instruction.tiling.tile;
    if (instruction.fused > 1) out << ", chain of " << instruction.fused;
    out << (instruction.independent ? ", independent\n" : "\n");
    for (const int inner : instruction.blocks) {
      if (inner != instruction.blocks.front() && !program.blocks[inner].empty()) out << indent << "else\n";
      print_block(out, program, inner, indent + "  ");
    }
  }
}

}  // namespace

std::string print(const Program& program) {
  std::ostringstream out;
  out << "kernel " << program.name << '(';
  for (int id = 0; id < program.parameters; ++id) print_register(out << (id > 0 ? ", " : ""), program, id);
  print_block(out << ")\n", program, 0, "  ");
  return out.str();
}

}  // namespace foothill::tile
