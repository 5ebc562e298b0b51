// Kernels that name or move elements, whatever their type.
#include <cstring>

#include "tile/ir/rules.h"
#include "tile/run/undefined.h"

namespace foothill::tile::compute {
namespace {

// Low halves first.
Array pack_nibbles(const Array& array) {
  const Array bytes = empty_array(DType::uint8, Dims::filled(1, array.sizes.elements() / 2));
  for (Index at = 0; at < bytes.sizes[0]; ++at) {
    bytes.data[at] = static_cast<char>((array.data[2 * at] & 15) | (array.data[2 * at + 1] & 15) << 4);
  }
  return bytes;
}

Array unpack_nibbles(const Array& array, Index count) {
  const Array nibbles = empty_array(DType::int4, Dims::filled(1, count));
  for (Index at = 0; at < count; ++at)
    nibbles.data[at] = static_cast<char>(((array.data[at / 2] >> at % 2 * 4 & 15) ^ 8) - 8);
  return nibbles;
}

}  // namespace

void bind(Call& call) {
  call.results[0] = call[0];
  call.results[0].borrowed |= call.instruction.op->kind == Kind::view;
}

void view(Call& call) {
  Dims offsets;
  while (offsets.rank < call.extents.rank) offsets.push(call.scalars[offsets.rank]);
  Array& result = call.results[0] = window(call, call[0], Box::at(offsets, call.extents));
  result.overrun_axes = 0;
  if (!has_undefined(result)) result.marks = nullptr;
}

void reshape(Call& call) {
  const Dims shape = resolved(call.shape(0), call[0].sizes);
  const Dims target = reshape_target(call);
  const std::optional<Dims> valid = reshaped_extents(shape, call[0].sizes, target);
  Array& result = call.results[0];
  result = valid ? reshaped(call[0], *valid) : reshaped(window(call, call[0], Box::whole(shape)), target);
  if (result.sizes != call.extents) result = window(call, result, Box::whole(call.extents));
  result.borrowed |= call.instruction.op->kind == Kind::view;
}

void reinterpret(Call& call) {
  const DType item = call.result_item();
  const int last = call.extents.rank - 1;
  const Index used = call.extents.last() * item_bits(item) / item_bits(call[0].item);
  if (used * item_bits(call[0].item) != call.extents.last() * item_bits(item)) {
    call.fail(kBadValue, text("the valid part ", call[0].sizes, " is no whole number of ", item));
  }
  const Array source = dense(part(call[0], Box::whole(call[0].sizes.with(last, used))));
  Array& result = call.results[0] = source;
  if (source.item == DType::int4 && item != DType::int4) result = pack_nibbles(source);
  if (source.item != DType::int4 && item == DType::int4) result = unpack_nibbles(source, call.extents.elements());
  result.item = item;
  result.sizes = call.extents;
  result.strides = row_major_strides(call.extents);
  result.borrowed = true;
  result.marks = nullptr;
  // Arithmetic reads fp32 in place, and so needs it aligned.
  if (reinterpret_cast<std::uintptr_t>(result.data) % item_bytes(item) != 0) result = duplicate(result);
  if (!has_undefined(source)) return;
  add_marks(result, 0);
  const int unit = std::min(item_bits(item), item_bits(source.item));
  for (Index bit = 0; bit < call.extents.elements() * item_bits(item); bit += unit) {
    std::uint8_t& mark = result.marks[bit / item_bits(item)];
    mark = std::max(mark, source.marks[bit / item_bits(source.item)]);
  }
}

void permute(Call& call) {
  Array& result = call.results[0] = part(call[0], Box::whole(call[0].sizes));
  result.sizes = call.extents;
  result.overrun_axes = 0;
  for (int axis = 0; axis < result.sizes.rank; ++axis)
    result.strides[axis] = call[0].strides[call.options().axes[axis]];
}

void expand(Call& call) {
  Dims needed = call[0].sizes;
  for (int axis = 0; axis < needed.rank; ++axis) needed[axis] = call.shape(0)[axis] == 1 ? 1 : call.extents[axis];
  call.results[0] = stretched(window(call, call[0], Box::whole(needed)), call.extents);
}

void concat(Call& call) {
  const Index along = call.options().axis;
  const Array& result = call.results[0] = undefined_array(call[0].item, call.extents, 0);
  Dims origin = Dims::filled(call.extents.rank, 0);
  for (int input = 0; input < std::ssize(call.arrays); ++input) {
    const Dims sizes = call.extents.with(along, call[input].sizes[along]);
    copy_values(part(call[input], Box::whole(sizes)), part(result, Box::at(origin, sizes)));
    const Index whole = resolved(call.shape(input), call[input].sizes)[along];
    if (sizes[along] < whole && input + 1 < std::ssize(call.arrays) && result.sizes.elements() > 0) {
      call.findings.warn(kUndefined, call.instruction.line,
                         text("concat needs its inputs fully valid along axis ", along, ", but input ", input, " has ",
                              sizes[along], " of ", whole, ": the rest is undefined data. Use fillpad, or assemble."));
    }
    origin[along] += whole;
  }
}

// The second input is what it pads with.
void pad(Call& call) {
  const Array& result = call.results[0] = empty_array(call[0].item, call.extents);
  Dims origin;
  for (const Index offset : call.options().before) origin.push(offset);
  copy_values(stretched(call[1], result.sizes), result);
  const Box box = Box::at(origin, call[0].sizes).within(Box::whole(result.sizes));
  copy_values(part(call[0], box.shifted(origin, -1)), part(result, box));
}

// The scalar is the diagonal.
void triangle(Call& call) {
  const Array& result = call.results[0] = empty_array(call[0].item, call.extents);
  copy_values(call[0], result);
  const int last = result.sizes.rank - 1;
  const Index width = result.sizes[last];
  const Index bytes = item_bytes(result.item);
  each_line(result.sizes, last, [&](const Dims& row) {
    const bool upper = call.options().upper != 0;
    const Index edge = std::clamp<Index>(row[last - 1] + call.scalars[0] + (upper ? 0 : 1), 0, width);
    std::memset(result.at(row) + (upper ? 0 : edge * bytes), 0, (upper ? edge : width - edge) * bytes);
  });
}

}  // namespace foothill::tile::compute
