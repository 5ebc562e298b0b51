#include "tile/passes/tile_rules.h"

#include <algorithm>
#include <set>

namespace foothill::tile {
namespace {

constexpr Index kKiB = 1024;
constexpr Index kReductionTile = 64 * kKiB;
constexpr Index kBlockBytes = 32;
constexpr int kMostComputedAxes = 4;
constexpr Index kMostTileOperands = 18000;  // beyond this, a core's 32 KB stack overflows

std::string vector_call(const Dims& tile) {
  const std::string listed = text(tile);
  return "pypto.set_vec_tile_shapes(" + listed.substr(1, listed.size() - 2) + ")";
}

// The bytes of each distinct operand's tile, the result's last.
std::vector<Index> operand_bytes(const Program& program, const Instruction& instruction, const Dims& tile) {
  std::vector<Index> bytes;
  std::set<int> seen;
  const auto add = [&](int id, const Dims& axes) {
    const Register& operand = program.registers[id];
    double total = item_bytes(operand.item);
    for (int axis = 0; axis < axes.rank; ++axis) {
      const Index cut = axes[axis] == Tiling::kWhole ? 1 : tile[axes[axis]];
      total *= static_cast<double>(operand.shape[axis] == kDynamic ? cut : std::min(cut, operand.shape[axis]));
    }
    if (axes.rank > 0 && seen.insert(id).second) bytes.push_back(static_cast<Index>(std::min(total, 1e15)));
  };
  // What is only moved goes from global memory straight into the result's tile.
  for (std::size_t at = 0; instruction.op->kind < Kind::layout && at < instruction.inputs.size(); ++at) {
    add(instruction.inputs[at], instruction.tiling.reads[at]);
  }
  add(instruction.results[0], instruction.tiling.writes);
  return bytes;
}

Index total(const std::vector<Index>& bytes) {
  Index sum = 0;
  for (const Index each : bytes) sum += each;
  return sum;
}

// Halves outer axes first, and keeps the last aligned.
Dims shrunk(const Program& program, const Instruction& instruction, Dims tile, Index limit) {
  for (int axis = 0; axis < tile.rank; ++axis) {
    while (tile[axis] > 1 && total(operand_bytes(program, instruction, tile)) > limit) {
      tile[axis] = axis + 1 < tile.rank ? tile[axis] / 2 : tile[axis] / 2 / kBlockBytes * kBlockBytes;
    }
  }
  return tile;
}

// About 32 KB, the middle of what the vendor recommends.
Dims suggested(const Dims& domain, Index bytes) {
  Dims tile = domain;
  Index room = 32 * kKiB / bytes;
  for (int axis = domain.rank - 1; axis >= 0; --axis) {
    tile[axis] = domain[axis] == kDynamic ? room : std::min(room, domain[axis]);
    if (axis == domain.rank - 1) tile[axis] = round_up(tile[axis], kBlockBytes / bytes);
    room = std::max<Index>(1, room / tile[axis]);
  }
  return tile;
}

void check_count(Program& program, const Instruction& instruction, const Dims& tile, const Dims& domain, Index bytes,
                 const TileCosts& costs) {
  Index count = 1;
  for (int axis = 0; axis < domain.rank; ++axis) count *= ceil_div(std::max<Index>(domain[axis], 1), tile[axis]);
  if (count * (1 + std::ssize(instruction.inputs)) < kMostTileOperands) return;
  const double dispatch = costs.dispatch_cycles + costs.completion_cycles;
  const double compute = op_cycles(instruction.op->cost, DType::float32, tile.elements() * bytes, 1);
  const bool cut_short = std::ssize(program.settings[instruction.setting].vector) > tile.rank;
  add_warning(
      program.warnings, kShape, instruction.line,
      text("the tile is far too small: ", tile, cut_short ? ", which is as many of its first entries as apply," : "",
           " cuts this ", instruction.op->name, " of ", domain, " into ", count, " tiles. From ", kMostTileOperands,
           " tiles and inputs on, the device compiles slowly and may overflow its 32 KB stack, and dispatch is "
           "a predicted ",
           static_cast<int>(100 * dispatch / (dispatch + compute)), "% of each tile's time. Use ",
           vector_call(suggested(domain, bytes)), ", or a pypto.loop over blocks"));
}

std::string cube_call(const CubeTile& t) {
  return text("pypto.set_cube_tile_shapes([", t.m0, ", ", t.m1, "], [", t.k0, ", ", t.k1_left,
              t.k1_right == t.k1_left ? "" : text(", ", t.k1_right), "], [", t.n0, ", ", t.n1, "])");
}

using Entry = Index CubeTile::*;

// An entry for L1, and the one for L0 that it must be a multiple of.
struct Level {
  char axis;
  Entry inner;
  Entry outer;
};
constexpr std::array kLevels{Level{'m', &CubeTile::m0, &CubeTile::m1}, Level{'k', &CubeTile::k0, &CubeTile::k1_left},
                             Level{'k', &CubeTile::k0, &CubeTile::k1_right}, Level{'n', &CubeTile::n0, &CubeTile::n1}};

struct Overflow {
  std::string message;
  std::vector<Entry> culprits;
};

std::optional<Overflow> cube_overflow(const CubeTile& tile, Index bytes, const Options& options, const Buffers& room) {
  const auto size = [&](Entry entry) {
    return round_up(std::min(tile.*entry, kMaxElements / 16), bytes == 1 ? 32 : 16);
  };
  const auto over = [&](const char* buffer, Entry a, Entry b, Index item, Index limit) -> std::optional<Overflow> {
    const Index needed = size(a) * size(b) * item;
    if (needed <= limit) return std::nullopt;
    return Overflow{
        text(buffer, " needs ", size(a), " x ", size(b), " x ", item, " = ", needed, " bytes, but has ", limit),
        {b, a}};
  };
  if (auto found = over("L0A", &CubeTile::m0, &CubeTile::k0, bytes, room.l0_operand)) return found;
  if (auto found = over("L0B", &CubeTile::n0, &CubeTile::k0, bytes, room.l0_operand)) return found;
  if (auto found = over("L0C", &CubeTile::m0, &CubeTile::n0, 4, room.l0_product)) return found;
  const Index left = size(&CubeTile::m1) * size(&CubeTile::k1_left) * bytes;
  const Index right = size(&CubeTile::n1) * size(&CubeTile::k1_right) * bytes;
  if (left + right > room.l1) {
    return Overflow{text("L1 needs ", left, " + ", right, " = ", left + right, " bytes, but has ", room.l1),
                    {&CubeTile::k1_left, &CubeTile::k1_right, &CubeTile::m1, &CubeTile::n1}};
  }
  const Index columns = size(&CubeTile::n0);
  if (options.has_bias != 0 && columns * 4 > room.bias) {
    return Overflow{text("the bias buffer (BT) needs ", columns * 4, " bytes, but has ", room.bias), {&CubeTile::n0}};
  }
  if (options.has_scales != 0 && columns * 8 > room.scale) {
    return Overflow{text("the scale buffer (FB) needs ", columns * 8, " bytes, but has ", room.scale), {&CubeTile::n0}};
  }
  return std::nullopt;
}

CubeTile fitted(CubeTile tile, Index bytes, const Options& options, const Buffers& room) {
  while (const auto overflow = cube_overflow(tile, bytes, options, room)) {
    const Entry largest = *std::ranges::max_element(overflow->culprits, {}, [&](Entry entry) { return tile.*entry; });
    tile.*largest = round_up(tile.*largest / 2, 32);
    for (const Level& level : kLevels) {
      if (level.outer == largest) tile.*level.inner = std::min(tile.*level.inner, tile.*largest);
    }
    for (const Level& level : kLevels) tile.*level.outer -= tile.*level.outer % tile.*level.inner;
  }
  return tile;
}

}  // namespace

void check_vector_tile(Program& program, const Instruction& instruction, const Dims& domain,
                       const Generation& generation) {
  const Index unified = generation.buffers.unified;
  const Checked c{program, instruction};
  const TileSetting& setting = program.settings[instruction.setting];
  const Register& result = program.registers[instruction.results[0]];
  Index bytes = item_bytes(result.item);
  for (const int id : instruction.inputs) {
    if (instruction.op->kind != Kind::gather) bytes = std::max<Index>(bytes, item_bytes(program.registers[id].item));
  }
  // A reduction that drops its axis has one fewer in its result.
  const int rank = instruction.op->kind == Kind::reduce && instruction.options.keeps_axis == 0
                       ? std::max(1, domain.rank - 1)
                       : domain.rank;
  if (setting.vector.empty()) {
    c.fail(kBadTile,
           text("no vector tile is set for this ", domain, " operation; call ", vector_call(suggested(domain, bytes)),
                " before it. A setting made in a run-time loop or branch ends with it"));
  }
  Dims given;
  for (const Index size : setting.vector) given.push(size);
  const auto described = [&] {
    return text("the vector tile ", given, ", set at ", place(program, setting.vector_line), ",");
  };
  if (given.rank < rank) {
    c.fail(kBadTile, text(described(), " has fewer entries than this ", domain, " operation has axes; call ",
                          vector_call(suggested(domain, bytes))));
  }
  Dims tile = instruction.tiling.tile;
  for (int axis = 0; axis < std::min(tile.rank, given.rank); ++axis) {
    tile[axis] = domain[axis] == kDynamic ? given[axis] : std::min(given[axis], domain[axis]);
  }
  const Index last = given.rank > domain.rank ? given.last() : tile.last();
  if ((last < domain.last() || domain.last() == kDynamic) && last * bytes % kBlockBytes != 0) {
    const Index unit = kBlockBytes / bytes;
    const std::string message =
        text(described(), " is not aligned: its last axis has ", last * bytes, " bytes, which is no multiple of ",
             kBlockBytes, "; use ", last > unit ? text(last / unit * unit, " or ") : "", round_up(last, unit));
    if (instruction.op->name == "concat" || instruction.op->name == "view_dtype") c.fail(kBadAlignment, message);
    add_warning(program.warnings, kShape, setting.vector_line,
                text(message, " (for the ", instruction.op->name, " at ", place(program, instruction.line), ")"));
  }
  if (!is_work(instruction.op->kind)) return;
  if (instruction.op->kind <= Kind::along && domain.rank > kMostComputedAxes) {
    add_warning(program.warnings, kShape, instruction.line,
                text("the device computes on at most ", kMostComputedAxes, " axes, but this ", instruction.op->name,
                     " is of ", domain, "; reshape it first"));
  }
  const std::vector<Index> each = operand_bytes(program, instruction, tile);
  if (total(each) > unified) {
    std::string terms;
    for (const Index term : each) terms += text(terms.empty() ? "" : " + ", term);
    c.fail(kBadTile, text(described(), " overflows UB: the operands need ", terms, " = ", total(each),
                          " bytes, but it has ", unified, " (", unified / kKiB, " KB); ",
                          vector_call(shrunk(program, instruction, tile, unified)), " fits"));
  }
  if (instruction.op->kind == Kind::reduce && each[0] > kReductionTile) {
    add_warning(program.warnings, kShape, instruction.line,
                text(described(), " gives this reduction ", each[0], " bytes, and the device wants at most ",
                     kReductionTile, "; use ", vector_call(shrunk(program, instruction, tile, kReductionTile + kKiB))));
  }
  check_count(program, instruction, tile, domain, bytes, generation.tile_costs);
}

void check_cube_tile(Program& program, const Instruction& instruction, const Generation& generation) {
  const Checked c{program, instruction};
  const TileSetting& setting = program.settings[instruction.setting];
  const Index bytes = item_bytes(c[0].item);
  const auto fitting = [&](const CubeTile& tile) {
    return cube_call(fitted(tile, bytes, c.options(), generation.buffers));
  };
  if (!setting.cube) {
    c.fail(kBadCubeTile, text("no cube tile is set for this product of ", c[0].shape, " and ", c[1].shape, "; call ",
                              fitting({128, 128, 64, 256, 256, 256, 256}),
                              " before it. A setting made in a run-time loop or branch ends with it"));
  }
  const CubeTile& tile = *setting.cube;
  const auto fail = [&](const std::string& problem, const CubeTile& better) {
    c.fail(kBadCubeTile, text("with ", cube_call(tile), " at ", place(program, setting.cube_line), ", ", problem, "; ",
                              fitting(better), " fits"));
  };
  const Index unit = std::max<Index>(generation.fractal, kBlockBytes / bytes);
  CubeTile legal = tile;
  std::string problem;
  for (const auto& [axis, inner, outer] : kLevels) {
    if ((axis != 'm' || c.options().transposes_left != 0 || c[0].nz) && legal.*inner % unit != 0) {
      legal.*inner = round_up(tile.*inner, unit);
      problem = text(axis, "L0 is not aligned: ", tile.*inner, " elements of ", c[0].item, " are ", tile.*inner * bytes,
                     " bytes, and it needs a multiple of ", unit, " elements");
    }
    legal.*outer = round_up(tile.*outer, legal.*inner);
    if (tile.*outer % tile.*inner != 0)
      problem = text(axis, "L1 = ", tile.*outer, " is no multiple of ", axis, "L0 = ", tile.*inner);
  }
  if (!problem.empty()) fail(problem, legal);
  if (const auto overflow = cube_overflow(tile, bytes, c.options(), generation.buffers)) fail(overflow->message, tile);
  if (tile.splits_k &&
      (item_bytes(program.registers[instruction.results[0]].item) != 4 || c.options().has_epilogue != 0)) {
    c.fail(kBadCubeTile, "enable_split_k needs a DT_FP32 or DT_INT32 result, and no bias, scale or ReLU");
  }
}

}  // namespace foothill::tile
