// What an operator holds in UB. Between operators the device spills to memory, so only one at a time counts.
#include <algorithm>
#include <numeric>

#include "tile/passes/tile_rules.h"

namespace foothill::tile {
namespace {

using Step = std::vector<Index>;

constexpr Index kBlockBytes = 32;
constexpr Index kRepeatBytes = 256;
constexpr Index kWideBytes = 4;
constexpr Index kMask = 12448;  // the scratch of a selection
constexpr Index kComparison = 12544;
constexpr std::size_t kLookAhead = 256;

// How the device runs an elementwise operator. One that has no row may overwrite an input, and needs no scratch.
struct Habit {
  std::string_view name;
  bool overwrites = true;
  bool widens = false;       // FP16 is computed in FP32, as BF16 always is
  double scratch_tiles = 0;  // as large as an input
  Index scratch_bytes = 0;
};

constexpr Habit kHabits[]{
    {"reciprocal", false},
    {"rsqrt", false, true},
    {"log", true, true},
    {"log2", false, true},
    {"log10", false, true},
    {"log1p", false, true, 0.25, kMask},
    {"exp2", true, false, 1, kBlockBytes},
    {"expm1", true, false, 0, kBlockBytes},
    {"sign", true, false, 0, kBlockBytes},
    {"ceil", true, true},
    {"floor", true, true},
    {"trunc", true, true},
    {"round", false, true},
    {"sin", false, true, 1},
    {"cos", false, true, 1},
    {"pow", true, true},
    {"fmod", false, true},
    {"remainder", false, true},
    {"hypot", true, false, 0, 1792},
    {"bitwise_xor", true, false, 1},
    {"bitwise_left_shift", false},
    {"bitwise_right_shift", false},
    {"eq", false, false, 0, kComparison},
    {"ne", false, false, 0, kComparison},
    {"lt", false, false, 0, kComparison},
    {"le", false, false, 0, kComparison},
    {"gt", false, false, 0, kComparison},
    {"ge", false, false, 0, kComparison},
    {"signbit", false, false, 0.5},
    {"isfinite", false, false, 0.5},
    {"logical_not", true, false, 0, 20768},
    {"logical_and", true, false, 0, 1248},
    {"where", true, false, 0, kMask},
};

Habit habit_of(const Site& site) {
  const std::string_view name = site.instruction.op->name;
  const bool by_scalar = site.instruction.inputs.size() == 2 && site[1].shape.rank == 0;
  if (name == "div" && by_scalar) return {name, false};
  if (name == "pow" && !by_scalar) return {name, false, true, 1};
  const auto* found = std::ranges::find(kHabits, name, &Habit::name);
  return found == std::end(kHabits) ? Habit{name} : *found;
}

// The part of a shape that one tile covers. Their last axes line up.
Dims part(const Dims& shape, const Dims& tile) {
  Dims covered = shape;
  for (int axis = 0; axis < shape.rank; ++axis) {
    const Index cut = tile[std::max(0, axis + tile.rank - shape.rank)];
    covered[axis] = shape[axis] == kDynamic ? cut : std::min(cut, shape[axis]);
  }
  return covered;
}

// Each row is padded to whole blocks.
Index bytes_of(const Dims& sizes, Index item) {
  auto bytes = static_cast<double>(round_up(sizes.last() * item, kBlockBytes));
  for (int axis = 0; axis + 1 < sizes.rank; ++axis) bytes *= static_cast<double>(sizes[axis]);
  return static_cast<Index>(std::min(bytes, 1e15));
}

Step larger(const Step& a, const Step& b) {
  return std::reduce(a.begin(), a.end()) >= std::reduce(b.begin(), b.end()) ? a : b;
}

// Whether something that must follow the instruction, in the same tile, reads the register again.
bool is_read_again(const Site& site, int id) {
  std::set<int> following{site.instruction.results[0]};
  for (const Instruction& next : site.later.first(std::min(kLookAhead, site.later.size()))) {
    if (next.op->kind != Kind::elementwise || site.program.settings[next.setting].vector != site.setting().vector ||
        std::ranges::none_of(next.inputs, [&](int input) { return following.contains(input); }))
      continue;
    if (std::ranges::count(next.inputs, id) > 0) return true;
    following.insert(next.results[0]);
  }
  return false;
}

Step elementwise(const Site& site, const Dims& tile) {
  const Habit habit = habit_of(site);
  const auto width = [&](DType item) -> Index {
    const bool widened = item == DType::bfloat16 || (item == DType::float16 && habit.widens);
    return widened && habit.name != "cast" ? kWideBytes : item_bytes(item);
  };
  const Index result = width(site.result().item);
  Step before, step;
  std::vector<int> overwritable;  // -1 for a copy of the operator's own
  for (const int id : std::set(site.instruction.inputs.begin(), site.instruction.inputs.end())) {
    const Register& input = site.program.registers[id];
    if (input.shape.rank == 0) continue;
    const Dims own = part(input.shape, tile);
    const Index item = width(input.item);
    const bool is_cast = item != item_bytes(input.item);
    const bool is_broadcast = own.elements() != tile.elements();
    if (is_cast) before = larger(before, {bytes_of(own, item_bytes(input.item)), bytes_of(own, item)});
    if (is_broadcast &&
        (site.instruction.author != Author::user || (site.options().combines_axis != 0 && own.last() == 1))) {
      step.push_back(bytes_of(own, item));
      continue;
    }
    if (is_broadcast) before = larger(before, {bytes_of(own, item), bytes_of(tile, item)});
    step.push_back(bytes_of(tile, item));
    if (habit.overwrites && item == result) overwritable.push_back(is_cast || is_broadcast ? -1 : id);
  }
  const auto scratch = static_cast<Index>(habit.scratch_tiles * static_cast<double>(step.empty() ? 0 : step[0]));
  if (std::ranges::all_of(overwritable, [&](int id) { return id >= 0 && is_read_again(site, id); }))
    step.push_back(bytes_of(tile, result));
  if (scratch + habit.scratch_bytes > 0) step.push_back(scratch + habit.scratch_bytes);
  return larger(step, before);
}

Step reduction(const Site& site, const Dims& tile) {
  const Index axis = site.options().axis;
  const std::string_view name = site.instruction.op->name;
  const Index item = site[0].item == DType::bfloat16 ? kWideBytes : item_bytes(site[0].item);
  const Index whole = bytes_of(tile, item);
  const Index row = round_up(tile.last() * item, kBlockBytes);
  Step step{whole, bytes_of(tile.with(axis, 1), item)};
  if (axis == tile.rank - 1) {
    if (site.options().combines_axis != 0) step.pop_back();
    const Index halved = row <= kRepeatBytes ? 0 : std::max<Index>(1, row / 2 / kRepeatBytes) * kRepeatBytes;
    const Index scratch = (tile.rank > 1 ? tile[axis - 1] : 1) * (name == "prod" ? row : halved);
    step.push_back(std::max(scratch, kBlockBytes));
  } else if (name == "sum") {
    step.push_back(ceil_div(tile[axis], 2) * row);
  }
  if (item != item_bytes(site[0].item)) step = larger(step, {bytes_of(tile, item_bytes(site[0].item)), whole});
  // The tiles along the axis are first combined in pairs.
  const Index rest = std::min(tile[axis], site.domain[axis] - tile[axis]);
  return rest > 0 ? larger(step, {whole, bytes_of(tile.with(axis, rest), item), whole}) : step;
}

// Of the last axis with another.
Step transposition(const Dims& tile, Index axis, Index item) {
  constexpr Index kRowsAtOnce = 16;
  const Dims swapped = tile.with(axis, tile.last()).with(tile.rank - 1, tile[axis]);
  return {bytes_of(tile, item), bytes_of(swapped, item),
          bytes_of(tile.with(axis, round_up(tile[axis], kRowsAtOnce)), item)};
}

Step along(const Site& site, const Dims& tile) {
  const std::string_view name = site.instruction.op->name;
  const Index axis = site.options().axis;
  const Index wide = bytes_of(tile, kWideBytes);
  // A sort holds an index beside each value. Later compilers may select from one long row without the scratch.
  const Index row = bytes_of(Dims::filled(1, tile.last()), kWideBytes);
  if (name == "topk") return {wide, 2 * wide, row < wide ? 2 * row : 0};
  if (name == "argsort" && site.options().count > 1) return {2 * wide, 2 * wide};
  if (name != "cumsum" && name != "cumprod") return {bytes_of(tile, item_bytes(site[0].item))};
  const Index item = among(site[0].item, kFloats) ? kWideBytes : item_bytes(site[0].item);
  if (axis == tile.rank - 1 && axis > 0) return transposition(tile, axis - 1, item);
  return {bytes_of(tile, item), bytes_of(tile, item)};
}

}  // namespace

std::vector<Index> unified_bytes(const Site& site, const Dims& tile) {
  const Op& op = *site.instruction.op;
  const Index axis = site.options().axis;
  const auto input = [&](Index at) { return bytes_of(part(site[at].shape, tile), item_bytes(site[at].item)); };
  if (op.kind == Kind::elementwise) return elementwise(site, tile);
  if (op.kind == Kind::reduce) return reduction(site, tile);
  if (op.kind == Kind::along) return along(site, tile);
  if (op.kind == Kind::view) return {input(0)};
  if (op.kind == Kind::assemble) return {input(1)};
  if (op.name == "scatter") return {bytes_of(part(site[0].shape, tile), item_bytes(site[0].item)), input(2)};
  if (op.kind == Kind::scatter) return {};
  const Index item = item_bytes(site.result().item);
  const Index whole = bytes_of(tile, item);
  if (op.name == "concat") {
    Step step;
    for (Index at = 0; at < std::ssize(site.instruction.inputs); ++at) step = larger(step, {input(at)});
    return step;
  }
  if (op.name == "permute" && site.options().axes.back() != tile.rank - 1)
    return transposition(tile, site.options().axes.back(), item);
  if (op.name == "gather") {
    const Dims lines = part(site[0].shape, tile.with(axis, std::max<Index>(1, site[0].shape[axis])));
    return {bytes_of(lines, item), input(1), whole, 2 * bytes_of(Dims::filled(1, tile.last()), kWideBytes)};
  }
  if (op.name == "pad" || op.name == "triangle" || (op.name == "expand" && site[0].shape.rank > 0))
    return input(0) == whole && op.name == "expand" ? Step{whole} : Step{input(0), whole};
  return {whole};
}

}  // namespace foothill::tile
