#include "backend/dispatch/invent.h"

#include <numeric>

namespace foothill {

std::optional<Choice> choice_of(const Plan& plan, const torch::jit::Stack& arguments) {
  if (plan.choosing == Choosing::none) return std::nullopt;
  const at::Tensor& values = arguments[0].toTensor();
  const int position = plan.position("dim");
  const bool flat = position >= 0 && arguments[position].isNone();
  if (values.dim() == 0 || flat) return Choice{values.numel()};
  const std::int64_t dim = position >= 0 ? arguments[position].toInt() : -1;
  return Choice{values.size(dim), plan.choosing == Choosing::several ? std::optional(dim) : std::nullopt};
}

void spread(const Choice& choice, const at::Tensor& indices) {
  if (indices.numel() == 0) return;
  const at::Tensor rows = choice.dim ? indices.movedim(*choice.dim, -1) : indices.unsqueeze(-1);
  const std::int64_t count = rows.size(-1);
  // Far from both ends of a vocabulary, where the tokens are that end a text.
  const auto first = static_cast<std::int64_t>(0.618 * static_cast<double>(choice.places));
  // Of a whole order, a program may keep the first few. Those must be spread too, however many they are.
  const bool whole = count == choice.places;
  std::int64_t step = whole ? first : 1;
  while (std::gcd(step, choice.places) != 1) ++step;

  const at::Tensor chosen = at::empty(rows.sizes(), at::kLong);
  auto* next = chosen.data_ptr<std::int64_t>();
  for (std::int64_t row = 0; row < rows.numel() / count; ++row) {
    const std::int64_t start = first + row * (whole ? 1 : count);
    for (std::int64_t at = 0; at < count; ++at) *next++ = (start + at * step) % choice.places;
  }
  rows.copy_(chosen);
}

}  // namespace foothill
