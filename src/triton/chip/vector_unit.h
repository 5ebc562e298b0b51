#pragma once

#include "triton/chip/layout.h"

namespace foothill::triton {

// What starts a block of 32 bytes of its own, as each piece of a copy must.
enum class Padding : std::uint8_t { none, rows, elements };

// Where the device has a value.
struct Held {
  int room = kNone;  // none for a scalar
  DType item = DType::float32;
  Shape shape;  // with size 1 along the axes that it is yet to be broadcast along
  Padding padding = Padding::none;
  bool is_constant = false;  // a scalar that the compiler knows
};

// The vector unit's steps for an operator, as the vendor's compiler spells it out. Each makes its buffers and counts
// its cycles. They were read off what `bishengir-compile` 1.2.0 prints before it plans memory.
class VectorUnit {
 public:
  // `share` is the part of each block that one vector core takes. With `is_sparing`, doubts go the way of less memory.
  VectorUnit(Layout& layout, double share, bool is_sparing) : layout_(layout), share_(share), is_sparing_(is_sparing) {}

  // What the following steps are for.
  void begin(Block& block, Id value, int line);

  Held fresh(DType item, const Shape& shape, Padding padding = Padding::none, bool from_start = false);
  // One step, whose result may or may not overwrite an input. It takes so many buffers like the result besides.
  Held step(std::initializer_list<Held> inputs, DType item, bool in_place = true, double scratch = 0,
            double cycles = 1);
  Held step_to(const Shape& shape, std::initializer_list<Held> inputs, DType item, bool in_place, double scratch,
               double cycles = 1);
  void consume(const Held& held);
  Held expand(const Held& held, const Shape& shape);

  Held cast(const Held& held, DType item);
  // The type that the unit computes this operator in.
  static DType computed_as(const Instruction& instruction, DType item);
  // The inputs are of that type.
  Held binary(Op op, const Held& a, const Held& b);
  Held function(const Function& function, const Held& a, const Held& b);
  Held select(const Held& mask, const Held& yes, const Held& no);
  Held reduce(const Instruction& instruction, const Held& held, const Shape& result);

  Index bytes_of(const Held& held) const;

 private:
  Held compare(Op op, const Held& a, const Held& b, const Shape& shape);

  Layout& layout_;
  double share_;
  bool is_sparing_;
  Block* block_ = nullptr;
  Id value_ = kNone;
  int line_ = 0;
};

}  // namespace foothill::triton
