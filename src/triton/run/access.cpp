// Loads, stores and atomics. No byte outside a storage is ever touched.
#include <cmath>
#include <cstring>

#include "tile/ir/mistake.h"
#include "triton/chip/cycles.h"
#include "triton/run/frame.h"
#include "triton/run/integers.h"
#include "triton/run/symbolic.h"

namespace foothill::triton {
namespace {

using tile::text;

// About 500 MB of them.
constexpr std::size_t kMostVisits = 1 << 23;

// Elements that follow each other in the block, and lie at even steps in memory.
struct Run {
  Index lane;
  Address start;
  Index count;
  Index step;
};

DType stored_as(DType item) { return is_whole(item) ? bits_of(item) : item; }

// Touches only those lanes.
void read(const Run& run, DType item, char* lanes) {
  const Index bytes = item_bytes(item);
  const char* from = pointer_to(run.start);
  if (item == DType::float32 && run.step == bytes) return void(std::memcpy(lanes, from, run.count * bytes));
  const Index direct = run.step % bytes != 0 ? 0
                       : is_real(item)       ? run.count / tile::kWidestVector * tile::kWidestVector
                                             : run.count;
  tile::widen(from, stored_as(item), run.step / bytes, direct, lanes);
  std::array<Index, tile::kWidestVector> rest;
  for (Index at = direct; at < run.count;) {
    const Index count = run.step % bytes != 0 ? 1 : run.count - at;
    tile::widen(from + at * run.step, stored_as(item), run.step / bytes, count, rest.data());
    std::memcpy(lanes + at * lane_bytes(item), rest.data(), count * lane_bytes(item));
    at += count;
  }
}

void write(const Run& run, DType item, const char* lanes) {
  const Index together = run.step == item_bytes(item) ? run.count : 1;
  for (Index at = 0; at < run.count; at += together) {
    char* to = pointer_to(run.start + at * run.step);
    item == DType::float32 ? void(std::memcpy(to, lanes + at * 4, together * 4))
                           : tile::narrow(lanes + at * lane_bytes(item), together, to, stored_as(item));
  }
}

// What a load from outside gives, so that it shows in whatever depends on it.
Value garbage(DType item) {
  if (is_real(item)) return {.real = NAN};
  return {.base = item == DType::boolean ? 1 : wrapped(Index{1} << (8 * item_bytes(item) - 1), item)};
}

}  // namespace

class Accessor {
 public:
  Accessor(Frame& frame, const Call& call)
      : frame_(frame),
        call_(call),
        instruction_(call.instruction),
        item_(instruction_.item),
        bytes_(item_bytes(item_)),
        address_(call[kAddress].value),
        shape_(call[kAddress].type.shape),
        rank_(shape_.rank()),
        mask_(call.has(kMask) ? call[kMask].value : mask_of(true, shape_)),
        kind_(instruction_.op == Op::load    ? Kind::load
              : instruction_.op == Op::store ? Kind::store
                                             : Kind::atomic) {
    if (instruction_.origins.size() == 1 && instruction_.origins[0] != kNone) {
      parameter_ = instruction_.origins[0];
      zone_ = &frame.log.zones[frame.zone_of_[parameter_]];
    }
    for (int axis = 0; axis < rank_; ++axis) sizes_[axis] = mask_.to[axis] - mask_.from[axis];
    corner_ = tile::plus(address_.base, offset_of(mask_.from, address_.steps, rank_));
    is_box_inside_ = mask_.base != 0 && !address_.has_table() && is_inside(corner_, address_.steps, box());
  }

  void carry_out() {
    if (kind_ == Kind::load) load();
    if (kind_ == Kind::store) store();
    if (kind_ == Kind::atomic) update();
    if (is_box_inside_ && !mask_.has_table()) note_box(kind_);
    if (strays_ > 0) blame();
    if (instruction_.lowering == Lowering::whole_block && mask_.base != 0 && !address_.has_table()) vet_whole_block();
    charge();
    frame_.is_guarded_ |= instruction_.is_fence;
  }

