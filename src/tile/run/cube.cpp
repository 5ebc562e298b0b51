// The work of the cube cores, on the project's matmul.
#include "tile/run/undefined.h"

namespace foothill::tile {
namespace {

// Below this many multiply-adds, waking other threads costs more than it saves.
constexpr Index kWorthThreads = 1 << 21;

Matrices matrices(const Array& array, const Dims& index) {
  const int rank = array.sizes.rank;
  return {array.at(index), array.item, rank > 2 ? array.strides[rank - 3] : 0, array.strides[rank - 2],
          array.strides[rank - 1]};
}

Array transposed(Array array) {
  const int rank = array.sizes.rank;
  std::swap(array.sizes[rank - 1], array.sizes[rank - 2]);
  std::swap(array.strides[rank - 1], array.strides[rank - 2]);
  return array;
}

Array packed(const Array& array) {
  const Array result = empty_array(array.item, array.sizes);
  copy_values(array, result);
  return result;
}

void multiply(Array left, Array right, const Array& product, Parallel parallel) {
  const int rank = product.sizes.rank;
  const Index depth = std::min(left.sizes[rank - 1], right.sizes[rank - 2]);
  if (product.sizes.elements() == 0) return;
  if (depth == 0) return copy_values(stretched(undefined_array(product.item, {}, 0), product.sizes), product);
  if (left.strides[rank - 1] != 1) left = packed(left);
  if (right.strides[rank - 1] != 1 && right.strides[rank - 2] != 1) right = packed(right);
  Dims outer = product.sizes;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis >= rank - 3) outer[axis] = 1;
    if (axis < rank - 2 && left.sizes[axis] == 1) left.strides[axis] = 0;
    if (axis < rank - 2 && right.sizes[axis] == 1) right.strides[axis] = 0;
  }
  each_index(outer, [&](const Dims& index) {
    Matmul problem{matrices(left, index), matrices(right, index), matrices(product, index)};
    problem.batch = rank > 2 ? product.sizes[rank - 3] : 1;
    problem.rows = product.sizes[rank - 2];
    problem.depth = depth;
    problem.columns = product.sizes[rank - 1];
    kernels().matmul(problem, product.sizes.elements() * depth < kWorthThreads ? in_turn : parallel);
  });
}

// One column for each position of the result, with the elements that the weights of a group meet there.
Array unfold(const Call& call, Index image, Index group) {
  const Array& input = call[0];
  const Dims window = call[1].sizes.with(0, 1);
  const Dims positions = call.extents.with(0, 1).with(1, 1);
  const Array columns = undefined_array(input.item, {{window.elements(), positions.elements()}, 2}, 0);
  char* to = columns.data;
  each_index(window, [&](const Dims& tap) {
    each_index(positions, [&](const Dims& position) {
      Dims index = position.with(0, image).with(1, group * window[1] + tap[1]);
      for (int axis = 2; axis < index.rank; ++axis) {
        const Options& options = call.options();
        index[axis] = position[axis] * options.strides[axis - 2] + tap[axis] * options.dilations[axis - 2] -
                      options.before[axis - 2];
      }
      if (Box::whole(input.sizes).meets(Box::at(index, Dims::filled(index.rank, 1)))) {
        std::copy_n(input.at(index), item_bytes(input.item), to);
      }
      to += item_bytes(input.item);
    });
  });
  return columns;
}

}  // namespace

void in_turn(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  for (Index at = 0; at < count; ++at) task(at);
}

void compute::matmul(Call& call) {
  const Array left = call.options().transposes_left != 0 ? transposed(call[0]) : call[0];
  const Array right = call.options().transposes_right != 0 ? transposed(call[1]) : call[1];
  const int rank = call.extents.rank;
  if (left.sizes[rank - 1] > right.sizes[rank - 2] && call.extents.elements() > 0) {
    call.findings.warn(kUndefined, call.instruction.line,
                       text("undefined data beyond a valid shape is used here: the left side is valid for ",
                            left.sizes[rank - 1], " of k, but the right side for ", right.sizes[rank - 2],
                            ". Only that much is summed here. Give both one valid_shape."));
  }
  if (call.results[0].data == nullptr) call.results[0] = empty_array(call.result_item(), call.extents);
  multiply(left, right, call.results[0], call.parallel);
}

void compute::convolve(Call& call) {
  const Index groups = call.options().groups;
  if (call[1].sizes != call.shape(1).with(0, groups == 1 ? call[1].sizes[0] : call.shape(1)[0]))
    call.fail(kBadValue, text("each filter and each group must be wholly valid, but the weights have ", call[1].sizes));
  const Array& result = call.results[0] = empty_array(call.result_item(), call.extents);
  if (result.sizes.elements() == 0) return;
  const Index filters = result.sizes[1] / groups;
  const Index positions = result.sizes.with(0, 1).with(1, 1).elements();
  const Array weights = reshaped(call[1], {{result.sizes[1], call[1].sizes.with(0, 1).elements()}, 2});
  const Array rows = reshaped(result, {{result.sizes[0] * result.sizes[1], positions}, 2});
  for (Index at = 0; at < result.sizes[0] * groups; ++at) {
    multiply(part(weights, Box::at({{at % groups * filters, 0}, 2}, weights.sizes.with(0, filters))),
             unfold(call, at / groups, at % groups),
             part(rows, Box::at({{at * filters, 0}, 2}, rows.sizes.with(0, filters))), call.parallel);
  }
}

}  // namespace foothill::tile
