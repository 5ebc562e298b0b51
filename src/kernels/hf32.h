#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace foothill {

// HF32 has the range of float32 and 11 bits of mantissa. Ties go to even.
inline float to_hf32(float value) {
  constexpr std::uint32_t kDropped = 12;
  constexpr std::uint32_t kLow = (1U << kDropped) - 1;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? value : std::bit_cast<float>((bits + kLow / 2 + (bits >> kDropped & 1U)) & ~kLow);
}

}  // namespace foothill
