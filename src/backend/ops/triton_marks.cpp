#include "backend/ops/triton_marks.h"

#include <cstring>

#include "backend/dispatch/poison.h"
#include "backend/runtime/device.h"
#include "triton/kernel.h"

namespace foothill {
namespace {

// All ones is NaN in every float. An integer changes by 1 only, as it may be the length of a loop.
void spoil(const Runs& runs, DType dtype) {
  for (const auto& [start, bytes] : runs) {
    if (!is_integer(dtype) && dtype != DType::boolean) std::memset(pointer_to(start), 0xff, bytes);
    for (Address at = start; (is_integer(dtype) || dtype == DType::boolean) && at < start + bytes;
         at += item_bytes(dtype))
      *pointer_to(at) ^= 1;
  }
}

Runs changed_since(const Backup& backup, std::int64_t item) {
  Runs changed;
  const at::Tensor bytes = backup.values(at::kByte);
  const std::uint8_t* old = bytes.const_data_ptr<std::uint8_t>();
  for (const auto& [start, length] : backup.runs()) {
    const bool differs = std::memcmp(pointer_to(start), old, length) != 0;
    for (std::int64_t at = 0; differs && at < length; at += item) {
      const std::int64_t size = std::min(item, length - at);
      if (std::memcmp(pointer_to(start + at), old + at, size) == 0) continue;
      if (changed.empty() || changed.back().start + changed.back().bytes != start + at)
        changed.push_back({start + at, 0});
      changed.back().bytes += size;
    }
    old += length;
  }
  return changed;
}

}  // namespace

bool may_read_unwritten(const Launch& launch) {
  if (!machine().follows_unwritten() || !machine().has_unwritten()) return false;
  const auto is_unwritten = [&](const Operand& operand) {
    return operand.use != Use::write && machine()->unwritten.share_of(operand) != Share::none;
  };
  return std::ranges::any_of(launch.operands, is_unwritten);
}

void follow_unwritten(Launch& launch, const triton::Kernel& kernel, triton::Request request, const triton::Undo& undo) {
  std::vector<std::pair<const Operand*, Runs>> unwritten;
  for (const Operand& operand : launch.accesses()) {
    if (operand.writes() || operand.place != Place::device) continue;
    if (Runs runs = unwritten_runs(operand); !runs.empty()) unwritten.emplace_back(&operand, std::move(runs));
  }
  if (unwritten.empty()) return;
  std::vector<std::pair<const Operand*, Backup>> results;
  for (const Operand& operand : launch.accesses()) {
    if (operand.writes()) results.emplace_back(&operand, runs_of(operand));
  }
  undo.restore();
  std::vector<Backup> before;
  before.reserve(unwritten.size());
  for (const auto& [operand, runs] : unwritten) before.emplace_back(runs);
  for (std::size_t at = 0; at < unwritten.size(); ++at) {
    before[at].restore();  // spans may overlap, and spoiling an integer twice would mend it
    spoil(unwritten[at].second, unwritten[at].first->dtype);
  }

  request.keeps_trail = false;
  request.is_rehearsal = true;
  const triton::Outcome again = kernel.launch(request);
  auto residue = std::make_shared<Residue>(Residue{machine()->unwritten.lineage_of(*unwritten[0].first)});
  if (residue->lineage.mixed == kNoSite) residue->lineage.mixed = launch.site;
  for (const auto& [operand, result] : results) {
    Runs runs = changed_since(result, item_bytes(operand->dtype));
    if (!runs.empty() && operand->place == Place::device)
      residue->parts.push_back({operand->allocation.start, std::move(runs)});
  }
  again.undo.restore();
  for (const Backup& backup : before) backup.restore();
  for (const auto& [operand, result] : results) result.restore();
  if (!residue->parts.empty()) launch.residue = std::move(residue);
}

}  // namespace foothill
