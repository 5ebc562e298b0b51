#include "serving/price_table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <utility>

#include "serving/sequence.h"

namespace foothill::serving {
namespace {

// A kink, as where a window fills or arithmetic overtakes memory, is then missed by at most 1 / (4 * 32).
constexpr unsigned kPointsPerOctave = 32;

template <typename Compute>
double remembered(std::unordered_map<std::uint64_t, double>& memo, std::uint64_t key, const Compute& compute) {
  const auto found = memo.find(key);
  return found != memo.end() ? found->second : memo.emplace(key, compute()).first->second;
}

}  // namespace

PriceTable::PriceTable(StepCosts costs) : costs_(std::move(costs)) {}

double PriceTable::exact(const StepCosts::OfCount& cost, ByCount& memo, int count) {
  constexpr int kLargestSmall = 1 << 15;
  if (count > kLargestSmall) return remembered(memo.large, count, [&] { return cost(count); });
  if (count >= std::ssize(memo.small)) memo.small.resize(count + 1, NAN);
  if (std::isnan(memo.small[count])) memo.small[count] = cost(count);
  return memo.small[count];
}

double PriceTable::interpolated(const StepCosts::OfSpan& cost, Memo& memo, int sequences, int new_tokens,
                                double cached) {
  const std::uint64_t shape = static_cast<std::uint64_t>(sequences) << 32 | static_cast<unsigned>(new_tokens);
  const auto at = [&](unsigned length) {
    return remembered(memo, mix(shape, length), [&] { return cost(sequences, new_tokens, length); });
  };
  const auto whole = static_cast<unsigned>(cached);
  const unsigned spacing = std::max(std::bit_floor(whole) / kPointsPerOctave, 1U);
  const unsigned below = whole & ~(spacing - 1);
  const double low = at(below);
  return cached == below ? low : low + (at(below + spacing) - low) * (cached - below) / spacing;
}

}  // namespace foothill::serving
