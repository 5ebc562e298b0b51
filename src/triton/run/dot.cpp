// tl.dot, on the project's matmul.
#include "kernels/hf32.h"
#include "tile/run/compute.h"
#include "triton/run/compute.h"

namespace foothill::triton {
namespace {

Matrices matrices(const Table& table, const Shape& shape, DType item) {
  const int rank = shape.rank();
  return {table.data, item, rank > 2 ? table.strides[0] : 0, table.strides[rank - 2],
          shape[-1] > 1 ? table.strides[rank - 1] : 1};
}

Table side_of(Operand operand, bool may_be_transposed, bool is_hf32) {
  const Shape& shape = operand.type.shape;
  if (operand.type.item == DType::int8) {
    const Table lanes = packed(operand);
    Table bytes = new_table(shape, DType::float32);
    tile::narrow(lanes.data, shape.elements(), bytes.data, DType::int8);
    return bytes;
  }
  if (is_hf32) {
    const Table exact = packed(operand);
    Table rounded = new_table(shape, DType::float32);
    const std::span values(reinterpret_cast<const float*>(exact.data), shape.elements());
    std::ranges::transform(values, reinterpret_cast<float*>(rounded.data), to_hf32);
    return rounded;
  }
  Table table = table_of(operand);
  const Index row = table.strides[shape.rank() - 2];
  const Index column = table.strides[shape.rank() - 1];
  return (column == 1 && row > 1) || (may_be_transposed && row == 1 && column > 1) ? table : packed(operand);
}

}  // namespace

void dot(const Call& call) {
  const Type& type = call.type();
  const bool is_of_bytes = call[0].type.item == DType::int8;
  const DType side = is_of_bytes ? DType::int8 : DType::float32;
  const Table left = side_of(call[0], false, call.instruction.is_clamped);
  const Table right = side_of(call[1], true, call.instruction.is_clamped);
  Table product = new_table(type.shape, DType::float32);
  Matmul problem{matrices(left, call[0].type.shape, side), matrices(right, call[1].type.shape, side),
                 matrices(product, type.shape, is_of_bytes ? DType::int32 : DType::float32)};
  problem.batch = type.shape[-3];
  problem.rows = type.shape[-2];
  problem.depth = call[0].type.shape[-1];
  problem.columns = type.shape[-1];
  kernels().matmul(problem, tile::in_turn);
  if (is_of_bytes) {
    Table lanes = new_table(type.shape, type.item);
    tile::widen(product.data, DType::int32, 1, type.shape.elements(), lanes.data);
    product = std::move(lanes);
  }
  if (!call.has(2)) {
    tile::settle(product.data, type.shape.elements(), type.item);
    return call.give(std::move(product));
  }
  call.give(binary(Op::add, {value_of(std::move(product), type), type}, call[2], type));
}

}  // namespace foothill::triton
