#include "triton/run/compute.h"
#include "triton/run/integers.h"

namespace foothill::triton {
namespace {

using tile::Simd;

// The device's reductions pass a NaN on, whichever maximum the kernel asks for.
Simd lanes_for(Op op) {
  switch (op) {
    case Op::add:
      return Simd::add;
    case Op::multiply:
      return Simd::multiply;
    case Op::bit_xor:
      return Simd::unequal;
    case Op::maximum:
    case Op::maximum_number:
    case Op::bit_or:
      return Simd::maximum;
    default:
      return Simd::minimum;
  }
}

// With `keeps_all`, each partial result has its own place in `to`.
void run_reals(const Instruction& instruction, const Lines& lines, float* from, float* to, bool keeps_all) {
  const Simd op = lanes_for(instruction.combine);
  const auto [outer, length, inner] = lines;
  if (!keeps_all && inner == 1 && op != Simd::unequal)
    return tile::simd().fold(op, {{to, 1}, {{{from, length}}}, outer, length});
  const Index step = instruction.is_reversed ? -inner : inner;
  for (Index block = 0; block < outer; ++block) {
    const Index first = (block * length + (instruction.is_reversed ? length - 1 : 0)) * inner;
    float* sum = keeps_all ? to + first : to + block * inner;
    std::copy_n(from + first, inner, sum);
    if (keeps_all && inner == 1 && op == Simd::add) {
      for (Index at = 1; at < length; ++at) sum[at * step] = sum[(at - 1) * step] + from[first + at * step];
      continue;
    }
    const Index advance = keeps_all ? step : 0;
    tile::simd().map(op,
                     {{sum + advance, advance}, {{{sum, advance}, {from + first + step, step}}}, length - 1, inner});
  }
}

void run_integers(const Instruction& instruction, DType item, const Lines& lines, const Index* from, Index* to,
                  bool keeps_all) {
  with_operator(instruction.combine, item, [&](auto function) {
    const Index step = instruction.is_reversed ? -lines.inner : lines.inner;
    for (Index line = 0; line < lines.count(); ++line) {
      Index lane = lines.lane(line, instruction.is_reversed ? lines.length - 1 : 0);
      Index sum = from[lane];
      for (Index at = 1; at < lines.length; ++at, lane += step) {
        if (keeps_all) to[lane] = sum;
        sum = function(sum, from[lane + step]);
      }
      to[keeps_all ? lane : line] = sum;
    }
  });
}

// A NaN wins, as in PyTorch.
template <typename Lane>
void find_extremes(const Instruction& instruction, const Lines& lines, const char* lanes, char* values, Index* places) {
  const auto* from = reinterpret_cast<const Lane*>(lanes);
  const bool is_maximum = lanes_for(instruction.combine) == Simd::maximum;
  for (Index line = 0; line < lines.count(); ++line) {
    const Lane* first = from + lines.lane(line, 0);
    Lane best = *first;
    Index place = 0;
    for (Index at = 1; at < lines.length && best == best; ++at) {  // NOLINT(misc-redundant-expression)
      const Lane next = first[at * lines.inner];
      if ((is_maximum ? next < best : next > best) || (next == best && !instruction.is_reversed)) continue;
      best = next;
      place = at;
    }
    reinterpret_cast<Lane*>(values)[line] = best;
    places[line] = place;
  }
}

}  // namespace

void reduce(const Call& call) {
  const Instruction& instruction = call.instruction;
  const Type& type = call.type();
  const Lines lines(call[0].type.shape, instruction.axis);
  const Table from = packed(call[0]);
  Table result = new_table(type.shape, type.item);
  if (instruction.op == Op::arg_reduce) {
    Table places = new_table(type.shape, DType::int32);
    (type.item == DType::uint64 ? find_extremes<std::uint64_t>
     : is_whole(type.item)
         ? find_extremes<Index>
         : find_extremes<float>)(instruction, lines, from.data, result.data, reinterpret_cast<Index*>(places.data));
    call.give(std::move(places), 1);
  } else if (is_whole(type.item)) {
    run_integers(instruction, type.item, lines, reinterpret_cast<Index*>(from.data),
                 reinterpret_cast<Index*>(result.data), instruction.op == Op::scan);
  } else {
    run_reals(instruction, lines, reinterpret_cast<float*>(from.data), reinterpret_cast<float*>(result.data),
              instruction.op == Op::scan);
  }
  tile::settle(result.data, type.shape.elements(), type.item);
  call.give(std::move(result));
}

}  // namespace foothill::triton
