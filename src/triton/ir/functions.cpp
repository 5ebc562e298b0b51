#include "triton/ir/functions.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <stdexcept>
#include <string>

namespace foothill::triton {
namespace {

using tile::Simd;

// Newton's method. From this start, which lies beyond the root, the logarithm of erfc takes it there in a few steps.
float inverse_erf(float y, float /*unused*/) {
  const double rest = 1 - std::fabs(double{y});
  if (!(rest > 0)) return y * std::numeric_limits<float>::infinity() * (rest == 0 ? 1.F : 0.F);
  if (std::fabs(y) < 1e-4F) return y / static_cast<float>(2 * std::numbers::inv_sqrtpi);
  double x = std::sqrt(-std::log(rest));
  for (int step = 0; step < 8; ++step)
    x += std::log(std::erfc(x) / rest) * std::erfc(x) * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
  return std::copysign(static_cast<float>(x), y);
}

float bessel_i0(float x, float /*unused*/) {
  constexpr float kOverflowsFrom = 100;
  if (!(std::fabs(x) < kOverflowsFrom)) return std::fabs(x) * std::numeric_limits<float>::infinity();
  return static_cast<float>(std::cyl_bessel_i(0.0, std::fabs(double{x})));
}

float log_gamma(float x, float /*unused*/) {
  int sign = 0;
  return lgammaf_r(x, &sign);
}

template <float (*kFunction)(float)>
float of_one(float x, float /*unused*/) {
  return kFunction(x);
}

// The vendor's model has the cycles of exp, log, tanh and the roots. The device makes the others from polynomials.
constexpr Function kFunctions[]{
    {"abs", 1, Simd::magnitude},
    {"relu", 1, Simd::rectify},
    {"floor", 1, Simd::floor},
    {"ceil", 1, Simd::ceil},
    {"trunc", 1, Simd::truncate},
    {"rint", 1, Simd::nearest},
    {"sqrt", 1, Simd::root, nullptr, 2},
    {"rsqrt", 1, Simd::inverse_root, nullptr, 2, 1},
    {"exp", 1, Simd::exp, nullptr, 4},
    {"log", 1, Simd::log, nullptr, 3},
    {"tanh", 1, Simd::tanh, nullptr, 3, 1},
    {"exp2", 1, {}, of_one<exp2f>, 5},
    {"expm1", 1, {}, of_one<expm1f>, 5},
    {"log2", 1, {}, of_one<log2f>, 6, 1},
    {"log10", 1, {}, of_one<log10f>, 6},
    {"log1p", 1, {}, of_one<log1pf>, 4},
    {"logb", 1, {}, of_one<logbf>, 7},
    {"round", 1, {}, of_one<roundf>, 4},
    {"cbrt", 1, {}, of_one<cbrtf>, 12},
    {"erf", 1, {}, of_one<erff>, 24, 2},
    {"erfc", 1, {}, of_one<erfcf>, 24, 2},
    {"sin", 1, {}, of_one<sinf>, 30, 4},
    {"cos", 1, {}, of_one<cosf>, 30, 4},
    {"tan", 1, {}, of_one<tanf>, 40, 5},
    {"asin", 1, {}, of_one<asinf>, 30, 4},
    {"acos", 1, {}, of_one<acosf>, 30, 4},
    {"atan", 1, {}, of_one<atanf>, 40, 5},
    {"sinh", 1, {}, of_one<sinhf>, 12},
    {"cosh", 1, {}, of_one<coshf>, 12},
    {"asinh", 1, {}, of_one<asinhf>, 12},
    {"acosh", 1, {}, of_one<acoshf>, 12},
    {"atanh", 1, {}, of_one<atanhf>, 12},
    {"gamma", 1, {}, of_one<tgammaf>, 60, 2},
    {"lgamma", 1, {}, log_gamma, 60, 2},
    {"erfinv", 1, {}, inverse_erf, 60, 2},
    {"cyl_bessel_i0", 1, {}, bessel_i0, 60, 2},
    {"pow", 2, {}, powf, 30, 8},
    {"atan2", 2, {}, atan2f, 50, 5},
    {"hypot", 2, {}, hypotf, 5},
    {"copysign", 2, {}, copysignf, 4},
    {"fmod", 2, {}, fmodf, 8},
};

}  // namespace

std::span<const Function> functions() { return kFunctions; }

const Function& function_named(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  if (found == std::end(kFunctions)) throw std::invalid_argument("no function is called " + std::string(name));
  return *found;
}

}  // namespace foothill::triton
