// Kernels that make values.
#include <cmath>
#include <numbers>

#include "tile/run/compute.h"
#include "tile/run/numbers.h"

namespace foothill::tile::compute {
namespace {

using Words = std::array<std::uint32_t, 4>;

// Philox 4x32 with ten rounds, by Salmon and others (2011).
Words philox(std::uint64_t key, std::uint64_t low, std::uint64_t high) {
  const auto half = [](std::uint64_t value, int which) { return static_cast<std::uint32_t>(value >> (32 * which)); };
  Words words{half(low, 0), half(low, 1), half(high, 0), half(high, 1)};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xd2511f53} * words[0];
    const std::uint64_t second = std::uint64_t{0xcd9e8d57} * words[2];
    words = {half(second, 1) ^ words[1] ^ (half(key, 0) + round * 0x9e3779b9), half(second, 0),
             half(first, 1) ^ words[3] ^ (half(key, 1) + round * 0xbb67ae85), half(first, 0)};
  }
  return words;
}

double unit_interval(std::uint32_t word, int bits) { return std::ldexp(word & ((1U << bits) - 1), -bits); }

}  // namespace

// An integer is the option or the scalar, and anything else the number.
void constant(Call& call) {
  const Array& result = call.results[0] = undefined_array(call.result_item(), call.extents, 0);
  if (!call.scalars.empty()) return write_integer(result.data, result.item, call.scalars[0]);
  if (call.options().is_integer != 0) return write_integer(result.data, result.item, call.options().integer);
  write_real(result.data, result.item, call.instruction.number);
}

// The inputs are the start and the step.
void arange(Call& call) {
  const Array& result = call.results[0] = empty_array(call.result_item(), call.extents);
  const double start = read_real(call[0].data, call[0].item);
  const double step = read_real(call[1].data, call[1].item);
  each_index(result.sizes, [&](const Dims& index) {
    write_real(result.at(index), result.item, start + static_cast<double>(index[0]) * step);
  });
}

void one_hot(Call& call) {
  const Array& result = call.results[0] = undefined_array(call.result_item(), call.extents, 0);
  each_index(call[0].sizes, [&](Dims index) {
    const Index chosen = read_integer(call[0].at(index), call[0].item);
    if (chosen < 0 || chosen >= result.sizes.last()) return;  // the device compares with each class, and finds none
    index.push(chosen);
    write_integer(result.at(index), result.item, 1);
  });
}

// The scalar is added to the counter.
void random(Call& call) {
  const Array& result = call.results[0] = empty_array(call.result_item(), call.extents);
  const int bits = result.item == DType::float16 ? 10 : result.item == DType::bfloat16 ? 7 : 23;
  const auto counter = static_cast<std::uint64_t>(call.options().counter_low) + call.scalars[0];
  Words words{};
  for (Index at = 0; at < result.sizes.elements(); ++at) {
    if (at % 4 == 0) words = philox(call.options().key, counter + at / 4, call.options().counter_high);
    double value = unit_interval(words[at % 4], bits);
    if (call.options().is_normal != 0) {
      const double radius = std::sqrt(-2 * std::log(std::max(unit_interval(words[at & 2], 23), 1e-7)));
      const double angle = 2 * std::numbers::pi * unit_interval(words[(at & 2) + 1], 23);
      value = radius * (at % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
    write_real(result.data + at * item_bytes(result.item), result.item, value);
  }
}

}  // namespace foothill::tile::compute
