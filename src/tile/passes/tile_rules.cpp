#include "tile/passes/tile_rules.h"

#include <set>
#include <tuple>

#include "tile/schedule/costs.h"

namespace foothill::tile {
namespace {

constexpr Index kKiB = 1024;
constexpr Index kUnifiedBuffer = 192 * kKiB;
constexpr Index kReductionTile = 64 * kKiB;
constexpr Index kL1 = 512 * kKiB;
constexpr Index kL0Operand = 64 * kKiB;
constexpr Index kL0Product = 128 * kKiB;
constexpr Index kBiasBuffer = kKiB;
constexpr Index kScaleBuffer = 2 * kKiB;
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
    double total = bytes_of(operand.item);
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

void check_count(Program& program, const Instruction& instruction, const Dims& tile, const Dims& domain, Index bytes) {
  Index count = 1;
  for (int axis = 0; axis < domain.rank; ++axis) count *= ceil_div(std::max<Index>(domain[axis], 1), tile[axis]);
  if (count * (1 + std::ssize(instruction.inputs)) < kMostTileOperands) return;
  const double dispatch = kDispatchCycles + kCompletionCycles;
  const double compute = op_cycles(instruction.op->cost, Item::fp32, tile.elements() * bytes, 1);
  const bool cut_short = std::ssize(program.settings[instruction.setting].vector) > tile.rank;
  add_warning(
      program.warnings, instruction.line,
      text("the tile is far too small: ", tile, cut_short ? ", which is as many of its first entries as apply," : "",
           " cuts this ", instruction.op->name, " of ", domain, " into ", count, " tiles. From ", kMostTileOperands,
           " tiles and inputs on, the device compiles slowly and may overflow its 32 KB stack, and dispatch is "
           "a predicted ",
           static_cast<int>(100 * dispatch / (dispatch + compute)), "% of each tile's time. Use ",
           vector_call(suggested(domain, bytes)), ", or a pypto.loop over blocks"));
}

std::string cube_call(const std::vector<Index>& t) {
  return text("pypto.set_cube_tile_shapes([", t[0], ", ", t[1], "], [", t[2], ", ", t[3],
              t[4] == t[3] ? "" : text(", ", t[4]), "], [", t[5], ", ", t[6], "])");
}

struct Overflow {
  std::string message;
  std::vector<int> culprits;  // entries of the tile
};

std::optional<Overflow> cube_overflow(const std::vector<Index>& tile, Index bytes, const Instruction& instruction) {
  const auto size = [&](int at) { return round_up(std::min(tile[at], kMaxElements / 16), bytes == 1 ? 32 : 16); };
  const auto over = [&](const char* buffer, int a, int b, Index item, Index limit) -> std::optional<Overflow> {
    const Index needed = size(a) * size(b) * item;
    if (needed <= limit) return std::nullopt;
    return Overflow{
        text(buffer, " needs ", size(a), " x ", size(b), " x ", item, " = ", needed, " bytes, but has ", limit),
        {b, a}};
  };
  if (auto found = over("L0A", 0, 2, bytes, kL0Operand)) return found;
  if (auto found = over("L0B", 5, 2, bytes, kL0Operand)) return found;
  if (auto found = over("L0C", 0, 5, 4, kL0Product)) return found;
  const Index left = size(1) * size(3) * bytes;
  const Index right = size(6) * size(4) * bytes;
  if (left + right > kL1) {
    return Overflow{text("L1 needs ", left, " + ", right, " = ", left + right, " bytes, but has ", kL1), {3, 4, 1, 6}};
  }
  if (instruction.options[2] != 0 && size(5) * 4 > kBiasBuffer) {
    return Overflow{text("the bias buffer (BT) needs ", size(5) * 4, " bytes, but has ", kBiasBuffer), {5}};
  }
  if (instruction.options[3] != 0 && size(5) * 8 > kScaleBuffer) {
    return Overflow{text("the scale buffer (FB) needs ", size(5) * 8, " bytes, but has ", kScaleBuffer), {5}};
  }
  return std::nullopt;
}

std::vector<Index> fitted(std::vector<Index> tile, Index bytes, const Instruction& instruction) {
  constexpr std::array kInner{0, 0, 2, 2, 2, 5, 5};  // the L0 entry of each entry's axis
  while (const auto overflow = cube_overflow(tile, bytes, instruction)) {
    const int largest = *std::max_element(overflow->culprits.begin(), overflow->culprits.end(),
                                          [&](int a, int b) { return tile[a] < tile[b]; });
    tile[largest] = round_up(tile[largest] / 2, 32);
    tile[kInner[largest]] = std::min(tile[kInner[largest]], tile[largest]);
    for (int at = 0; at < std::ssize(kInner); ++at) tile[at] -= tile[at] % tile[kInner[at]];
  }
  return tile;
}

}  // namespace

void check_vector_tile(Program& program, const Instruction& instruction, const Dims& domain) {
  const Checked c{program, instruction};
  const TileSetting& setting = program.settings[instruction.setting];
  const Register& result = program.registers[instruction.results[0]];
  Index bytes = bytes_of(result.item);
  for (const int id : instruction.inputs) {
    if (instruction.op->kind != Kind::gather) bytes = std::max<Index>(bytes, bytes_of(program.registers[id].item));
  }
  // A reduction that drops its axis has one fewer in its result.
  const int rank =
      instruction.op->kind == Kind::reduce && instruction.options[1] == 0 ? std::max(1, domain.rank - 1) : domain.rank;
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
    add_warning(program.warnings, setting.vector_line,
                text(message, " (for the ", instruction.op->name, " at ", place(program, instruction.line), ")"));
  }
  if (!is_work(instruction.op->kind)) return;
  if (instruction.op->kind <= Kind::along && domain.rank > kMostComputedAxes) {
    add_warning(program.warnings, instruction.line,
                text("the device computes on at most ", kMostComputedAxes, " axes, but this ", instruction.op->name,
                     " is of ", domain, "; reshape it first"));
  }
  const std::vector<Index> each = operand_bytes(program, instruction, tile);
  if (total(each) > kUnifiedBuffer) {
    std::string terms;
    for (const Index term : each) terms += text(terms.empty() ? "" : " + ", term);
    c.fail(kBadTile, text(described(), " overflows UB: the operands need ", terms, " = ", total(each),
                          " bytes, but it has ", kUnifiedBuffer, " (192 KB); ",
                          vector_call(shrunk(program, instruction, tile, kUnifiedBuffer)), " fits"));
  }
  if (instruction.op->kind == Kind::reduce && each[0] > kReductionTile) {
    add_warning(program.warnings, instruction.line,
                text(described(), " gives this reduction ", each[0], " bytes, and the device wants at most ",
                     kReductionTile, "; use ", vector_call(shrunk(program, instruction, tile, kReductionTile + kKiB))));
  }
  check_count(program, instruction, tile, domain, bytes);
}

