#pragma once

#include <memory>

#include "tile/ir/program.h"
#include "tile/schedule/task_graph.h"

// Global memory as the scheduler sees it: which pieces have touched which boxes.
namespace foothill::tile {

using PieceId = std::uint32_t;

// How an operation's domain is cut into pieces, which are numbered in row-major order.
struct Grid {
  Dims counts;
  Dims tile;
};

// What all the pieces of an operation do to one buffer.
struct Access {
  Box box;
  Dims axes;  // for each axis of the box, that of the grid which cuts it, or Tiling::kWhole
  Grid grid;
  PieceId first;
};

class AccessLog {
 public:
  bool idle(std::size_t device_task) const { return device_task != device_task_ || accesses_.empty(); }
  // Appends the pieces that touched the box.
  void find(const Box& box, std::size_t device_task, std::vector<PieceId>& found) const;
  void add(const Access& access, std::size_t device_task);

 private:
  std::vector<Access> accesses_;
  Box around_;
  std::size_t device_task_ = 0;  // earlier ones are over, and so forgotten
};

struct Buffer;

// Where a tensor's first element lies.
struct Region {
  std::shared_ptr<Buffer> buffer;
  Dims origin;
};

struct Buffer {
  // If it has a parent, it is only that region's shape `from` seen as `to`.
  Region parent;
  Dims from;
  Dims to;

  int argument = -1;
  bool stored_into = false;                   // if so, reads are kept too
  std::vector<std::pair<Index, Box>> stores;  // of the latest root function that made any, by serial number
  AccessLog writes;
  AccessLog reads;
};

Region fresh_region(int rank);
Buffer& storage_of(const Region& region);
// A box around those elements of the storage that lie in this box of the region.
Box in_storage(const Region& region, const Box& box);

}  // namespace foothill::tile
