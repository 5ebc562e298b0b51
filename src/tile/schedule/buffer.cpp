#include "tile/schedule/buffer.h"

namespace foothill::tile {
namespace {

// Runs of axes with equal products correspond, and each maps by its first and last element alone.
Box unreshaped(const Box& given, const Dims& to, const Dims& from) {
  Box result = Box::whole(from);
  if (to.rank == 0) return result;  // how it was reshaped is forgotten
  const Box box = given.within(Box::whole(to));
  if (box.empty()) return {result.low, result.low};
  if (const int last = to.rank - 1; to.with(last, from.last()) == from) {  // as under another dtype
    return {box.low.with(last, box.low[last] * from.last() / to.last()),
            box.high.with(last, ceil_div(box.high[last] * from.last(), to.last()))};
  }
  if (to.elements() != from.elements()) return result;
  for (int in = 0, out = 0; in < from.rank;) {
    const int start = in;
    Index have = from[in++];
    Index want = 1;
    Index first = 0;
    Index last = 0;
    while (have != want) {
      if (have < want) {
        if (in == from.rank) return Box::whole(from);
        have *= from[in++];
        continue;
      }
      if (out == to.rank) return Box::whole(from);
      first = first * to[out] + box.low[out];
      last = last * to[out] + box.high[out] - 1;
      want *= to[out++];
    }
    for (int axis = start; axis < in && have > 0; ++axis) {
      have /= from[axis];
      result.low[axis] = first / have;
      result.high[axis] = last / have + 1;
      if (first / have != last / have) break;  // the inner axes are covered whole
      first %= have;
      last %= have;
    }
  }
  return result;
}

}  // namespace

void AccessLog::find(const Box& box, std::size_t device_task, std::vector<PieceId>& found) const {
  if (idle(device_task) || !around_.meets(box)) return;
  for (const Access& access : accesses_) {
    if (!access.box.meets(box)) continue;
    const Box shared = access.box.within(box).shifted(access.box.low, -1);
    Box tiles = Box::whole(access.grid.counts);
    for (int axis = 0; axis < access.axes.rank; ++axis) {
      const Index cut = access.axes[axis];
      if (cut == Tiling::kWhole || access.grid.counts[cut] == 1) continue;
      tiles.low[cut] = shared.low[axis] / access.grid.tile[cut];
      tiles.high[cut] = std::min(tiles.high[cut], ceil_div(shared.high[axis], access.grid.tile[cut]));
    }
    each_index(tiles.sizes(), [&](const Dims& index) {
      Index piece = 0;
      for (int axis = 0; axis < index.rank; ++axis)
        piece = piece * access.grid.counts[axis] + tiles.low[axis] + index[axis];
      found.push_back(access.first + static_cast<PieceId>(piece));
    });
  }
}

void AccessLog::add(const Access& access, std::size_t device_task) {
  if (device_task != device_task_) accesses_.clear();
  device_task_ = device_task;
  around_ = accesses_.empty() ? access.box : around_.joined(access.box);
  accesses_.push_back(access);
}

Region fresh_region(int rank) { return {std::make_shared<Buffer>(), Dims::filled(rank, 0)}; }

Buffer& storage_of(const Region& region) {
  return region.buffer->parent.buffer ? storage_of(region.buffer->parent) : *region.buffer;
}

Box in_storage(const Region& region, const Box& box) {
  const Buffer& buffer = *region.buffer;
  const Box shifted = box.shifted(region.origin, 1);
  return buffer.parent.buffer ? in_storage(buffer.parent, unreshaped(shifted, buffer.to, buffer.from)) : shifted;
}

}  // namespace foothill::tile
