#include "tile/schedule/cycles.h"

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
  double worked = operation.depth;
  for (int axis = 0; axis < piece.rank; ++axis) {
    const Index count = ceil_div(piece[axis], operation.tile[axis]);
    (axis + 2 < piece.rank ? outer : inner) *= ceil_div(piece[axis], count);
    const bool paired = operation.stage == Operation::Stage::pairs && axis == operation.instruction->options.axis;
    tiles *= static_cast<double>(count);
    worked *= static_cast<double>(paired ? count - 1 : count);
  }
  return {worked * op_cycles(operation.cost, operation.item, inner, outer), tiles};
}

double products_per_cycle(DType item, const Chip& chip) {
  const double flops =
      item == DType::float32 ? chip.cube_fp32_flops : chip.cube_bf16_flops * chip.generation->cube_rate(item).times;
  return flops / 2 / chip.cube_cores / chip.clock_hz;
}

// The piece is [1..., m, n, k], of one L0 block. The cube works while the next blocks move from L1 to L0.
Busy cube_busy(const Operation& operation, const Dims& piece, const Program& program, const Chip& chip) {
  const DType item = operation.item;
  if (operation.instruction->op->kind == Kind::convolve) {
    return {static_cast<double>(piece.elements()) * operation.depth / products_per_cycle(item, chip)};
  }
  const CubeTile given = program.settings[operation.instruction->setting].cube.value_or(CubeTile{});
  const TileCosts& costs = chip.generation->tile_costs;
  const Index steps = ceil_div(piece.last(), given.k0);
  const Index m = round_up(piece[piece.rank - 3], chip.generation->fractal);
  const Index n = round_up(piece[piece.rank - 2], chip.generation->fractal);
  const Index k = round_up(ceil_div(piece.last(), steps), chip.generation->fractal);
  const Index bytes = item_bytes(item);
  // The vendor's fit ignores the third dimension.
  const double multiply =
      std::max(op_cycles(operation.cost, item, std::min({m * k * bytes, k * n * bytes, m * n * 4}), 1),
               static_cast<double>(m * n * k) / products_per_cycle(item, chip));
  const double feed =
      op_cycles(costs.feed_left, item, m * k * bytes, 1) +
      op_cycles(operation.instruction->options.transposes_right != 0 ? costs.feed_right_transposed : costs.feed_right,
                item, k * n * bytes, 1);
  return {static_cast<double>(steps) * std::max(multiply, feed),
          static_cast<double>(ceil_div(piece.last(), operation.tile.last()))};
}

}  // namespace

// Each tile is moved by itself, and pays the latency.
double transfer_cycles(const Operation& operation, const Transfer& transfer, Index piece, const TileCosts& costs) {
  const Dims sizes = operation.share(transfer.axes, transfer.sizes, piece).sizes();
  if (sizes.elements() == 0) return 0;
  auto tiles = static_cast<double>(transfer.parts);
  for (int axis = 0; axis < sizes.rank; ++axis) {
    if (transfer.axes[axis] != Tiling::kWhole)
      tiles *= static_cast<double>(ceil_div(sizes[axis], operation.tile[transfer.axes[axis]]));
  }
  const auto bytes = static_cast<Index>(operation.bytes(transfer, piece) / tiles);
  return tiles * (transfer.writes() ? costs.store_latency_cycles + op_cycles(costs.store, transfer.item, bytes, 1)
                                    : costs.load_latency_cycles + op_cycles(costs.load, transfer.item, bytes, 1));
}

Pipes pipes_of(const Subgraph& subgraph, Index piece, const Program& program, const Chip& chip,
               std::vector<double>& each) {
  Pipes pipes;
  // When the arithmetic is done, if it never waits after its first tile; and when the last tile is through.
  double steady = 0;
  double tail = 0;
  double stored = 0;
  each.clear();
  for (const Operation& operation : subgraph.operations) {
    const Dims sizes = operation.share(identity(operation.domain.rank), operation.domain, piece).sizes();
    const Busy own = sizes.elements() == 0          ? Busy{}
                     : operation.core == Core::cube ? cube_busy(operation, sizes, program, chip)
                                                    : vector_busy(operation, sizes);
    double loads = 0;
    double stores = 0;
    for (const Transfer& transfer : operation.transfers)
      (transfer.writes() ? stores : loads) += transfer_cycles(operation, transfer, piece, chip.generation->tile_costs);
    // The end of a reduction waits for every tile, and a product is stored only once it is complete.
    if (operation.stage == Operation::Stage::finish) steady = tail;
    const double start = loads > 0 ? std::max(steady, pipes.loads + loads / own.stages) : steady;
    pipes.loads += loads;
    steady = start + own.cycles;
    tail = std::max(steady, std::max(tail, loads > 0 ? pipes.loads : 0) + own.cycles / own.stages);
    const double last_store = operation.core == Core::cube ? stores : stores / own.stages;
    stored = stores > 0 ? std::max(std::max(stored, start) + stores, tail + last_store) : stored;
    pipes.busy += own.cycles;
    pipes.stores += stores;
    each.push_back(loads + own.cycles + stores);
  }
  pipes.alone = std::max(tail, stored);
  return pipes;
}

}  // namespace foothill::tile
