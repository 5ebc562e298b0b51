#pragma once

#include <mutex>
#include <span>

#include "tile/ir/touches.h"
#include "tile/run/arguments.h"
#include "tile/run/array.h"

namespace foothill::tile {

// The bytes of its arguments that a launch has chosen by indices. Its threads share it.
class Trail {
 public:
  Trail(const Program& program, std::span<const Argument> arguments) : program_(program), arguments_(arguments) {}

  // Nothing, unless the array is an argument's memory.
  void add(const Array& array, bool writes) {
    const Footprint footprint = footprint_of(address_of(array.data), {}, array.sizes, array.strides, array.item);
    for (int id = 0; id < program_.parameters; ++id) {
      const Footprint own = footprint.shifted(-address_of(arguments_[id].data));
      const Index bytes = arguments_[id].shape.elements() * item_bytes(program_.registers[id].item);
      if (own.start() < 0 || own.end() > bytes || (writes && !program_.written[id])) continue;
      const std::lock_guard lock(mutex_);
      return touches_.add(id, own, writes);
    }
  }
  const Touches& touches() const { return touches_; }

 private:
  const Program& program_;
  std::span<const Argument> arguments_;
  std::mutex mutex_;
  Touches touches_;
};

}  // namespace foothill::tile
