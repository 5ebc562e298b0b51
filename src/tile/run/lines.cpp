// Kernels that work on whole lines along one axis.
#include <cmath>
#include <limits>
#include <numeric>

#include "tile/run/numbers.h"
#include "tile/run/undefined.h"

namespace foothill::tile::compute {
namespace {

template <typename Value>
std::vector<Value> lanes_for(Index count) {
  return std::vector<Value>(count + kWidestVector);
}

// Whole rows are folded into each other, which suits vectors. The axis is not the last.
void reduce_rows(const Op& op, const Array& input, Index axis, const Array& result) {
  const Index width = result.sizes.last();
  auto total = lanes_for<float>(width);
  auto row = lanes_for<float>(width);
  float neutral = 0;
  simd().fold(op.simd, {{&neutral}, {{{row.data()}}}, 1, 0});
  each_line(result.sizes, result.sizes.rank - 1, [&](const Dims& first) {
    std::fill(total.begin(), total.end(), neutral);
    for (Index at = 0; at < input.sizes[axis]; ++at) {
      widen(input.at(first.with(axis, at)), input.item, input.last_stride(), width, row.data());
      simd().map(op.simd, {{total.data()}, {{{total.data()}, {row.data()}}}, 1, width});
    }
    narrow(total.data(), width, result.at(first), result.item);
  });
}

void reduce_integers(const Op& op, const Array& input, Index axis, const Array& result) {
  const Index most = (Index{1} << (std::min(bits_of(input.item), 63) - 1)) - 1;
  const Index neutral = op.simd == Simd::add        ? 0
                        : op.simd == Simd::multiply ? 1
                        : op.simd == Simd::maximum  ? -most - 1
                                                    : most;
  auto line = lanes_for<Index>(input.sizes[axis]);
  each_index(result.sizes, [&](const Dims& first) {
    widen(input.at(first), input.item, input.strides[axis], input.sizes[axis], line.data());
    write_integer(result.at(first), result.item,
                  std::accumulate(line.begin(), line.begin() + input.sizes[axis], neutral, op.integer));
  });
}

// Equal values keep their order, and NaN counts as the largest.
template <typename Value>
void rank_lines(Call& call) {
  const Array& input = call[0];
  const Index axis = call.option(0);
  const Index kept = call.extents[axis];
  auto line = lanes_for<Value>(input.sizes[axis]);
  std::vector<Index> order(input.sizes[axis]);
  const bool descending = call.option(2) != 0;
  const auto before = [&](Index a, Index b) {
    const Value low = line[descending ? b : a];
    const Value high = line[descending ? a : b];
    if (std::isnan(low) != std::isnan(high)) return std::isnan(high);
    return low < high || (!(high < low) && a < b);
  };
  each_line(call.extents, axis, [&](const Dims& first) {
    widen(input.at(first), input.item, input.strides[axis], input.sizes[axis], line.data());
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + kept, order.end(), before);
    for (Index at = 0; at < kept; ++at) {
      std::copy_n(input.at(first.with(axis, order[at])), bytes_of(input.item),
                  call.results[0].at(first.with(axis, at)));
      write_integer(call.results[1].at(first.with(axis, at)), Item::int32, order[at]);
    }
  });
}

}  // namespace

// Floats along their last axis are reduced in chains instead.
void reduce(Call& call) {
  check_overrun(call[0], call.option(0), call.instruction.line, call.program, call.findings);
  call.results[0] = empty_array(call[0].item, call.extents);
  (is_integer(call[0].item) ? reduce_integers : reduce_rows)(*call.instruction.op, call[0], call.option(0),
                                                             call.results[0]);
}

void scan(Call& call) {
  const Op& op = *call.instruction.op;
  const Array& input = call[0];
  const Array& result = call.results[0] = empty_array(input.item, call.extents);
  const Index axis = call.option(0);
  each_line(input.sizes, axis, [&](Dims index) {
    Index integer = 0;
    double real = 0;
    for (; index[axis] < input.sizes[axis]; ++index[axis]) {
      if (is_integer(input.item)) {
        const Index value = read_integer(input.at(index), input.item);
        write_integer(result.at(index), result.item, integer = index[axis] == 0 ? value : op.integer(integer, value));
      } else {
        const double value = read_real(input.at(index), input.item);
        write_real(result.at(index), result.item, real = index[axis] == 0 ? value : op.real(real, value));
      }
    }
  });
}

void rank(Call& call) {
  check_overrun(call[0], call.option(0), call.instruction.line, call.program, call.findings);
  call.results = {empty_array(call[0].item, call.extents), empty_array(Item::int32, call.extents)};
  is_integer(call[0].item) ? rank_lines<Index>(call) : rank_lines<float>(call);
}

}  // namespace foothill::tile::compute
