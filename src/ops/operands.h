// What formulas ask of a launch's tensors, and the kernels that rearrange those.
#pragma once

#include <initializer_list>
#include <string_view>

#include "launch/launch.h"
#include "ops/work.h"

namespace foothill::formulas {

// These three give 0 for no operand.
double elements(const Operand* operand);
double size(const Operand* operand, int dim);
double dense_bytes(const Operand* operand);

double bytes(const Operand& operand);
double moved(const Operand& operand);

const Operand* largest(const Launch& launch);
const Operand* any_of(const Launch& launch, std::initializer_list<std::string_view> arguments);

// A tensor's sizes before, along and after one axis.
struct Axis {
  double outer = 1;
  double length = 1;
  double inner = 1;

  Axis(const Operand* operand, double dim);
};

// Whether so many elements fill whole blocks of 32 bytes, which is what the cores move.
bool is_aligned(double elements, DType dtype);

// A profile's row is one kernel, whose tensors are as it needs them.
inline bool is_bare(const Launch& launch) { return launch.attribute("bare") != 0; }

// A kernel that reads and writes so many bytes.
Work rearranging(PaceOf pace, double bytes, double rows = 0);
// One that puts a tensor in order, where `run` of its elements at a time are so already.
Work reordering(const Operand& operand, double run);
// Adds the kernels that bring an axis of the large tensors to the end, and back.
void transpose_round(const Launch& launch, Slow slow, Work& work);

// The cube and the windows take channels in blocks of 32 bytes or more, and so a few cost as much as a block.
double padded_channels(double channels, double block = 16);

}  // namespace foothill::formulas
