#pragma once

#include <span>
#include <string_view>

#include "ops/row.h"
#include "ops/support.h"

// torch_npu's fused operators, one family to a file.
namespace foothill::fused {

using namespace formulas;
using namespace trait;
using enum DType;
using enum Strides;

inline constexpr DTypes kHalves = dtypes(float16, bfloat16);
inline constexpr DTypes kFloats = kHalves | dtypes(float32);
inline constexpr DTypes kPacked = dtypes(int64, uint64);  // a scale from npu_trans_quant_param
inline constexpr DTypes kFlags = dtypes(boolean, int8, uint8);

inline constexpr Limit kSmallFloats{"small-floats"};

// What some operators take as some arguments on A2 and A3, from their manuals. One with several modes has the dtypes
// of them all.
struct Takes {
  std::string_view ops;
  std::string_view arguments;
  DTypes dtypes = kAnyDType;
  Strides strides = any;
  bool is_required = false;
};

struct Family {
  std::span<const OpRow> rows;
  std::span<const Takes> takes;
};

Family atb();
Family attention();
Family collective();
Family experts();
Family latent();
Family quantised();
Family training();
Family vector();

std::span<const Family> families();

}  // namespace foothill::fused
