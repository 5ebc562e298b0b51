#pragma once

#include <cstdint>
#include <string_view>

namespace foothill {

enum class DType : std::uint8_t {
  boolean,
  uint8,
  int8,
  int16,
  int32,
  int64,
  float8,
  float16,
  bfloat16,
  float32,
  float64,
  complex32,
  complex64,
  complex128,
  other,
};

std::string_view name(DType dtype);
// `other` for a name that is not known.
DType dtype_named(std::string_view name);

int item_bytes(DType dtype);

inline bool is_integer(DType dtype) { return dtype >= DType::uint8 && dtype <= DType::int64; }

}  // namespace foothill
