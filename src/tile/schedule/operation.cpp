#include "tile/schedule/operation.h"

namespace foothill::tile {

Box Operation::share(const Dims& axes, const Dims& sizes, Index piece) const {
  Dims index = grid.counts;
  for (int axis = index.rank - 1; axis >= 0; piece /= grid.counts[axis--]) index[axis] = piece % grid.counts[axis];
  Box box = Box::whole(sizes);
  for (int axis = 0; axis < axes.rank; ++axis) {
    const Index cut = axes[axis];
    if (cut == Tiling::kWhole || grid.counts[cut] == 1) continue;
    box.low[axis] = index[cut] * grid.tile[cut];
    box.high[axis] = std::min(sizes[axis], box.low[axis] + grid.tile[cut]);
  }
  return box;
}

double Operation::bytes(const Transfer& transfer, Index piece) const {
  const Index elements = transfer.scattered > 0 ? ceil_div(transfer.scattered, grid.counts.elements())
                                                : share(transfer.axes, transfer.sizes, piece).sizes().elements();
  return static_cast<double>(elements * item_bytes(transfer.item));
}

}  // namespace foothill::tile
