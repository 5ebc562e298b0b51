#pragma once

#include <functional>
#include <memory>

#include "launch/launch.h"
#include "tile/ir/touches.h"
#include "tile/run/arguments.h"

namespace foothill {

// Follows unwritten memory through one launch of a tile kernel, whose interpreter moves marks along with the elements.
class TileMarks {
 public:
  // Gives the arguments marks, if undefined data can get into the kernel. They last as long as this does.
  TileMarks(const tile::Program& program, const Launch& launch, std::span<tile::Argument> arguments, bool has_scratch);

  // After the kernel: reports what has steered it, and gives the launch its residue.
  void finish(Launch& launch, const std::vector<tile::Touch>& touches, const tile::Traces& traces,
              const std::function<Site(int)>& site_of_line) const;

 private:
  void add_marks(const Launch& launch, const Operand& operand);

  const tile::Program& program_;
  std::span<tile::Argument> arguments_;
  std::vector<std::unique_ptr<void, void (*)(void*)>> memory_;
  std::vector<Lineage> lineages_;  // by mark, less one
};

}  // namespace foothill