 private:
  Shape box() const { return Shape(std::span(sizes_.data(), rank_)); }

  bool is_inside(Address first, const Axes& steps, const Shape& shape) {
    if (parameter_ == kNone && (zone_ == nullptr || first < zone_->start || first >= zone_->end))
      zone_ = zone_at(first);
    __int128 least = first;
    __int128 most = least + bytes_;
    for (int axis = 0; axis < shape.rank(); ++axis)
      (steps[axis] < 0 ? least : most) += __int128{steps[axis]} * (shape[axis] - 1);
    return zone_ != nullptr && least >= zone_->start && most <= zone_->end;
  }

  Zone* zone_at(Address address) {
    for (Zone& zone : frame_.log.zones) {
      if (address >= zone.start && address < zone.end) return &zone;
    }
    const std::optional<Footprint> storage = frame_.request_.find(address);
    return storage
               ? &frame_.log.zones.emplace_back(Zone{storage->start(), storage->end(), kNone, frame_.writes_anywhere_})
               : nullptr;
  }

  // Calls move(run) for all that the mask lets through and a storage holds, and stray(lane) for the rest of that.
  template <typename Move, typename Stray>
  void each_run(const Move& move, const Stray& stray) {
    if (mask_.base == 0) return;
    int last = std::max(0, rank_ - 1);
    while (last > 0 && shape_[last] == 1) --last;
    const Axes lanes = packed_strides(shape_);
    const Index count = sizes_[last];
    const Index step = address_.steps[last];
    const bool is_noted_whole = is_box_inside_ && !mask_.has_table();
    const auto take = [&](const Run& run) {
      move(run);
      if (!is_noted_whole) note(run);
    };
    each_index(last, sizes_.data(), [&](Axes index) {
      for (int axis = 0; axis < rank_; ++axis) index[axis] += mask_.from[axis];
      const auto flag = [&](Index at) {
        return reinterpret_cast<const float*>(
            mask_.table.data)[offset_of(index, mask_.table.strides, rank_) + at * mask_.table.strides[last]];
      };
      const Index* table = address_.has_table() ? reinterpret_cast<const Index*>(address_.table.data) +
                                                      offset_of(index, address_.table.strides, rank_)
                                                : nullptr;
      const Address first = tile::plus(address_.base, offset_of(index, address_.steps, rank_));
      const auto address = [&](Index at) {
        return tile::plus(tile::plus(first, tile::times(at, step)),
                          table != nullptr ? table[at * address_.table.strides[last]] : 0);
      };
      const Index lane = offset_of(index, lanes, rank_);
      if (mask_.table.strides[last] == 0 && address_.table.strides[last] == 0) {
        if (mask_.has_table() && flag(0) == 0) return;
        if (is_box_inside_ || is_inside(address(0), {step}, {count}))
          return take({lane, address(0), count, count > 1 ? step : bytes_});
      }
      Run run{0, 0, 0, bytes_};
      for (Index at = 0; at < count; ++at) {
        if (mask_.has_table() && flag(at) == 0) continue;
        const Address next = address(at);
        if (run.count > 0 && lane + at == run.lane + run.count && next == run.start + run.count * bytes_ &&
            next + bytes_ <= zone_->end) {
          ++run.count;
          continue;
        }
        if (run.count > 0) take(run);
        run = {lane + at, next, is_box_inside_ || is_inside(next, {}, {}) ? 1 : 0, bytes_};
        if (run.count > 0) continue;
        if (strays_++ == 0) first_stray_ = next;
        stray(lane + at);
      }
      if (run.count > 0) take(run);
    });
  }

  template <typename Move>
  void each_run(const Move& move) {
    each_run(move, [](Index) {});
  }