// After the two transpositions, a matmul's options say whether it has a bias, a tensor of scales, and any epilogue.
void check_cube_tile(Program& program, const Instruction& instruction) {
  const Checked c{program, instruction};
  const TileSetting& setting = program.settings[instruction.setting];
  const Index bytes = bytes_of(c[0].item);
  if (setting.cube.empty()) {
    c.fail(kBadCubeTile, text("no cube tile is set for this product of ", c[0].shape, " and ", c[1].shape, "; call ",
                              cube_call(fitted({128, 128, 64, 256, 256, 256, 256}, bytes, instruction)),
                              " before it. A setting made in a run-time loop or branch ends with it"));
  }
  const std::vector<Index>& tile = setting.cube;
  const auto fail = [&](const std::string& problem, std::vector<Index> better) {
    better = fitted(std::move(better), bytes, instruction);
    c.fail(kBadCubeTile, text("with ", cube_call(tile), " at ", place(program, setting.cube_line), ", ", problem, "; ",
                              cube_call(better), " fits"));
  };
  const Index unit = std::max<Index>(16, kBlockBytes / bytes);
  std::vector<Index> legal = tile;
  std::string problem;
  for (const auto& [axis, inner, outers] : {std::tuple{'m', 0, 1}, {'k', 2, 2}, {'n', 5, 1}}) {
    if ((axis != 'm' || c.option(0) != 0 || c[0].nz) && tile[inner] % unit != 0) {
      legal[inner] = round_up(tile[inner], unit);
      problem = text(axis, "L0 is not aligned: ", tile[inner], " elements of ", c[0].item, " are ", tile[inner] * bytes,
                     " bytes, and it needs a multiple of ", unit, " elements");
    }
    for (int outer = inner + 1; outer <= inner + outers; ++outer) {
      legal[outer] = round_up(tile[outer], legal[inner]);
      if (tile[outer] % tile[inner] != 0)
        problem = text(axis, "L1 = ", tile[outer], " is no multiple of ", axis, "L0 = ", tile[inner]);
    }
  }
  if (!problem.empty()) fail(problem, legal);
  if (const auto overflow = cube_overflow(tile, bytes, instruction)) fail(overflow->message, tile);
  if (tile[7] != 0 && (bytes_of(program.registers[instruction.results[0]].item) != 4 || c.option(4) != 0)) {
    c.fail(kBadCubeTile, "enable_split_k needs a DT_FP32 or DT_INT32 result, and no bias, scale or ReLU");
  }
}

}  // namespace foothill::tile
