#include "tile/run/undefined.h"

#include <cstring>

namespace foothill::tile {
namespace {

constexpr std::string_view kReaches = "undefined data reaches ";

bool all_alike(const std::uint8_t* bytes, Index count) { return std::memcmp(bytes, bytes + 1, count - 1) == 0; }
bool all_zero(const std::uint8_t* bytes, Index count) {
  return count == 0 || (bytes[0] == 0 && all_alike(bytes, count));
}

std::uint8_t& mark_at(const Array& marks, const Dims& index) {
  return *reinterpret_cast<std::uint8_t*>(marks.at(index));
}

struct Region {
  Box box;
  std::uint8_t mark = 0;
};

// Of the marks from `least` on.
Region undefined_region(const Array& array, std::uint8_t least = 1) {
  Region region;
  const int last = array.sizes.rank - 1;
  const Index step = array.last_stride();
  each_line(array.sizes, last, [&](const Dims& row) {
    const std::uint8_t* marks = array.marks + array.offset(row);
    Index low = 0;
    Index high = array.sizes[last];
    if (step == 1 && all_zero(marks, high)) return;
    while (low < high && marks[low * step] < least) ++low;
    while (low < high && marks[(high - 1) * step] < least) --high;
    if (low == high) return;
    const Box run = Box::at(row.with(last, low), Dims::filled(row.rank, 1).with(last, high - low));
    region = {region.mark == 0 ? run : region.box.joined(run), std::max(region.mark, marks[low * step])};
  });
  return region;
}

// The marks of each line along the axis, as one.
Array line_marks(const Array& marks, Index axis) {
  const Array lines = undefined_array(DType::uint8, marks.sizes.with(axis, 1), 0);
  merge_marks(marks, lines);
  return lines;
}

// The part of an operand that a broadcast to these sizes reads.
Array used_part(const Array& array, const Dims& sizes) {
  Dims used = array.sizes;
  for (int axis = 0; axis < used.rank; ++axis) used[axis] = std::min(used[axis], sizes[axis + sizes.rank - used.rank]);
  return part(array, Box::whole(used));
}

void spread_through_where(const Call& call, const Array& marks) {
  const Array condition = stretched(call[0], marks.sizes);
  const std::array sides{stretched(marks_of(call[2]), marks.sizes), stretched(marks_of(call[1]), marks.sizes)};
  each_index(marks.sizes, [&](const Dims& index) {
    mark_at(marks, index) = mark_at(sides[*condition.at(index) != 0 ? 1 : 0], index);
  });
  merge_marks(used_part(marks_of(call[0]), marks.sizes), marks);
}

void spread_through_matmul(const Call& call, const Array& marks) {
  const int rank = marks.sizes.rank;
  std::array sides{marks_of(call[0]), marks_of(call[1])};
  for (const int side : {0, 1}) {
    if ((side == 0 ? call.options().transposes_left : call.options().transposes_right) == 0) continue;
    std::swap(sides[side].sizes[rank - 1], sides[side].sizes[rank - 2]);
    std::swap(sides[side].strides[rank - 1], sides[side].strides[rank - 2]);
  }
  const Index depth = std::min(sides[0].sizes[rank - 1], sides[1].sizes[rank - 2]);
  for (const int side : {0, 1}) {
    sides[side].sizes[rank - 1 - side] = depth;
    merge_marks(used_part(line_marks(sides[side], rank - 1 - side), marks.sizes), marks);
  }
}

// A cache is too large to search for marks at each use of a few of its rows.
bool is_callers_table(const Call& call, Index input) {
  const Kind kind = call.instruction.op->kind;
  return input == 0 && (kind == Kind::gather || kind == Kind::scatter) && call[0].argument;
}

// Runs the kernel again, with marks in place of its first `moved` inputs.
Array move_marks(const Call& call, Index moved) {
  std::vector<Array> marks(moved);
  std::vector<Array*> arrays(call.arrays.begin(), call.arrays.end());
  for (Index input = 0; input < moved; ++input) arrays[input] = &(marks[input] = marks_of(call[input]));
  Call again{call, arrays, call.extents, call.findings, call.parallel, {}, true};
  call.instruction.op->compute(again);
  return again.results[0];
}

}  // namespace

void Findings::warn(std::string_view kind, int line, const std::string& message) {
  const std::lock_guard lock(mutex_);
  add_warning(warnings_, kind, line, message);
}

std::uint8_t Findings::mark(const void* source, const std::function<std::string()>& describe, bool is_scratch) {
  constexpr std::size_t kLast = 255 - kFirstOwnMark;  // later origins share it
  const std::lock_guard lock(mutex_);
  std::size_t at = 0;
  while (at < origins_.size() && origins_[at].source != source) ++at;
  if (at == origins_.size() && at < kLast) origins_.push_back({source, describe(), is_scratch});
  if (at == origins_.size() && at == kLast)
    origins_.push_back({source, "unwritten scratch, or data beyond a valid shape", false});
  return static_cast<std::uint8_t>(kFirstOwnMark + std::min(at, kLast));
}

void Findings::note_use(const Array& array, int line) {
  const std::lock_guard lock(mutex_);
  if (std::all_of(origins_.begin(), origins_.end(), [](const Origin& origin) { return !origin.first_use.empty(); }))
    return;
  const Region region = undefined_region(array, kFirstOwnMark);
  if (region.mark == 0) return;
  if (std::string& first = origins_[region.mark - kFirstOwnMark].first_use; first.empty())
    first = text(" Elements ", region.box, " of it are first used at ", place(program_, line), '.');
}

std::uint8_t Findings::warn_of_own(const Array& array, const Dims& origin, int line, const std::string& what) {
  const Region region = undefined_region(array, kFirstOwnMark);
  if (region.mark == 0) return 0;
  const Origin& source = origins_[region.mark - kFirstOwnMark];
  add_warning(warnings_, kUndefined, line,
              text(kReaches, what, ", within ", region.box.shifted(origin, 1),
                   ". The device would use garbage; here it is zeros. It comes from ", source.description, '.',
                   source.first_use));
  return region.mark;
}

void Findings::report(const Array& array, const Dims& origin, int line, const std::string& what) {
  const std::lock_guard lock(mutex_);
  if (warn_of_own(array, origin, line, what) == 0) traces_.uses.insert({line, {undefined_region(array).mark, what}});
}

void Findings::report_store(const Array& array, const Dims& origin, int line, const Register& target) {
  const std::lock_guard lock(mutex_);
  const std::uint8_t mark = warn_of_own(array, origin, line, title(target));
  if (mark != 0 && origins_[mark - kFirstOwnMark].is_scratch) traces_.scratch_lines.emplace(mark, line);
}

void Findings::retract(int line) {
  const std::lock_guard lock(mutex_);
  std::erase_if(warnings_,
                [&](const Warning& each) { return each.line == line && each.message.starts_with(kReaches); });
}

bool has_undefined(const Array& array) {
  if (array.marks == nullptr) return false;
  if (is_dense(array)) return !all_zero(array.marks, array.sizes.elements());
  bool found = false;
  const bool rows = array.last_stride() == 1;
  each_index(rows ? array.sizes.with(array.sizes.rank - 1, 1) : array.sizes, [&](const Dims& index) {
    found = found || !all_zero(array.marks + array.offset(index), rows ? array.sizes.last() : 1);
  });
  return found;
}

void merge_marks(const Array& from, const Array& to) {
  Dims sizes = to.sizes;
  const int added = sizes.rank - from.sizes.rank;
  for (int axis = 0; axis < from.sizes.rank; ++axis) {
    if (sizes[axis + added] == 1) sizes[axis + added] = from.sizes[axis];
  }
  const Array source = stretched(from, sizes);
  const Array target = stretched(to, sizes);
  const Index count = sizes.last();
  const Index in_step = source.last_stride();
  const Index out_step = target.last_stride();
  each_line(sizes, sizes.rank - 1, [&](const Dims& row) {
    const std::uint8_t* in = &mark_at(source, row);
    std::uint8_t* out = &mark_at(target, row);
    if (in_step <= 1 && all_zero(in, in_step == 0 ? 1 : count)) return;
    // Any one origin will do, so a whole row of one mark is simply written.
    if (out_step == 1 && (in_step == 0 || (in_step == 1 && all_alike(in, count))))
      return void(std::memset(out, *in, count));
    for (Index at = 0; at < count; ++at, in += in_step, out += out_step) *out = std::max(*out, *in);
  });
}

bool takes_undefined(const Call& call) {
  for (Index input = 0; input < std::ssize(call.arrays); ++input) {
    if (is_callers_table(call, input) ? call[input].marks != nullptr : has_undefined(call[input])) return true;
  }
  return false;
}

Array window(const Call& call, const Array& array, const Box& box) {
  const Box inside = box.within(Box::whole(array.sizes));
  if (inside == box || box.empty()) return part(array, box);
  const std::uint8_t mark = call.findings.mark(&call.instruction, [&] {
    return text("the ", call.instruction.op->name, " at ", place(call.program, call.instruction.line), ", which takes ",
                box, " where only ", array.sizes, " is valid; give it a valid_shape within that");
  });
  Array result = undefined_array(array.item, box.sizes(), mark);
  Array target = part(result, inside.shifted(box.low, -1));
  copy_with_marks(part(array, inside), target);
  return result;
}

void spread_marks(Call& call) {
  const Op& op = *call.instruction.op;
  const Index count = std::ssize(call.arrays);
  const Index moved = op.kind == Kind::gather ? 1 : op.kind == Kind::scatter ? 2 : count;
  for (Index input = 0; input < count; ++input) {
    if ((stores(op.kind) && input == 0) || is_callers_table(call, input) || !has_undefined(call[input])) continue;
    call.findings.note_use(call[input], call.instruction.line);
    const Dims origin = Dims::filled(call[input].sizes.rank, 0);
    if (input >= moved)
      call.findings.report(call[input], origin, call.instruction.line, text("the indices of ", op.name));
    if (input < moved && stores(op.kind) && call[0].argument) {
      call.findings.report_store(call[input], origin, call.instruction.line,
                                 call.program.registers[call.instruction.inputs[0]]);
    }
  }
  if (op.kind == Kind::scatter) {
    if (call[0].argument && call[0].marks == nullptr) return;
    if (call[0].marks == nullptr) add_marks(call[0], 0);
    move_marks(call, moved);
    return;
  }
  for (std::size_t at = 0; at < call.instruction.results.size(); ++at) {
    Array& result = call.results[at];
    if (result.sizes.elements() == 0) continue;
    add_marks(result, 0);
    const Array marks = marks_of(result);
    if (op.kind == Kind::rearrange || op.kind == Kind::gather) {
      copy_values(move_marks(call, moved), marks);
    } else if (op.simd == Simd::select) {
      spread_through_where(call, marks);
    } else if (op.kind == Kind::elementwise) {
      for (const Array* input : call.arrays) merge_marks(used_part(marks_of(*input), marks.sizes), marks);
    } else if (op.kind == Kind::reduce || op.kind == Kind::along) {
      merge_marks(line_marks(marks_of(call[0]), call.options().axis), marks);
    } else if (op.kind == Kind::matmul) {
      spread_through_matmul(call, marks);
    } else {
      for (const Array* input : call.arrays) {
        if (has_undefined(*input)) add_marks(result, undefined_region(*input).mark);
      }
    }
  }
}

void check_overrun(const Array& array, Index axis, int line, const Program& program, Findings& findings) {
  if ((array.overrun_axes >> axis & 1) == 0) return;
  findings.warn(
      kUndefined, line,
      text("undefined data beyond a valid shape is used here: at ", place(program, array.overrun_line),
           " the first operand is valid further along axis ", axis, " than another, which ends at ", array.sizes[axis],
           ". Only that much is computed here. Give both one valid_shape, or fillpad the shorter."));
}

}  // namespace foothill::tile