  // Whether an argument whose values were skipped has given the result.
  bool assume() {
    if (parameter_ == kNone || !frame_.request_.arguments[parameter_].assumed) return false;
    const Index value = *frame_.request_.arguments[parameter_].assumed;
    each_run([](const Run&) {});
    call_.give(item_ == DType::boolean ? mask_of(value != 0, shape_)
                                       : Value{.base = value, .real = static_cast<float>(value)});
    std::vector<int>& lines = frame_.log.assumed_lines;
    if (std::ranges::count(lines, instruction_.line) == 0) lines.push_back(instruction_.line);
    return true;
  }

  // The argument's own memory will do, where it is as arithmetic wants it and nothing can change it.
  bool view() {
    if (item_ != DType::float32 || !is_box_inside_ || zone_->may_change || mask_.has_table() ||
        !is_whole_box(mask_, shape_))
      return false;
    Table table{pointer_to(corner_)};
    for (int axis = 0; axis < rank_; ++axis) {
      if (address_.steps[axis] % bytes_ != 0) return false;
      table.strides[axis] = address_.steps[axis] / bytes_;
    }
    if (corner_ % bytes_ != 0) return false;
    call_.give(std::move(table));
    return true;
  }

  void load() {
    if (instruction_.results.empty()) return skip();
    if (assume() || view()) return;
    Table result = new_table(shape_, item_);
    // A transposed block stays so.
    const bool is_by_columns =
        rank_ == 2 && is_box_inside_ && !mask_.has_table() && address_.steps[0] == bytes_ && shape_[1] > 1;
    if (is_by_columns) result.strides = {1, shape_[0]};
    if (!is_whole_box(mask_, shape_) || mask_.has_table()) pad(result);
    const Index lane = lane_bytes(item_);
    if (is_by_columns) {
      for (Index column = 0; column < sizes_[1]; ++column) {
        const Index first = offset_of({mask_.from[0], mask_.from[1] + column}, result.strides, 2);
        read({first, corner_ + column * address_.steps[1], sizes_[0], bytes_}, item_, result.data + first * lane);
      }
      return call_.give(std::move(result));
    }
    each_run([&](const Run& run) { read(run, item_, result.data + run.lane * lane); },
             [&](Index at) { set_element(result, at, garbage(item_), item_); });
    call_.give(std::move(result));
  }

  void pad(const Table& result) const {
    if (call_.has(kValue) && !is_uniform(call_[kValue])) return copy(table_of(call_[kValue]), result, shape_, item_);
    const Value other = call_.has(kValue) ? call_[kValue].value : Value{};
    const bool is_tail = rank_ == 1 && mask_.base != 0 && mask_.from[0] == 0 && !mask_.has_table();
    const Index first = is_tail ? mask_.to[0] : 0;
    fill(result.data + first * lane_bytes(item_), shape_.elements() - first, other, item_);
  }

  void skip() {
    if (!is_box_inside_ || mask_.has_table()) each_run([](const Run&) {});
  }

  // What the run is about to overwrite.
  void save(const Run& run) const {
    const Address last = run.start + (run.count - 1) * run.step;
    if (std::min(run.start, last) < zone_->highest && std::max(run.start, last) + bytes_ > zone_->lowest)
      zone_->take_digests();
    if (!frame_.request_.keeps_undo) return;
    if (run.step == bytes_) return frame_.log.undo.save(run.start, run.count * bytes_);
    for (Index at = 0; at < run.count; ++at) frame_.log.undo.save(run.start + at * run.step, bytes_);
  }

  void store() {
    if (!frame_.request_.has_values || mask_.base == 0) return skip();
    const Table values = packed(call_[kValue]);
    each_run([&](const Run& run) {
      save(run);
      write(run, item_, values.data + run.lane * lane_bytes(item_));
    });
  }

