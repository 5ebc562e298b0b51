// Kernels that store one tensor into a box of another.
#include "tile/ir/rules.h"
#include "tile/run/numbers.h"
#include "tile/run/undefined.h"

namespace foothill::tile {
namespace {

void store(Call& call, const Array& value, const Box& box) {
  Array& target = call[0];
  const int line = call.instruction.line;
  const Register& named = call.program.registers[call.instruction.inputs[0]];
  const Box inside = box.within(Box::whole(target.sizes));
  if (inside != box && !box.empty()) {
    call.findings.warn(
        kStoreOutOfBounds, line,
        text("a store is out of bounds: it goes to ", box, " of ", title(named), ", whose shape is ", target.sizes,
             ". The device would overwrite other data; here the part outside is dropped. "
             "Check the offsets, or give the value a valid_shape."));
  }
  if (inside.empty()) return;
  for (int axis = 0; axis < box.low.rank; ++axis) {
    if (box.high[axis] < target.sizes[axis]) check_overrun(value, axis, line, call.program, call.findings);
  }
  const Array source = part(value, inside.shifted(box.low, -1));
  const bool undefined = has_undefined(source);
  if (undefined && target.argument) call.findings.report_store(source, inside.low, line, named);
  if (undefined && !target.argument && target.marks == nullptr) add_marks(target, 0);
  const Array destination = part(target, inside);
  if (call.instruction.op->real != nullptr) {
    accumulate(source, destination);
    if (undefined && target.marks != nullptr) merge_marks(marks_of(source), marks_of(destination));
    return;
  }
  const bool in_place = source.data == destination.data && source.strides == destination.strides;
  if (!in_place) copy_values(source, destination);
  if (target.marks != nullptr && !(in_place && source.marks == destination.marks))
    copy_values(marks_of(source), marks_of(destination));
}

}  // namespace

void accumulate(const Array& from, const Array& to, bool multiply) {
  constexpr Index kRun = 256;
  std::array<std::array<Index, kRun>, 2> integers;
  std::array<std::array<float, kRun>, 2> reals;
  static const std::array kOps{&op_named("add"), &op_named("mul")};
  const Op& op = *kOps[multiply ? 1 : 0];
  const bool whole = is_integer(to.item);
  void* total = whole ? static_cast<void*>(integers[0].data()) : reals[0].data();
  void* term = whole ? static_cast<void*>(integers[1].data()) : reals[1].data();
  const Index bytes = item_bytes(to.item);
  const Index run = to.last_stride() == 1 ? kRun : 1;
  each_line(to.sizes, to.sizes.rank - 1, [&](const Dims& row) {
    for (Index first = 0; first < to.sizes.last(); first += run) {
      const Index count = std::min(run, to.sizes.last() - first);
      char* place = to.at(row) + first * to.last_stride() * bytes;
      widen(place, to.item, 1, count, total);
      widen(from.at(row) + first * from.last_stride() * bytes, from.item, from.last_stride(), count, term);
      map_lanes(op, to.item, to.item, {{total}, {{{total}, {term}}}, 1, count});
      narrow(total, count, place, to.item);
    }
  });
}

void compute::assemble(Call& call) { store(call, call[1], aim(call)); }

void compute::replace(Call& call) {
  const Box box = aim(call);
  if (box.sizes().elements() != call[1].sizes.elements()) {
    call.fail(kBadValue, text("a value of shape ", call[1].sizes, " cannot replace ",
                              title(call.program.registers[call.instruction.inputs[0]]), ", of shape ", call[0].sizes));
  }
  if (call[1].marks != nullptr && box.sizes() == call[0].sizes) call.findings.retract(call.instruction.line);
  store(call, box.sizes() == call[1].sizes ? call[1] : reshaped(call[1], box.sizes()), box);
}

}  // namespace foothill::tile
