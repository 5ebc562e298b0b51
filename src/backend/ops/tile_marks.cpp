#include "backend/ops/tile_marks.h"

#include <cstdlib>
#include <cstring>

#include "backend/dispatch/marks.h"
#include "backend/runtime/device.h"

namespace foothill {
namespace {

bool has_same_elements(const Operand& a, const Operand& b) {
  return a.footprint == b.footprint && item_bytes(a.dtype) == item_bytes(b.dtype);
}

// What the kernel writes under another name may be defined by the time that it is read.
bool reads_unwritten(const Launch& launch, const Operand& operand) {
  const auto hides = [&](const Operand& other) {
    return other.writes() && !has_same_elements(operand, other) && overlap(operand.footprint, other.footprint);
  };
  return operand.use != Use::write && machine()->unwritten.share_of(operand) != Share::none &&
         std::ranges::none_of(launch.operands, hides);
}

}  // namespace

TileMarks::TileMarks(const tile::Program& program, const Launch& launch, std::span<tile::Argument> arguments,
                     bool has_scratch)
    : program_(program), arguments_(arguments) {
  if (!machine().follows_unwritten()) return;
  for (const Operand& operand : launch.operands) {
    if (!reads_unwritten(launch, operand)) continue;
    add_marks(launch, operand);
    if (lineages_.size() + 1 < tile::kFirstOwnMark) lineages_.push_back(machine()->unwritten.lineage_of(operand));
    const int item = item_bytes(operand.dtype);
    for (const auto& [start, bytes] : unwritten_runs(operand)) {
      std::memset(arguments[operand.position].marks + (start - operand.footprint.start()) / item,
                  static_cast<int>(lineages_.size()), bytes / item);
      // What was left in an index or a length could make the kernel raise, or run for hours.
      if (is_integer(operand.dtype) && item >= 4) std::memset(pointer_to(start), 0, bytes);
    }
  }
  if (lineages_.empty() && !has_scratch) return;
  for (const Operand& operand : launch.operands) {
    if (operand.writes()) add_marks(launch, operand);
  }
}

// A tensor that is given twice has one set of them. With calloc, those of a cache cost only where they are touched.
void TileMarks::add_marks(const Launch& launch, const Operand& operand) {
  const tile::Argument& argument = arguments_[operand.position];
  if (argument.marks != nullptr) return;
  void* marks = memory_.emplace_back(std::calloc(argument.shape.elements() + 1, 1), std::free).get();
  if (marks == nullptr) throw std::bad_alloc();
  for (const Operand& other : launch.operands) {
    if (has_same_elements(operand, other)) arguments_[other.position].marks = static_cast<std::uint8_t*>(marks);
  }
}

void TileMarks::finish(Launch& launch, const std::vector<tile::Touch>& touches, const tile::Traces& traces,
                       const std::function<Site(int)>& site_of_line) const {
  if (memory_.empty()) return;
  for (const auto& [line, use] : traces.uses) {
    Finding finding = unwritten_use(lineages_.at(use.mark - 1), launch, "it is used as " + use.what);
    finding.places.back().site = site_of_line(line);
    machine()->note(finding);
  }

  // What the device has beyond a valid shape is not known for sure, and so stays a warning.
  const auto is_sure = [&](std::uint8_t mark) {
    return mark != 0 && (mark < tile::kFirstOwnMark || traces.scratch_lines.contains(mark));
  };
  auto residue = std::make_shared<Residue>();
  std::uint8_t latest = 0;
  for (const tile::Touch& touch : touches) {
    if (!touch.writes) continue;
    const auto& [data, shape, marks] = arguments_[touch.argument];
    const int item = item_bytes(program_.registers[touch.argument].item);
    const auto operand = std::ranges::find(launch.operands, touch.argument, &Operand::position);
    Runs& runs = residue->parts.emplace_back(Residue::Part{operand->allocation.start}).runs;
    for (const std::int64_t offset : *touch.offsets) {
      std::uint8_t* next = marks + offset / item;
      std::uint8_t* const end = next + touch.bytes / item;
      while ((next = std::find_if(next, end, is_sure)) != end) {
        latest = std::max(latest, *next);
        const std::uint8_t* const from = std::exchange(next, std::find_if_not(next, end, is_sure));
        runs.push_back({address_of(data) + (from - marks) * item, (next - from) * item});
      }
    }
  }
  if (latest == 0) return;
  const bool is_own = latest >= tile::kFirstOwnMark;
  residue->lineage = is_own ? Lineage{site_of_line(traces.scratch_lines.at(latest)), launch.op} : lineages_[latest - 1];
  if (!is_own && residue->lineage.mixed == kNoSite) residue->lineage.mixed = launch.site;
  launch.residue = std::move(residue);
}

}  // namespace foothill