  void update() {
    if (!frame_.request_.has_values) return instruction_.results.empty() ? skip() : load();
    const Table values = packed(call_[kValue]);
    const Table expected = call_.has(kExpected) ? packed(call_[kExpected]) : Table{};
    Table old = new_table(shape_, item_);
    const Table fresh = new_table(shape_, item_);
    fill(old.data, shape_.elements(), {}, item_);
    const Index lane = lane_bytes(item_);
    each_run([&](const Run& whole) {
      save(whole);
      const Index together = whole.step == 0 ? 1 : whole.count;  // each then sees what the one before has left
      for (Index first = 0; first < whole.count; first += together) {
        const Run run{whole.lane + first, whole.start, together, whole.step};
        read(run, item_, old.data + run.lane * lane);
        for (Index at = run.lane; at < run.lane + run.count; ++at) combine(old, values, expected, fresh, at);
        write(run, item_, fresh.data + run.lane * lane);
      }
    });
    if (!instruction_.results.empty()) call_.give(std::move(old));
  }

  void combine(const Table& old, const Table& values, const Table& expected, const Table& fresh, Index at) const {
    const Index lane = lane_bytes(item_);
    if (instruction_.combine == Op::equal) {
      const bool is_as_expected = std::memcmp(old.data + at * lane, expected.data + at * lane, lane) == 0;
      std::memcpy(fresh.data + at * lane, (is_as_expected ? values : old).data + at * lane, lane);
    } else if (is_whole(item_)) {
      const auto of = [at](const Table& table) -> Index& { return reinterpret_cast<Index*>(table.data)[at]; };
      of(fresh) = apply(instruction_.combine, item_, of(old), of(values));
    } else {
      const auto of = [at](const Table& table) -> float& { return reinterpret_cast<float*>(table.data)[at]; };
      of(fresh) = apply(instruction_.combine, of(old), of(values));
    }
  }

  void note(const Span& span, Kind kind) const {
    Log& log = frame_.log;
    if (kind != Kind::rewrite) {
      std::vector<Span>& spans = kind == Kind::load ? zone_->reads : zone_->writes;
      if (!spans.empty() && span.rows == 1 && spans.back().rows == 1 && spans.back().end() == span.start) {
        spans.back().bytes += span.bytes;
      } else if (spans.empty() || spans.back() != span) {
        constexpr std::size_t kWorthMerging = 1 << 16;
        if (spans.size() >= kWorthMerging && spans.size() == spans.capacity())
          merge(spans), spans.reserve(2 * spans.size());
        spans.push_back(span);
      }
      if (kind == Kind::atomic) zone_->reads.push_back(span);
    }
    if (!zone_->may_change) return;
    if (++log.visits == kMostVisits)
      log.faults.push_back({kUnverified, instruction_.line,
                            text("foothill looks for races among the first ", kMostVisits,
                                 " separate accesses of a launch, and this one has more")});
    if (log.visits >= kMostVisits) return;
    zone_->visits.push_back({span, 0, frame_.number_, instruction_.line, kind, frame_.is_guarded_});
    if (kind != Kind::store || !frame_.request_.has_values) return;
    zone_->lowest = zone_->highest == 0 ? span.start : std::min(zone_->lowest, span.start);
    zone_->highest = std::max(zone_->highest, span.end());
    if (!frame_.is_alone) zone_->take_digests();
  }

  void note(const Run& run) {
    ++runs_;
    elements_ += run.count;
    if (!frame_.request_.keeps_trail) return;
    const Index step = std::abs(run.step);
    const Address start = run.step < 0 ? run.start - (run.count - 1) * step : run.start;
    note(step <= bytes_ ? Span{start, (run.count - 1) * step + bytes_} : Span{start, bytes_, run.count, step}, kind_);
  }

  Footprint box_footprint() const {
    Axes steps{};
    Address start = corner_;
    for (int axis = 0; axis < rank_; ++axis) {
      steps[axis] = std::abs(address_.steps[axis]) / bytes_;
      start += std::min<Index>(0, address_.steps[axis]) * (sizes_[axis] - 1);
    }
    return {start, static_cast<int>(bytes_), std::span(sizes_.data(), rank_), std::span(steps.data(), rank_)};
  }

