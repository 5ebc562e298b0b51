#include <algorithm>

#include "tile/passes/tile_rules.h"

namespace foothill::tile {
namespace {

constexpr Index kBlockBytes = 32;
constexpr CubeTile kUsual{128, 128, 64, 256, 256, 256, 256};

using Entry = Index CubeTile::*;
using CubeFault = std::optional<Fault<CubeTile>>;

// An entry for L1, and the one for L0 that it must be a multiple of.
struct Level {
  char axis;
  Entry inner;
  Entry outer;
};
constexpr std::array kLevels{Level{'m', &CubeTile::m0, &CubeTile::m1}, Level{'k', &CubeTile::k0, &CubeTile::k1_left},
                             Level{'k', &CubeTile::k0, &CubeTile::k1_right}, Level{'n', &CubeTile::n0, &CubeTile::n1}};

std::string cube_call(const CubeTile& t) {
  return text("pypto.set_cube_tile_shapes([", t.m0, ", ", t.m1, "], [", t.k0, ", ", t.k1_left,
              t.k1_right == t.k1_left ? "" : text(", ", t.k1_right), "], [", t.n0, ", ", t.n1, "]",
              t.splits_k ? ", True)" : ")");
}

// The other entry of its level follows.
CubeTile with(CubeTile tile, Entry entry, Index size) {
  tile.*entry = size;
  for (const Level& level : kLevels) {
    if (level.outer == entry) tile.*level.inner = std::min(tile.*level.inner, size);
  }
  for (const Level& level : kLevels)
    tile.*level.outer = std::max(tile.*level.inner, tile.*level.outer - tile.*level.outer % tile.*level.inner);
  return tile;
}

// The type in which the product leaves the cube.
DType delivered(const Site& site) {
  DType item = site.result().item;
  for (const Instruction& next : site.later) {
    if (next.author != Author::matmul_epilogue && next.op->kind != Kind::constant) break;
    item = site.program.registers[next.results[0]].item;
  }
  return item;
}

CubeFault form_fault(const Site& site, const CubeTile& tile, const Generation& generation) {
  const Options& options = site.options();
  const Index bytes = item_bytes(site[0].item);
  for (const auto& [axis, inner, outer] : kLevels) {
    const Index fractal = axis != 'm' || site[0].nz ? generation.fractal : 1;
    const Index unit = std::max(fractal, axis != 'm' || options.transposes_left != 0 ? kBlockBytes / bytes : 1);
    if (tile.*inner % unit != 0) {
      return {{kBadCubeTile,
               text(axis, "L0 is not aligned: ", tile.*inner, " elements of ", site[0].item, " are ",
                    tile.*inner * bytes, " bytes, and it needs a multiple of ", unit, " elements"),
               with(tile, inner, round_up(tile.*inner, unit))}};
    }
    if (tile.*outer % tile.*inner != 0) {
      return {{kBadCubeTile, text(axis, "L1 = ", tile.*outer, " is no multiple of ", axis, "L0 = ", tile.*inner),
               with(tile, outer, round_up(tile.*outer, tile.*inner))}};
    }
  }
  CubeTile better = tile;
  const auto [shallow, deep] = std::minmax(tile.k1_left, tile.k1_right);
  if (!tile.splits_k && deep < site.domain.last() && deep % shallow != 0) {
    better.k1_left = better.k1_right = shallow;
    return {{kBadCubeTile, text("one kL1, ", deep, ", is no multiple of the other, ", shallow), better}};
  }
  if (tile.splits_k && (item_bytes(delivered(site)) != 4 || options.has_bias != 0 || options.has_scales != 0)) {
    better.splits_k = false;
    return {{kBadCubeTile, "enable_split_k needs a DT_FP32 or DT_INT32 result, and no bias or scale", better}};
  }
  return std::nullopt;
}

// Each block must fit alone, and takes no more room than its operand. L1 holds mL0 rows and nL0 columns.
CubeFault overflow(const Site& site, const CubeTile& tile, const Buffers& room) {
  struct Side {
    Entry entry;
    Index size;
  };
  struct Block {
    const char* buffer;
    Side rows, columns;
    Index item, limit;
  };
  const Index bytes = item_bytes(site[0].item);
  const Index unit = bytes == 1 ? 32 : 16;
  const auto side = [&](Entry entry, int from_end, Index most = kMaxElements) {
    const Index whole = site.domain[site.domain.rank - from_end];
    return Side{entry, round_up(std::min({tile.*entry, most, whole == kDynamic ? most : whole}), unit)};
  };
  const Side m = side(&CubeTile::m0, 3), n = side(&CubeTile::n0, 2), k = side(&CubeTile::k0, 1), one{nullptr, 1};
  const Index part = tile.splits_k ? std::min(tile.k1_left, tile.k1_right) : kMaxElements;
  const Block blocks[]{{"L0A", m, k, bytes, room.l0_operand},
                       {"L0B", n, k, bytes, room.l0_operand},
                       {"L0C", m, n, 4, room.l0_product},
                       {"L1", m, side(&CubeTile::k1_left, 1, part), bytes, room.l1},
                       {"L1", n, side(&CubeTile::k1_right, 1, part), bytes, room.l1},
                       {"the bias buffer (BT)", one, n, 4 * site.options().has_bias, room.bias},
                       {"the scale buffer (FB)", one, n, 8 * site.options().has_scales, room.scale}};
  for (const auto& [buffer, rows, columns, item, limit] : blocks) {
    const Index needed = std::min(rows.size * columns.size, kMaxElements * kMaxRank) * item;
    if (needed <= limit) continue;
    const Side& longer = rows.size > columns.size ? rows : columns;
    return {
        {kBadCubeTile,
         text(buffer, " needs ", rows.size, " x ", columns.size, " x ", item, " = ", needed, " bytes, but has ", limit),
         with(tile, longer.entry, round_up(longer.size / 2, kBlockBytes))}};
  }
  return std::nullopt;
}

}  // namespace

void check_cube_tiles(Program& program, std::span<const Site> sites, Stage stage, const Generation& generation) {
  const auto any_fault = [&](const Site& site, const CubeTile& tile) {
    const CubeFault fault = form_fault(site, tile, generation);
    return fault ? fault : overflow(site, tile, generation.buffers);
  };
  std::set<int> refused;  // lines that set a tile
  for (const Site& site : sites) {
    const TileSetting& setting = site.setting();
    const auto proposal = [&](const CubeTile& start) {
      std::vector<Site> governed;
      for (const Site& other : sites) {
        if (other.setting().cube.has_value() == setting.cube.has_value() &&
            other.setting().cube_line == setting.cube_line)
          governed.push_back(other);
      }
      return cube_call(mended(start, governed, any_fault).value_or(CubeTile{32, 32, 32, 32, 32, 32, 32}));
    };
    if (!setting.cube) {
      site.fail(kBadCubeTile,
                text("no cube tile is set for this product of ", site[0].shape, " and ", site[1].shape, "; call ",
                     proposal(kUsual), " before it. A setting made in a run-time loop or branch ends with it"));
    }
    const CubeTile& tile = *setting.cube;
    const CubeFault fault =
        stage == Stage::written ? form_fault(site, tile, generation) : overflow(site, tile, generation.buffers);
    if (!fault || !refused.insert(setting.cube_line).second) continue;
    refuse(program, site, fault->code,
           text("with ", cube_call(tile), " at ", place(program, setting.cube_line), ", ", fault->problem, "; ",
                proposal(tile), " fits"));
  }
}

}  // namespace foothill::tile
