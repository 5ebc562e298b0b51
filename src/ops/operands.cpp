#include "ops/operands.h"

#include <algorithm>
#include <cmath>

namespace foothill::formulas {
namespace {

constexpr double kFewRows = 256;  // a handful for each core, which it copies one by one

}  // namespace

double elements(const Operand* operand) {
  return operand != nullptr ? static_cast<double>(operand->shape.elements()) : 0;
}

double size(const Operand* operand, int dim) {
  return operand != nullptr ? static_cast<double>(operand->shape[dim]) : 0;
}

double dense_bytes(const Operand* operand) {
  return operand != nullptr ? elements(operand) * item_bytes(operand->dtype) : 0;
}

double bytes(const Operand& operand) {
  return static_cast<double>(operand.footprint.bytes()) *
         static_cast<double>(operand.picks ? operand.picks->size() : 1);
}

double moved(const Operand& operand) { return bytes(operand) * (operand.use == Use::update ? 2 : 1); }

const Operand* largest(const Launch& launch) {
  const Operand* found = nullptr;
  for (const Operand& operand : launch.operands) {
    if (found == nullptr || elements(&operand) > elements(found)) found = &operand;
  }
  return found;
}

const Operand* any_of(const Launch& launch, std::initializer_list<std::string_view> arguments) {
  for (const auto argument : arguments) {
    if (const Operand* operand = launch.operand(argument)) return operand;
  }
  return nullptr;
}

Axis::Axis(const Operand* operand, double dim) {
  const int rank = operand != nullptr ? operand->shape.rank() : 0;
  const double axis = dim < 0 ? dim + rank : dim;
  for (int each = 0; each < rank; ++each) (each < axis ? outer : each > axis ? inner : length) *= size(operand, each);
}

Work rearranging(PaceOf pace, double bytes, double rows) {
  return {.kind = Kind::rearranging,
          .dtype = DType::float16,
          .op = "copy",
          .vector_ops = bytes,
          .elements = bytes / 2,
          .memory_bytes = 2 * bytes,
          .sweep = {pace, rows}};
}

bool is_aligned(double elements, DType dtype) { return std::fmod(elements * item_bytes(dtype), 32) == 0; }

Work reordering(const Operand& operand, double run) {
  const double rows = bytes(operand) / item_bytes(operand.dtype) / run;
  return is_aligned(run, operand.dtype) || rows <= kFewRows ? rearranging(&Constants::strided, bytes(operand), rows)
                                                            : rearranging(&Constants::transpose, bytes(operand));
}

void transpose_round(const Launch& launch, Slow slow, Work& work) {
  for (const Operand& operand : launch.operands) {
    if (operand.shape.rank() > 1) work.helpers.emplace_back(reordering(operand, 1)).slow = slow;
  }
}

double padded_channels(double channels, double block) { return std::ceil(channels / block) * block; }

}  // namespace foothill::formulas
