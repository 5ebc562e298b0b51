#pragma once

#include "tile/schedule/operation.h"

namespace foothill::tile {

// What a register names.
struct Held {
  Region region;
  Dims sizes;
  Index made_at = -1;  // the serial number of an operation
  Maker maker;
};

// Collects the operations of one root function after another, in the order in which they run.
class Collector {
 public:
  Collector(const Program& program, const TileCosts& costs, std::vector<Held>& registers)
      : program_(program), costs_(costs), registers_(registers) {}

  void work(const Sizes& sizes, const Dims& extents);
  // Into this box of its target.
  void assemble(const Sizes& sizes, const Box& box);
  // Ends the root function.
  std::vector<Subgraph> take();

 private:
  Maker maker_of(const Held& value) const;
  Operation& begin(const Sizes& sizes, const Dims& domain, const Dims& shape);
  Transfer& read(Operation& operation, const Held& value, const Dims& axes, DType item) const;
  void produce(int id, const Dims& sizes, const Dims& axes);
  void write(int operation, Held& target, Transfer store);
  void finish(const Dims& extents);

  const Program& program_;
  const TileCosts& costs_;
  std::vector<Held>& registers_;
  std::vector<Dims> shapes_;  // of the inputs of the instruction at hand
  std::vector<Operation> operations_;
  Index first_serial_ = 0;
};

}  // namespace foothill::tile
