#include <algorithm>
#include <numeric>

#include "tile/passes/tile_rules.h"

namespace foothill::tile {
namespace {

constexpr Index kKiB = 1024;
constexpr Index kBlockBytes = 32;
constexpr Index kSortedRun = 32;
constexpr Index kMostTileOperands = 18000;  // beyond this, a core's 32 KB stack overflows

using VectorFault = std::optional<Fault<Dims>>;

std::string vector_call(const Dims& tile) {
  const std::string listed = text(tile);
  return "pypto.set_vec_tile_shapes(" + listed.substr(1, listed.size() - 2) + ")";
}

Dims given_at(const Site& site) {
  Dims given;
  for (const Index size : site.setting().vector) given.push(size);
  return given;
}

std::string described(const Site& site) {
  return text("the vector tile ", given_at(site), ", set at ", place(site.program, site.setting().vector_line), ",");
}

// Of the elements that it works on.
Index item_size(const Site& site) {
  if (site.instruction.inputs.empty()) return item_bytes(site.result().item);
  if (site.instruction.op->kind != Kind::elementwise) return item_bytes(site[0].item);
  Index bytes = item_bytes(site.result().item);
  for (const int id : site.instruction.inputs)
    bytes = std::max<Index>(bytes, item_bytes(site.program.registers[id].item));
  return bytes;
}

// The first entries apply.
Dims clamped(const Dims& given, const Dims& domain) {
  Dims tile = domain;
  for (int axis = 0; axis < domain.rank; ++axis)
    tile[axis] = domain[axis] == kDynamic ? given[axis] : std::min(given[axis], domain[axis]);
  return tile;
}

// About 32 KB, the middle of what the vendor recommends.
Dims suggested(const Site& site) {
  Dims tile = site.domain;
  Index room = 32 * kKiB / item_size(site);
  for (int axis = tile.rank - 1; axis >= 0; --axis) {
    tile[axis] = tile[axis] == kDynamic ? room : std::min(room, tile[axis]);
    if (axis == tile.rank - 1) tile[axis] = round_up(tile[axis], kBlockBytes);
    room = std::max<Index>(1, room / tile[axis]);
  }
  return tile;
}

// A copy that the compiler adds, between two parameters. It takes a tile of its own if the user's has another rank.
bool is_added_copy(const Site& site) {
  return site.instruction.op->kind == Kind::assemble && site.options().copies == 0;
}

// A transpose, or what the device makes of transposes.
bool is_transposition(const Site& site) {
  const std::string_view name = site.instruction.op->name;
  const std::vector<Index>& axes = site.options().axes;
  Index moved = 0;
  for (Index axis = 0; axis < std::ssize(axes); ++axis) moved += axes[axis] != axis ? 1 : 0;
  return name == "permute" ? moved == 2 : name == "cumsum" && site.options().axis == std::max(1, site.domain.rank - 1);
}

VectorFault misaligned(const Site& site, const Dims& given, Index axis) {
  const Index unit = kBlockBytes / item_size(site), size = given[axis];
  if (size % unit == 0) return std::nullopt;
  return {{kBadAlignment,
           text("is not aligned: its last axis has ", size * item_size(site), " bytes, which is no multiple of ",
                kBlockBytes, "; use ", size > unit ? text(size / unit * unit, " or ") : "", round_up(size, unit)),
           given.with(axis, round_up(size, unit))}};
}

VectorFault form_fault(const Site& site, const Dims& given) {
  const Op& op = *site.instruction.op;
  const Options& options = site.options();
  const Dims& domain = site.domain;
  const Index last = domain.rank - 1, axis = options.axis;
  const auto needs = [&](Index at, Index size, const std::string& what) -> VectorFault {
    return {{kBadTile, text("has ", given[at], " for axis ", at, ", which must be ", what), given.with(at, size)}};
  };
  if (site.instruction.author != Author::user) return std::nullopt;
  if (given.rank == 0) return {{kBadTile, "", suggested(site)}};
  if (is_added_copy(site)) return given.rank == domain.rank ? misaligned(site, given, last) : std::nullopt;
  if (given.rank < domain.rank || (given.rank > domain.rank && is_transposition(site))) {
    const char* amount = given.rank < domain.rank ? "fewer" : "more";
    return {{kBadTile, text("has ", amount, " entries than this ", domain, " operation has axes"), suggested(site)}};
  }
  if (op.kind == Kind::view || op.kind == Kind::assemble || op.name == "concat")
    return misaligned(site, given, given.rank - 1);
  if (op.kind == Kind::reduce && axis == last) return misaligned(site, given, last);
  if (op.name == "topk" && given[last] < options.count)
    return needs(last, round_up(options.count, kSortedRun), text("at least k = ", options.count));
  if (op.name == "argsort" && options.count > 1 && given[axis] % kSortedRun != 0)
    return needs(axis, round_up(given[axis], kSortedRun), text("a multiple of ", kSortedRun));
  if (op.name == "one_hot" && given[last] != options.count)
    return needs(last, options.count, text("the number of classes, ", options.count));
  if (op.name == "scatter" || (op.name == "scatter_update" && domain.rank == 2)) {
    const Index whole = op.name == "scatter" ? axis : last, size = site[0].shape[whole];
    if (given[whole] < size) return needs(whole, size, text("whole: ", size));
  }
  return std::nullopt;
}

Index total(const std::vector<Index>& bytes) { return std::reduce(bytes.begin(), bytes.end()); }

// Halves the outermost axis that saves much, or else the one that saves most.
Dims shrunk(const Site& site, const Dims& given) {
  const Dims tile = clamped(given, site.domain);
  const Index needed = total(unified_bytes(site, tile));
  std::pair best{needed + 1, given};
  for (int axis = 0; axis < tile.rank && best.first > needed * 3 / 4; ++axis) {
    const Index unit = axis + 1 < tile.rank           ? 1
                       : tile[axis] > 2 * kBlockBytes ? kBlockBytes
                                                      : kBlockBytes / item_size(site);
    const Dims halved = given.with(axis, round_up(ceil_div(tile[axis], 2), unit));
    if (halved[axis] >= tile[axis] || form_fault(site, halved)) continue;
    if (const Index bytes = total(unified_bytes(site, clamped(halved, site.domain))); bytes < best.first)
      best = {bytes, halved};
  }
  return best.second;
}

VectorFault overflow(const Site& site, const Dims& given, Index unified) {
  // A composite's own shapes have nothing to do with the user's axes.
  const bool is_free = site.instruction.author != Author::user || is_added_copy(site);
  if (is_free ? given.rank != site.domain.rank : given.rank < site.domain.rank) return std::nullopt;
  const std::vector<Index> each = unified_bytes(site, clamped(given, site.domain));
  if (total(each) <= unified) return std::nullopt;
  std::string terms;
  for (const Index term : each) terms += text(terms.empty() ? "" : " + ", term);
  return {{kBadTile,
           text("overflows UB: the operands and scratch need ", each.size() > 1 ? terms + " = " : "", total(each),
                " bytes, but it has ", unified, " (", unified / kKiB, " KB)"),
           shrunk(site, given)}};
}

// A tile for all that the site's setting governs, or failing that for the site alone.
std::string proposal(const Site& site, std::span<const Site> sites, const Dims& start, Index unified) {
  const auto any_fault = [&](const Site& each, const Dims& tile) {
    const VectorFault fault = form_fault(each, tile);
    return fault ? fault : overflow(each, tile, unified);
  };
  std::vector<Site> governed;
  for (const Site& other : sites) {
    if (other.setting().vector_line == site.setting().vector_line && other.setting().vector == site.setting().vector)
      governed.push_back(other);
  }
  if (const auto tile = mended(start, governed, any_fault)) return vector_call(*tile) + " fits";
  if (const auto tile = mended(start, std::span(&site, 1), any_fault))
    return vector_call(*tile) + " fits this operator, but others under that setting need a tile of their own";
  return "no tile fits, since the operator needs an axis whole; work on shorter views";
}

void warn_of_form(Program& program, const Site& site, const Dims& given) {
  const Dims& domain = site.domain;
  const Index last = given.rank - 1;
  if (given[last] >= domain.last() && domain.last() != kDynamic) return;
  if (const VectorFault fault = misaligned(site, given, last)) {
    add_warning(program.warnings, kShape, site.setting().vector_line,
                text(described(site), " ", fault->problem, " (for the ", site.instruction.op->name, " at ",
                     place(program, site.instruction.line), ")"));
  }
}

void warn_of_count(Program& program, const Site& site, std::span<const Site> sites, const Generation& generation) {
  const Instruction& instruction = site.instruction;
  const Dims given = given_at(site), tile = clamped(given, site.domain);
  Index count = 1;
  for (int axis = 0; axis < tile.rank; ++axis) count *= ceil_div(std::max<Index>(site.domain[axis], 1), tile[axis]);
  if (count * (1 + std::ssize(instruction.inputs)) < kMostTileOperands) return;
  const double dispatch = generation.tile_costs.dispatch_cycles + generation.tile_costs.completion_cycles;
  const double compute = op_cycles(instruction.op->cost, DType::float32, tile.elements() * item_size(site), 1);
  add_warning(program.warnings, kShape, instruction.line,
              text("the tile is far too small: ", tile,
                   given.rank > tile.rank ? ", which is as many of its first entries as apply," : "", " cuts this ",
                   instruction.op->name, " of ", site.domain, " into ", count, " tiles. From ", kMostTileOperands,
                   " tiles and inputs on, the device compiles slowly and may overflow its 32 KB stack, and dispatch "
                   "is a predicted ",
                   static_cast<int>(100 * dispatch / (dispatch + compute)),
                   "% of each tile's time. Use a pypto.loop over blocks, or a larger tile: ",
                   proposal(site, sites, suggested(site), generation.buffers.unified)));
}

}  // namespace

void check_vector_tiles(Program& program, std::span<const Site> sites, Stage stage, const Generation& generation) {
  const Index unified = generation.buffers.unified;
  std::set<int> refused, counted;  // lines
  for (const Site& site : sites) {
    const Instruction& instruction = site.instruction;
    const Dims given = given_at(site);
    // The compiler adds its copies when dead code is gone.
    VectorFault fault = (stage == Stage::computed) == is_added_copy(site) ? form_fault(site, given) : std::nullopt;
    if (!fault && stage == Stage::computed) fault = overflow(site, given, unified);
    if (fault && refused.insert(site.setting().vector_line).second) {
      const std::string better = proposal(site, sites, given, unified);
      refuse(program, site, fault->code,
             given.rank > 0 ? text(described(site), " ", fault->problem, "; ", better)
                            : text("no vector tile is set for this ", site.domain, " operation; before it, ", better,
                                   ". A setting made in a run-time loop or branch ends with it"));
    }
    if (fault || stage == Stage::written || instruction.author != Author::user || given.rank < site.domain.rank ||
        !is_work(instruction.op->kind) || stores(instruction.op->kind))
      continue;
    warn_of_form(program, site, given);
    if (const auto known = program.warnings.size(); !counted.contains(instruction.line)) {
      warn_of_count(program, site, sites, generation);
      if (program.warnings.size() > known) counted.insert(instruction.line);
    }
  }
}

}  // namespace foothill::tile
