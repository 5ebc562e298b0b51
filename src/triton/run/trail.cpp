#include "triton/run/trail.h"

#include <cstring>
#include <map>
#include <tuple>

namespace foothill::triton {
namespace {

bool widen(Span& span, const Span& next) {
  if (span.rows != next.rows || span.stride != next.stride || next.start > span.start + span.bytes) return false;
  span.bytes = std::max(span.bytes, next.start + next.bytes - span.start);
  return true;
}

bool lengthen(Span& span, const Span& next) {
  if (span.rows == 1 || span.bytes != next.bytes || span.stride != next.stride) return false;
  const Index offset = next.start - span.start;
  if (offset < 0 || offset % span.stride != 0 || offset / span.stride > span.rows) return false;
  span.rows = std::max(span.rows, offset / span.stride + next.rows);
  return true;
}

template <typename Key>
void join(std::vector<Span>& spans, Key key, bool (*absorb)(Span&, const Span&)) {
  if (!std::ranges::is_sorted(spans, {}, key)) std::ranges::sort(spans, {}, key);
  std::size_t kept = 0;
  for (const Span& span : spans) {
    if (kept == 0 || !absorb(spans[kept - 1], span)) spans[kept++] = span;
  }
  spans.resize(kept);
  for (Span& span : spans) {
    if (span.bytes >= span.stride) span = {span.start, span.end() - span.start};
  }
}

}  // namespace

bool has_fault(const std::vector<Fault>& faults, std::string_view rule, int line) {
  return std::ranges::any_of(faults, [&](const Fault& known) { return known.rule == rule && known.line == line; });
}

void add_fault(std::vector<Fault>& faults, Fault fault) {
  if (!has_fault(faults, fault.rule, fault.line)) faults.push_back(std::move(fault));
}

void merge(std::vector<Span>& spans) {
  const auto across = [](const Span& span) { return std::tuple(span.rows, span.stride, span.start); };
  const auto down = [](const Span& span) {
    return std::tuple(span.stride, span.bytes, span.start % std::max<Index>(1, span.stride), span.start);
  };
  join(spans, across, widen);
  if (spans.empty() || spans.back().rows == 1) return;
  join(spans, down, lengthen);
  join(spans, across, widen);
  join(spans, across, widen);  // those that have become contiguous
}

// Fletcher's sums, in several lanes.
std::uint64_t digest_of(const Span& span) {
  using Words = std::uint64_t __attribute__((vector_size(16)));
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  std::uint64_t digest = 0;
  const auto mix = [&](std::uint64_t word) { digest = (digest ^ word ^ digest >> 29U) * kOdd; };
  for (Index row = 0; row < span.rows; ++row) {
    const char* next = pointer_to(span.start + row * span.stride);
    const char* const end = next + span.bytes;
    if (span.bytes >= 32) {
      std::array<Words, 4> sums{};
      for (; end - next >= 32; next += 32) {
        std::array<Words, 2> words;
        std::memcpy(words.data(), next, 32);
        sums[2] += sums[0] += words[0];
        sums[3] += sums[1] += words[1];
      }
      for (const Words& sum : sums) mix(sum[0]), mix(sum[1]);
    }
    for (; next < end; ++next) mix(static_cast<unsigned char>(*next));
  }
  return digest | 1U;
}

void Zone::take_digests() {
  for (; undigested < visits.size(); ++undigested) {
    if (visits[undigested].kind == Kind::store) visits[undigested].digest = digest_of(visits[undigested].span);
  }
  lowest = highest = 0;
}

std::string program_name(Index program, const Grid& grid) {
  if (grid[1] == 1 && grid[2] == 1) return "program " + std::to_string(program);
  return "program (" + std::to_string(program % grid[0]) + ", " + std::to_string(program / grid[0] % grid[1]) +
         (grid[2] > 1 ? ", " + std::to_string(program / grid[0] / grid[1]) : "") + ")";
}

std::string zone_name(const Zone& zone, const Program& program) {
  return zone.parameter == kNone ? "a tensor that is no argument" : "`" + program.parameters[zone.parameter] + "`";
}

void add_touches(std::vector<Span> spans, bool writes, std::vector<Touch>& touches) {
  merge(spans);
  std::map<std::tuple<Index, Index, Index>, std::vector<Address>> alike;
  for (const Span& span : spans) alike[{span.bytes, span.rows, span.stride}].push_back(span.start);
  for (auto& [form, starts] : alike) {
    const auto [bytes, rows, stride] = form;
    const Address first = starts.front();
    for (Address& start : starts) start -= first;
    const Footprint footprint(first, 1, std::array{rows, bytes}, std::array{stride, Index{1}});
    touches.push_back(
        {footprint, starts.size() > 1 ? std::make_shared<std::vector<Address>>(std::move(starts)) : nullptr, writes});
  }
}

}  // namespace foothill::triton
