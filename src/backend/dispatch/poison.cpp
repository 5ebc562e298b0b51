#include "backend/dispatch/poison.h"

#include <c10/util/ScopeExit.h>

#include <cstring>

#include "backend/dispatch/compute.h"
#include "backend/dispatch/values.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

// A pattern repeats by address, and every segment starts at a multiple of this.
constexpr std::int64_t kPatternBytes = 4096;

// Its values vary, so that a choice among them does too. Integers are far outside any tensor, on either side.
at::Tensor poison_pattern(at::ScalarType type, bool is_second) {
  const auto item = static_cast<std::int64_t>(c10::elementSize(type));
  const auto noise = [](std::int64_t count) { return at::arange(count).mul_(7919).remainder_(61); };
  if (type == at::kBool) return at::full({kPatternBytes}, is_second ? 0 : 1, at::kByte);
  if (!at::isComplexType(type) && (!at::isFloatingType(type) || item == 1))
    return noise(kPatternBytes).add_(is_second ? 0x80 : 0x21).to(at::kByte);
  const at::Tensor numbers = noise(kPatternBytes / item).to(at::kFloat).div_(16).add_(0.25);
  return (is_second ? numbers.fill_(std::numeric_limits<double>::quiet_NaN()) : numbers).to(type).view(at::kByte);
}

void poison(const Plan& plan, const Trial::Region& region, bool is_second) {
  const at::Tensor pattern = poison_pattern(region.type, is_second);
  if (is_second && listed("any all count_nonzero", base_name(plan.op->name))) pattern.zero_();  // NaN is true too
  for (auto [start, bytes] : region.runs) {
    while (bytes > 0) {
      const std::int64_t offset = start % kPatternBytes;
      const std::int64_t length = std::min(bytes, kPatternBytes - offset);
      std::memcpy(pointer_to(start), pattern.const_data_ptr<std::uint8_t>() + offset, length);
      start += length;
      bytes -= length;
    }
  }
}

// A kernel may take another path past a NaN, and round its other results otherwise.
at::Tensor differ(const at::Tensor& one, const at::Tensor& other) {
  if (one.sizes() != other.sizes()) return at::ones({}, at::kBool);
  if (!one.is_floating_point() && !one.is_complex()) return one.ne(other);
  const at::ScalarType wide = one.is_complex() ? at::kComplexFloat : at::kFloat;
  return at::isclose(one.to(wide), other.to(wide), 1e-2, 1e-6, true).logical_not_();
}

}  // namespace

Backup::Backup(Runs runs) : runs_(std::move(runs)) {
  std::int64_t total = 0;
  for (const Residue::Run& run : runs_) total += run.bytes;
  bytes_ = at::empty({total}, at::kByte);
  auto* next = bytes_.data_ptr<std::uint8_t>();
  for (const auto& [start, bytes] : runs_) std::memcpy(std::exchange(next, next + bytes), pointer_to(start), bytes);
}

void Backup::restore() const {
  const auto* next = bytes_.const_data_ptr<std::uint8_t>();
  for (const auto& [start, bytes] : runs_) std::memcpy(pointer_to(start), std::exchange(next, next + bytes), bytes);
}

Differences try_poison(const Plan& plan, const torch::jit::Stack& arguments, const Trial& trial, int device) {
  std::vector<Backup> real;
  for (const auto* regions : {&trial.unwritten, &trial.written}) {
    for (const Trial::Region& region : *regions) real.emplace_back(region.runs);
  }
  const auto restoring = c10::make_scope_exit([&] {
    for (const Backup& backup : real) backup.restore();
  });

  KernelScope scope(device);
  scope.is_trial = true;
  std::array<Differences, 2> outcomes;
  for (const bool is_second : {false, true}) {
    for (const Backup& backup : trial.before) backup.restore();
    for (const Trial::Region& region : trial.unwritten) poison(plan, region, is_second);
    torch::jit::Stack stack = arguments;
    compute(plan, stack);
    Differences& outcome = outcomes[is_second ? 1 : 0];
    for (const c10::IValue& value : stack) {
      each_tensor(value, [&](const at::Tensor& result) {
        const bool is_argument = result.storage().data_ptr().get_context() == nullptr;
        outcome.results.push_back(is_argument ? at::Tensor() : result);
      });
    }
    for (const Trial::Region& region : trial.written)
      outcome.written.push_back(Backup(region.runs).values(region.type));
  }

  Differences found;
  for (const auto list : {&Differences::results, &Differences::written}) {
    for (std::size_t index = 0; index < std::min((outcomes[0].*list).size(), (outcomes[1].*list).size()); ++index) {
      const at::Tensor& one = (outcomes[0].*list)[index];
      (found.*list).push_back(one.defined() ? differ(one, (outcomes[1].*list)[index]) : one);
    }
  }
  return found;
}

}  // namespace foothill
