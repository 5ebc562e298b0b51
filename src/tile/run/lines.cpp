// Kernels that work on whole lines along one axis.
#include <bit>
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
  const Index most = (Index{1} << (std::min(item_bits(input.item), 63) - 1)) - 1;
  const Index neutral = op.simd == Simd::add        ? 0
                        : op.simd == Simd::multiply ? 1
                        : op.simd == Simd::maximum  ? -most - 1
                                                    : most;
  const Index size = input.sizes[axis];
  auto line = lanes_for<Index>(size);
  each_index(result.sizes, [&](const Dims& first) {
    widen(input.at(first), input.item, input.strides[axis], size, line.data());
    write_integer(result.at(first), result.item,
                  size == 0 ? neutral : std::accumulate(line.begin() + 1, line.begin() + size, line[0], op.integer));
  });
}

// Sorts as the value does, with NaN as the largest and the two zeros alike.
std::int32_t sort_key(float value) {
  const auto bits = std::bit_cast<std::int32_t>(value) & 0x7fffffff;
  return std::isnan(value) ? std::numeric_limits<std::int32_t>::max() : value < 0 ? -bits : bits;
}

// Equal values keep their order. A Key is a value's sort key and its index, in one word if they fit.
template <typename Value, typename Key>
void rank_lines(Call& call) {
  const Array& input = call[0];
  const Index axis = call.options().axis;
  const Index size = input.sizes[axis];
  const Index kept = call.extents[axis];
  const Index bytes = item_bytes(input.item);
  const Index flip = call.options().descending != 0 ? -1 : 0;
  auto line = lanes_for<Value>(size);
  std::vector<Key> keys(size);
  each_line(call.extents, axis, [&](const Dims& first) {
    const char* from = input.at(first);
    widen(from, input.item, input.strides[axis], size, line.data());
    for (Index at = 0; at < size; ++at) {
      if constexpr (std::is_same_v<Value, float>) keys[at] = (sort_key(line[at]) ^ flip) * (Key{1} << 32) + at;
      if constexpr (std::is_same_v<Value, Index>) keys[at] = {line[at] ^ flip, at};
    }
    // A heap is quickest while few values ever enter it.
    if (kept * 32 < size) {
      std::partial_sort(keys.begin(), keys.begin() + kept, keys.end());
    } else {
      std::nth_element(keys.begin(), keys.begin() + kept, keys.end());
      std::sort(keys.begin(), keys.begin() + kept);
    }
    const Index step = call.results[0].strides[axis];
    char* values = call.results[0].at(first);
    auto* indices = reinterpret_cast<std::int32_t*>(call.results[1].at(first));
    for (Index at = 0; at < kept; ++at) {
      if constexpr (std::is_same_v<Value, float>) indices[at * step] = static_cast<std::int32_t>(keys[at]);
      if constexpr (std::is_same_v<Value, Index>) indices[at * step] = static_cast<std::int32_t>(keys[at].second);
      std::copy_n(from + indices[at * step] * input.strides[axis] * bytes, bytes, values + at * step * bytes);
    }
  });
}

// Floats are accumulated in double precision, as PyTorch does.
template <typename Value, typename Total>
void scan_lines(const Array& input, Index axis, const Array& result, Total (*step)(Total, Total)) {
  const Index size = input.sizes[axis];
  auto line = lanes_for<Value>(size);
  const Array packed = empty_array(input.item, Dims::filled(1, size));
  each_line(input.sizes, axis, [&](const Dims& first) {
    widen(input.at(first), input.item, input.strides[axis], size, line.data());
    Total total = line[0];
    for (Index at = 1; at < size; ++at) line[at] = static_cast<Value>(total = step(total, line[at]));
    narrow(line.data(), size, packed.data, input.item);
    copy_values(packed, {.data = result.at(first),
                         .sizes = packed.sizes,
                         .strides = Dims::filled(1, result.strides[axis]),
                         .item = input.item});
  });
}

}  // namespace

// Floats along their last axis are reduced in chains instead.
void reduce(Call& call) {
  check_overrun(call[0], call.options().axis, call.instruction.line, call.program, call.findings);
  call.results[0] = empty_array(call[0].item, call.extents);
  (is_integer(call[0].item) ? reduce_integers : reduce_rows)(*call.instruction.op, call[0], call.options().axis,
                                                             call.results[0]);
}

void scan(Call& call) {
  const Op& op = *call.instruction.op;
  const Array& input = call[0];
  const Array& result = call.results[0] = empty_array(input.item, call.extents);
  is_integer(input.item) ? scan_lines<Index>(input, call.options().axis, result, op.integer)
                         : scan_lines<float>(input, call.options().axis, result, op.real);
}

void rank(Call& call) {
  check_overrun(call[0], call.options().axis, call.instruction.line, call.program, call.findings);
  call.results = {empty_array(call[0].item, call.extents), empty_array(DType::int32, call.extents)};
  is_integer(call[0].item) ? rank_lines<Index, std::pair<Index, Index>>(call) : rank_lines<float, Index>(call);
}

}  // namespace foothill::tile::compute
