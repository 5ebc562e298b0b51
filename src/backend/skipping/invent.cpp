#include "backend/skipping/invent.h"

#include <cmath>
#include <numeric>

#include "backend/runtime/contents.h"

namespace foothill {
namespace {

// Its multiples fill a circle more evenly than those of any other number.
constexpr double kGolden = 0.6180339887;

at::Tensor spread_indices(std::int64_t rows, std::int64_t count, std::int64_t places) {
  // Far from both ends of a vocabulary, where the tokens are that end a text. Single choices stay close by.
  const auto first = static_cast<std::int64_t>(kGolden * static_cast<double>(places));
  std::int64_t step = count > 1 ? first : 1;
  while (std::gcd(step, places) != 1) ++step;

  at::Tensor indices = at::empty({rows, count}, at::kLong);
  auto* next = indices.data_ptr<std::int64_t>();
  std::int64_t place = first;
  for (std::int64_t row = 0; row < rows; ++row) {
    // Of a whole order, a program may keep the first few. Those must be spread too, however many they are.
    if (count == places) place = (first + row) % places;
    for (std::int64_t at = 0; at < count; ++at) {
      *next++ = place;
      place += place + step < places ? step : step - places;
    }
  }
  return indices;
}

// Positive, since a weight of 0 would drop a token again; falling within a row; and different between rows.
at::Tensor likely_scores(std::int64_t rows, std::int64_t count) {
  at::Tensor scores = at::empty({rows, count}, at::kDouble);
  auto* next = scores.data_ptr<double>();
  for (std::int64_t row = 0; row < rows; ++row) {
    const double best = 1 - std::fmod(kGolden * static_cast<double>(row), 1.0) / 2;
    for (std::int64_t at = 0; at < count; ++at) *next++ = best / static_cast<double>(at + 1);
  }
  return scores;
}

}  // namespace

std::optional<Choice> choice_of(const Plan& plan, const torch::jit::Stack& arguments) {
  if (plan.choosing == Choosing::none) return std::nullopt;
  const at::Tensor& values = arguments[0].toTensor();
  const int position = plan.position("dim");
  const bool flat = position >= 0 && arguments[position].isNone();
  if (values.dim() == 0 || flat) return Choice{values.numel()};
  const std::int64_t dim = position >= 0 ? arguments[position].toInt() : -1;
  return Choice{values.size(dim), plan.choosing == Choosing::several ? std::optional(dim) : std::nullopt};
}

void invent(const Choice& choice, const torch::jit::Stack& results) {
  for (const c10::IValue& value : results) {
    const at::Tensor& result = value.toTensor();
    const bool indices = &value == &results.back();
    if (result.numel() == 0 || is_large(result) || !(indices || result.is_floating_point())) continue;
    const at::Tensor by_row = choice.dim ? result.movedim(*choice.dim, -1) : result.unsqueeze(-1);
    const std::int64_t count = by_row.size(-1);
    const std::int64_t rows = result.numel() / count;
    by_row.copy_((indices ? spread_indices(rows, count, choice.places) : likely_scores(rows, count)).view_as(by_row));
    set_content(result, Content::invented);
  }
}

}  // namespace foothill
