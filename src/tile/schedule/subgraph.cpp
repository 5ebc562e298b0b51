#include "tile/schedule/subgraph.h"

namespace foothill::tile {
namespace {

// Time on the core's arithmetic, in so many equal stages that overlap with loads.
struct Busy {
  double cycles = 0;
  double stages = 1;
};

Busy vector_busy(const Operation& operation, const Dims& piece) {
  Index inner = item_bytes(operation.item);
  Index outer = 1;
  double tiles = 1;
  for (int axis = 0; axis < piece.rank; ++axis) {
    const Index count = ceil_div(piece[axis], operation.tile[axis]);
    (axis + 2 < piece.rank ? outer : inner) *= ceil_div(piece[axis], count);
    tiles *= static_cast<double>(count);
  }
  return {tiles * operation.depth * op_cycles(operation.cost, operation.item, inner, outer), tiles};
}

double products_per_cycle(DType item, const Chip& chip) {
  const double flops =
      item == DType::float32 ? chip.cube_fp32_flops : chip.cube_bf16_flops * chip.generation->cube_rate(item).times;
  return flops / 2 / chip.cube_cores / chip.clock_hz;
}

// The piece is [batch..., m, n, k]. The cube works while the next blocks move from L1 to L0.
Busy cube_busy(const Operation& operation, const Dims& piece, const Program& program, const Chip& chip) {
  const DType item = operation.item;
  if (operation.instruction->op->kind == Kind::convolve) {
    return {static_cast<double>(piece.elements()) * operation.depth / products_per_cycle(item, chip)};
  }
  const CubeTile given = program.settings[operation.instruction->setting].cube.value_or(CubeTile{});
  const TileCosts& costs = chip.generation->tile_costs;
  const int batch = piece.rank - 3;
  double steps = 1;
  for (int axis = 0; axis < batch; ++axis) steps *= static_cast<double>(piece[axis]);
  const double stages = steps * static_cast<double>(ceil_div(piece.last(), given.k1_left));
  const auto block = [&](int axis, Index most) {
    const Index count = ceil_div(piece[batch + axis], most);
    steps *= static_cast<double>(count);
    return round_up(ceil_div(piece[batch + axis], count), chip.generation->fractal);
  };
  const Index m = block(0, given.m0);
  const Index n = block(1, given.n0);
  const Index k = block(2, given.k0);
  const Index bytes = item_bytes(item);
  // The vendor's fit ignores the third dimension.
  const double multiply =
      std::max(op_cycles(operation.cost, item, std::min({m * k * bytes, k * n * bytes, m * n * 4}), 1),
               static_cast<double>(m * n * k) / products_per_cycle(item, chip));
  const double feed =
      op_cycles(costs.feed_left, item, m * k * bytes, 1) +
      op_cycles(operation.instruction->options.transposes_right != 0 ? costs.feed_right_transposed : costs.feed_right,
                item, k * n * bytes, 1);
  return {steps * std::max(multiply, feed), stages};
}

}  // namespace

bool Subgraph::fits(const Operation& operation) const {
  if (core != Core::vector || is_cube(operation.instruction->op->kind) || operation.domain.rank != extent.rank)
    return false;
  for (int axis = 0; axis < extent.rank; ++axis) {
    const Index count = ceil_div(operation.domain[axis], operation.tile[axis]);
    const bool alike = count == grid.counts[axis] && (count == 1 || operation.tile[axis] == grid.tile[axis]);
    if (!alike && operation.domain[axis] != 1 && extent[axis] != 1 && (whole >> axis & 1U) == 0) return false;
  }
  return true;
}

void Subgraph::add(const Operation& operation) {
  if (operations.empty()) {
    core = is_cube(operation.instruction->op->kind) ? Core::cube : Core::vector;
    grid.counts = grid.tile = extent = Dims::filled(operation.domain.rank, 1);
    whole = 0;
  }
  for (int axis = 0; axis < extent.rank; ++axis) {
    if (extent[axis] == 1 && (whole >> axis & 1U) == 0) {
      grid.counts[axis] = ceil_div(operation.domain[axis], operation.tile[axis]);
      grid.tile[axis] = operation.tile[axis];
    }
    extent[axis] = std::max(extent[axis], operation.domain[axis]);
  }
  operations.push_back(operation);
}

void Subgraph::keep_whole(Index axis) {
  whole |= 1U << axis;
  grid.counts[axis] = 1;
}

void Subgraph::merge(Index count) {
  for (int axis = extent.rank - 1; axis >= 0 && count > 1; --axis) {
    const Index taken = std::min(count, grid.counts[axis]);
    grid.tile[axis] *= taken;
    grid.counts[axis] = ceil_div(grid.counts[axis], taken);
    count /= taken;
  }
}

Dims Subgraph::cuts(const Dims& axes, const Dims& sizes) const {
  Dims result = axes;
  for (int axis = 0; axis < axes.rank; ++axis) {
    if (axes[axis] != Tiling::kWhole && (grid.counts[axes[axis]] == 1 || sizes[axis] == 1))
      result[axis] = Tiling::kWhole;
  }
  return result;
}

Box Subgraph::share(const Dims& cuts, const Dims& sizes, const Dims& index) const {
  Box box = Box::whole(sizes);
  for (int axis = 0; axis < cuts.rank; ++axis) {
    if (cuts[axis] == Tiling::kWhole) continue;
    box.low[axis] = index[cuts[axis]] * grid.tile[cuts[axis]];
    box.high[axis] = std::min(sizes[axis], box.low[axis] + grid.tile[cuts[axis]]);
  }
  return box;
}

double Subgraph::bytes(const Transfer& transfer, const Dims& index) const {
  const Index elements = transfer.scattered > 0 ? ceil_div(transfer.scattered, grid.counts.elements())
                                                : share(transfer.axes, transfer.sizes, index).sizes().elements();
  return static_cast<double>(elements * item_bytes(transfer.item));
}

// Loads, arithmetic and stores are pipes that overlap from one tile to the next. A pipe's latency is paid once.
double Subgraph::cycles(const Dims& index, const Program& program, const Chip& chip) const {
  const TileCosts& costs = chip.generation->tile_costs;
  Busy busy;
  for (const Operation& operation : operations) {
    Dims piece = operation.domain;
    for (int axis = 0; axis < piece.rank; ++axis) {
      if (grid.counts[axis] > 1)
        piece[axis] = std::clamp<Index>(piece[axis] - index[axis] * grid.tile[axis], 1, grid.tile[axis]);
    }
    const Busy own = core == Core::cube ? cube_busy(operation, piece, program, chip) : vector_busy(operation, piece);
    busy = {busy.cycles + own.cycles, std::max(busy.stages, own.stages)};
  }
  double loads = 0;
  double stores = 0;
  for (const Transfer& transfer : transfers) {
    const auto moved = static_cast<Index>(bytes(transfer, index));
    (transfer.writes ? stores : loads) +=
        op_cycles(transfer.writes ? costs.store : costs.load, transfer.item, moved, 1);
  }
  // A product is stored only once it is complete.
  const double overlapping = core == Core::cube ? 0 : stores;
  const double slowest = std::max({loads, busy.cycles, overlapping});
  return (loads > 0 ? costs.load_latency_cycles : 0) + slowest +
         (loads + busy.cycles + overlapping - slowest) / busy.stages + stores - overlapping +
         costs.store_latency_cycles;
}

}  // namespace foothill::tile
