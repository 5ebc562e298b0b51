#include "cost/price.h"

#include <algorithm>
#include <array>

namespace foothill {

std::string_view name(Source source) {
  constexpr std::array<std::string_view, 3> kNames{"analytic", "corrected", "measured"};
  return kNames[static_cast<std::size_t>(source)];
}

void Price::set_doubt(const Doubt& doubt) {
  error = doubt.error;
  low = doubt.low * seconds;
  high = doubt.high * seconds;
  unbacked = doubt.is_backed ? 0 : seconds;
}

void Price::add(const Price& other, double times) {
  const double doubt = error * seconds + times * other.error * other.seconds;
  for (double Price::*part :
       {&Price::seconds, &Price::startup, &Price::cube, &Price::vector, &Price::memory, &Price::link, &Price::call,
        &Price::measured, &Price::corrected, &Price::low, &Price::high, &Price::unbacked}) {
    this->*part += times * other.*part;
  }
  error = seconds > 0 ? doubt / seconds : 0;
}

Source Price::source() const {
  if (seconds - measured - corrected >= std::max(measured, corrected)) return Source::analytic;
  return measured > corrected ? Source::measured : Source::corrected;
}

std::string_view Price::bound() const {
  const std::array<std::pair<double, std::string_view>, 5> parts{
      {{memory, "memory"}, {link, "link"}, {cube, "cube"}, {vector, "vector"}, {startup, "start-up"}}};
  return std::ranges::max_element(parts, {}, [](const auto& part) { return part.first; })->second;
}

}  // namespace foothill