  void note_box(Kind kind) const {
    if (!frame_.request_.keeps_trail) return;
    const Footprint footprint = box_footprint();
    if (footprint.contiguous()) return note({footprint.start(), footprint.run()}, kind);
    const auto axes = footprint.axes();
    const int outer = static_cast<int>(axes.size()) - 1;
    Axes counts{};
    Axes strides{};
    for (int axis = 0; axis < outer; ++axis) counts[axis] = axes[axis].count, strides[axis] = axes[axis].stride;
    each_index(outer, counts.data(), [&](const Axes& index) {
      note({footprint.start() + offset_of(index, strides, outer), footprint.run(), axes.back().count,
            axes.back().stride},
           kind);
    });
  }

  std::string place_of(Address address) const {
    if (parameter_ == kNone) return text("at address 0x", std::hex, address, ", where no tensor is");
    const auto from_argument = static_cast<double>(tile::minus(address, frame_.request_.arguments[parameter_].integer));
    return text(address < zone_->start ? "before the start" : "past the end", " of `",
                frame_.program_.parameters[parameter_], "`, from offset ",
                static_cast<Index>(std::floor(from_argument / static_cast<double>(bytes_))));
  }

  void blame() const {
    const std::string_view rule = kind_ == Kind::load ? kLoadOutOfBounds : kStoreOutOfBounds;
    if (has_fault(frame_.log.faults, rule, instruction_.line)) return;
    frame_.log.faults.push_back(
        {rule, instruction_.line,
         text(program_name(frame_.number_, frame_.request_.grid), kind_ == Kind::load ? " loads " : " stores ", strays_,
              strays_ == 1 ? " element " : " elements ", place_of(first_stray_))});
  }

  void vet_whole_block() const {
    if (is_box_inside_ && kind_ == Kind::store && mask_.has_table()) note_box(Kind::rewrite);
    if (is_box_inside_ || strays_ > 0 || zone_ == nullptr ||
        has_fault(frame_.log.faults, kWholeBlock, instruction_.line))
      return;
    const std::string name = parameter_ == kNone ? "the tensor" : "`" + frame_.program_.parameters[parameter_] + "`";
    frame_.log.faults.push_back(
        {kWholeBlock, instruction_.line,
         text("the block of ", program_name(frame_.number_, frame_.request_.grid), " reaches outside ", name)});
  }

  void charge() const {
    Transfer transfer{instruction_.lowering, kind_ != Kind::load, shape_.elements(), runs_, elements_ * bytes_};
    if (mask_.base != 0 && instruction_.lowering <= Lowering::whole_block && !address_.has_table()) {
      Index run = bytes_;
      for (int axis = rank_ - 1; axis >= 0; --axis) run *= address_.steps[axis] == run ? sizes_[axis] : 1;
      for (int axis = 0; axis < rank_ && run == bytes_; ++axis) run *= address_.steps[axis] == run ? sizes_[axis] : 1;
      transfer.bytes = compact(box(), address_.steps).elements() * bytes_;
      transfer.runs = std::max<Index>(1, transfer.bytes / run);
    }
    frame_.log.moved_bytes += static_cast<double>(transfer.bytes);
    add_transfer(transfer, frame_.pipes_);
  }

  Frame& frame_;
  const Call& call_;
  const Instruction& instruction_;
  const DType item_;
  const Index bytes_;
  const Value& address_;
  const Shape& shape_;
  const int rank_;
  const Value mask_;
  const Kind kind_;
  int parameter_ = kNone;  // where only one can be behind the address
  Zone* zone_ = nullptr;
  Axes sizes_{1};  // of the mask's box
  Address corner_ = 0;
  bool is_box_inside_ = false;  // its addresses are strided, and one storage holds them all
  Index runs_ = 0;
  Index elements_ = 0;
  Index strays_ = 0;
  Address first_stray_ = 0;
};

void Frame::access(const Call& call) { Accessor(*this, call).carry_out(); }

}  // namespace foothill::triton
