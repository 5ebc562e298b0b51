#include "tile/passes/passes.h"
#include "tile/passes/tile_rules.h"

namespace foothill::tile {
namespace {

constexpr Index kWhole = Tiling::kWhole;
constexpr Index kUncut = kMaxElements;

// An operand's axes follow the last of the domain's, but for those that broadcast.
Dims aligned(const Dims& shape, const Dims& domain) {
  Dims axes = shape;
  for (int axis = 0; axis < shape.rank; ++axis) {
    const int own = axis + domain.rank - shape.rank;
    axes[axis] = own < 0 || (shape[axis] == 1 && domain[own] != 1) ? kWhole : own;
  }
  return axes;
}

Tiling cube_tiling(const Checked& c, const Dims& domain) {
  const CubeTile cube = c.program.settings[c.instruction.setting].cube.value_or(CubeTile{});
  const int m = domain.rank - 3;
  const Dims product = c.program.registers[c.instruction.results[0]].shape;
  Tiling tiling{Dims::filled(domain.rank, 1), {}, aligned(product, product)};
  tiling.tile[m] = cube.m0;
  tiling.tile[m + 1] = cube.n0;
  tiling.tile[m + 2] = cube.splits_k ? cube.k1_left : kUncut;
  const Index a = c.options().transposes_left;
  const Index b = c.options().transposes_right;
  tiling.reads = {aligned(c[0].shape, product).with(m + a, m).with(m + 1 - a, m + 2),
                  aligned(c[1].shape, product).with(m + b, m + 2).with(m + 1 - b, m + 1)};
  return tiling;
}

Tiling vector_tiling(const Checked& c, const Dims& domain) {
  const Instruction& instruction = c.instruction;
  const Kind kind = instruction.op->kind;
  const std::vector<Index>& given = c.program.settings[instruction.setting].vector;
  Tiling tiling{Dims::filled(domain.rank, kUncut)};
  for (int axis = 0; axis < std::min<Index>(domain.rank, std::ssize(given)); ++axis) {
    // A composite's own shapes have nothing to do with the user's axes.
    if (instruction.author == Author::user || axis == 0 || std::ssize(given) == domain.rank)
      tiling.tile[axis] = given[axis];
  }
  if (kind == Kind::convolve) tiling.tile = Dims::filled(domain.rank, kUncut).with(0, 1).with(1, 16);
  if (kind == Kind::along) tiling.tile[c.options().axis] = kUncut;
  for (const int id : instruction.inputs) {
    const Dims& shape = c.program.registers[id].shape;
    const bool anywhere =
        kind == Kind::convolve || kind == Kind::generate || (id == instruction.inputs[0] && kind >= Kind::gather);
    tiling.reads.push_back(anywhere || (kind >= Kind::gather && shape.rank != domain.rank)
                               ? Dims::filled(shape.rank, kWhole)
                               : aligned(shape, domain));
    if (instruction.op->name == "concat") tiling.reads.back()[c.options().axis] = kWhole;
  }
  tiling.writes =
      aligned(instruction.results.empty() ? domain : c.program.registers[instruction.results[0]].shape, domain);
  if (kind == Kind::along) tiling.writes[c.options().axis] = kWhole;
  if (instruction.op->name == "permute") {
    // Its domain is its input.
    tiling.writes = domain;
    for (int axis = 0; axis < domain.rank; ++axis) tiling.writes[axis] = c.options().axes[axis];
  }
  return tiling;
}

}  // namespace

Dims domain_of(const Instruction& instruction, std::span<const Dims> inputs, const Dims& result) {
  const Op& op = *instruction.op;
  if (stores(op.kind)) return inputs[inputs[1].rank > 0 ? 1 : 2];
  if (op.kind == Kind::reduce || op.kind == Kind::along || (op.kind == Kind::layout && op.name == "permute"))
    return inputs[0];
  Dims domain = result;
  if (op.kind == Kind::matmul) domain.push(inputs[0][result.rank - 1 - instruction.options.transposes_left]);
  return domain;
}

Dims domain_of(const Checked& c) {
  const Instruction& instruction = c.instruction;
  if (instruction.op->kind == Kind::view) return c[0].shape;
  std::vector<Dims> shapes;
  shapes.reserve(instruction.inputs.size());
  for (const int id : instruction.inputs) shapes.push_back(c.program.registers[id].shape);
  return domain_of(instruction, shapes,
                   stores(instruction.op->kind) ? Dims() : c.program.registers[instruction.results[0]].shape);
}

void tile(Program& program, const Generation& generation) {
  check_tiles(program, Stage::computed, generation);
  each_instruction(program, 0, [&](Instruction& instruction) {
    const Op& op = *instruction.op;
    if (!is_work(op.kind)) return;
    const Checked checked{program, instruction};
    const Dims domain = domain_of(checked);
    instruction.tiling = op.kind == Kind::matmul ? cube_tiling(checked, domain) : vector_tiling(checked, domain);
  });
}

}  // namespace foothill::tile
