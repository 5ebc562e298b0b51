// Kernels that take a tensor of indices. Every index is checked.
#include <cstring>

#include "tile/run/numbers.h"
#include "tile/run/undefined.h"

namespace foothill::tile::compute {
namespace {

enum class Combine : std::uint8_t { replace, add, multiply };

Index checked(const Call& call, Index index, Index size, const Dims& position) {
  if (index >= 0 && index < size) return index;
  call.fail(kBadIndex,
            text("index ", index, ", at ", position, " of the indices, is out of range for a valid size of ", size));
}

Index index_at(const Call& call, Index input, const Dims& position, Index size) {
  return checked(call, read_integer(call[input].at(position), call[input].item), size, position);
}

// The elements at one index of an axis, without that axis.
Array slice(const Array& array, Index axis, Index index) {
  Array result{.data = array.data + index * array.strides[axis] * item_bytes(array.item), .item = array.item};
  for (int other = 0; other < array.sizes.rank; ++other) {
    if (other == axis) continue;
    result.sizes.push(array.sizes[other]);
    result.strides.push(array.strides[other]);
  }
  return result;
}

Array noted(const Call& call, Array part, bool writes) {
  if (call.findings.trail != nullptr) call.findings.trail->add(part, writes);
  return part;
}

// As far as both are valid.
void put(const Call& call, Array from, Array to, Combine combine) {
  from.sizes = to.sizes = Box::whole(from.sizes).within(Box::whole(to.sizes)).sizes();
  noted(call, to, true);
  if (combine == Combine::replace) return copy_values(from, to);
  if (!call.on_marks) return accumulate(from, to, combine == Combine::multiply);
  each_index(to.sizes, [&](const Dims& index) {
    if (*from.at(index) != 0) *to.at(index) = *from.at(index);
  });
}

Array element(const Array& array, const Dims& index) { return {.data = array.at(index), .item = array.item}; }

Dims one(Index value) { return Dims::filled(1, value); }

}  // namespace

void gather(Call& call) {
  const Array& source = call[0];
  const Array& result = call.results[0] = empty_array(source.item, call.extents);
  const Index axis = call.options().axis;
  const int last = result.sizes.rank - 1;
  const Index bytes = item_bytes(result.item);
  const Index step = axis == last ? 0 : source.last_stride();
  std::vector<Index> chosen(result.sizes[last]);
  each_line(result.sizes, last, [&](const Dims& row) {
    widen(call[1].at(row), call[1].item, call[1].last_stride(), std::ssize(chosen), chosen.data());
    const char* from = source.at(row.with(axis, 0));
    char* to = result.at(row);
    for (Index at = 0; at < std::ssize(chosen); ++at) {
      if (chosen[at] < 0 || chosen[at] >= source.sizes[axis])
        checked(call, chosen[at], source.sizes[axis], row.with(last, at));
      const char* element = from + (at * step + chosen[at] * source.strides[axis]) * bytes;
      bytes == 4 ? std::memcpy(to + at * 4, element, 4) : std::memcpy(to + at * bytes, element, bytes);
    }
  });
}

void select(Call& call) {
  const Index axis = call.options().axis;
  call.results[0] = empty_array(call[0].item, call.extents);
  each_index(call[1].sizes, [&](const Dims& position) {
    Array target = slice(call.results[0], axis, position[0]);
    if (position.rank == 2) target = slice(target, axis, position[1]);
    copy_values(noted(call, slice(call[0], axis, index_at(call, 1, position, call[0].sizes[axis])), false), target);
  });
}

// Token t is row t % size of block table[t / size].
void gather_pages(Call& call) {
  const Index size = call.options().count;
  const Array& result = call.results[0] = empty_array(call[0].item, call.extents);
  each_index(call[1].sizes, [&](const Dims& position) {
    const Index token = index_at(call, 1, position, call[2].sizes[0] > 0 ? call[2].sizes[1] * size : 0);
    const Dims entry = position.with(1, token / size);
    const Index block = index_at(call, 2, entry, ceil_div(call[0].sizes[0], size));
    copy_values(
        noted(call, slice(call[0], 0, checked(call, block * size + token % size, call[0].sizes[0], position)), false),
        slice(result, 0, position[1]));
  });
}

void scatter(Call& call) {
  const Array& target = call[0];
  const Index axis = call.options().axis;
  Box box = Box::whole(call[2].sizes).within(Box::whole(target.sizes.with(axis, call[2].sizes[axis])));
  if (call[1].sizes.rank > 0) box = box.within(Box::whole(call[1].sizes));
  each_index(box.sizes(), [&](const Dims& index) {
    const Dims chosen = index.with(axis, index_at(call, 2, index, target.sizes[axis]));
    put(call, element(call[1], index), element(target, chosen), static_cast<Combine>(call.options().combine));
  });
}

void scatter_rows(Call& call) {
  const Array& target = call[0];
  const Array& values = call[1];
  const bool blocks = target.sizes.rank == 4;
  const Index width = call.shape(2)[1] == kDynamic ? call[2].sizes[1] : call.shape(2)[1];
  each_index(call[2].sizes, [&](const Dims& position) {
    const Index source = blocks ? position[0] : position[0] * width + position[1];
    if (source >= values.sizes[0] || (blocks && position[1] >= values.sizes[1])) return;
    if (read_integer(call[2].at(position), call[2].item) == -1) {
      return call.findings.warn(kSurprise, call.instruction.line,
                                text("scatter_update skips index -1, at ", position, " of the indices"));
    }
    const Index row = index_at(call, 2, position, target.sizes[0] * (blocks ? target.sizes[1] : 1));
    if (!blocks) return put(call, slice(values, 0, source), slice(target, 0, row), Combine::replace);
    put(call, slice(slice(values, 0, source), 0, position[1]),
        slice(slice(target, 0, row / target.sizes[1]), 0, row % target.sizes[1]), Combine::replace);
  });
}

void index_add(Call& call) {
  const Index axis = call.options().axis;
  for (Index at = 0; at < std::min(call[2].sizes[0], call[1].sizes[axis]); ++at) {
    put(call, slice(call[1], axis, at), slice(call[0], axis, index_at(call, 2, one(at), call[0].sizes[axis])),
        Combine::add);
  }
}

void index_put(Call& call) {
  Index count = call[1].sizes[0];
  for (const Array* indices : call.arrays.subspan(2)) count = std::min(count, indices->sizes[0]);
  for (Index at = 0; at < count; ++at) {
    Array target = call[0];
    for (Index list = 2; list < std::ssize(call.arrays); ++list) {
      const Index index = read_integer(call[list].at(one(at)), call[list].item);
      const Index size = target.sizes[0];
      target = slice(target, 0, checked(call, index < 0 && index >= -size ? index + size : index, size, one(at)));
    }
    put(call, slice(call[1], 0, at), target, static_cast<Combine>(call.options().combine));
  }
}

}  // namespace foothill::tile::compute
