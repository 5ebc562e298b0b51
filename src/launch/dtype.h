#pragma once

#include <cstdint>
#include <string_view>

namespace foothill {

enum class DType : std::uint8_t {
  boolean,
  int4,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float4_e2m1fn_x2,
  float8,  // of a tile kernel that does not say which
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  hifloat8,
  float16,
  bfloat16,
  float32,
  float64,
  complex32,
  complex64,
  complex128,
  other,
};

// A set of them.
using DTypes = std::uint32_t;

template <typename... Each>
constexpr DTypes dtypes(Each... each) {
  return ((1U << static_cast<unsigned>(each)) | ...);
}

constexpr bool among(DType dtype, DTypes set) { return (dtypes(dtype) & set) != 0; }

inline constexpr DTypes kAnyDType = ~DTypes{0};
inline constexpr DTypes kIntegers = dtypes(DType::int4, DType::int8, DType::int16, DType::int32, DType::int64,
                                           DType::uint8, DType::uint16, DType::uint32, DType::uint64);
inline constexpr DTypes kFloat8s =
    dtypes(DType::float8, DType::float8_e4m3fn, DType::float8_e4m3fnuz, DType::float8_e5m2, DType::float8_e5m2fnuz,
           DType::float8_e8m0fnu, DType::hifloat8);

constexpr bool is_integer(DType dtype) { return among(dtype, kIntegers); }

// Where int4 is not packed in a wider type, it is held one to a byte.
constexpr int item_bytes(DType dtype) {
  if (among(dtype, dtypes(DType::int32, DType::uint32, DType::float32, DType::complex32))) return 4;
  if (among(dtype, dtypes(DType::int16, DType::uint16, DType::float16, DType::bfloat16))) return 2;
  if (among(dtype, dtypes(DType::int64, DType::uint64, DType::float64, DType::complex64))) return 8;
  return dtype == DType::complex128 ? 16 : 1;
}

constexpr int item_bits(DType dtype) { return dtype == DType::int4 ? 4 : 8 * item_bytes(dtype); }

// As PyTorch spells it.
std::string_view name(DType dtype);
// `other` for a name that is not known.
DType dtype_named(std::string_view name);

}  // namespace foothill
