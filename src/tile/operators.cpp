// The operator table. It drives checking, execution and cost.
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "tile/ir/ops.h"
#include "tile/ir/rules.h"
#include "tile/run/compute.h"
#include "tile/run/numbers.h"

namespace foothill::tile {
namespace {

constexpr DTypes kF = kFloats;
constexpr DTypes kI = dtypes(DType::int16, DType::int32);
constexpr DTypes kFp32 = dtypes(DType::float32);
constexpr DTypes kCompared = dtypes(DType::float16, DType::float32);
constexpr DTypes kTruths = kNumbers | dtypes(DType::boolean);

constexpr TileCost kFree{};
constexpr TileCost kOther{2 / 256.0 / 0.004, 0.004};  // 9 cycles, and 2 for every 256 bytes
constexpr TileCost kAdd{2.40457, 0.0188};
constexpr TileCost kSubtract{1.64044, 0.02152};
constexpr TileCost kMultiply{1.63706, 0.01419, dtypes(DType::int32)};
constexpr TileCost kDivide{3.82854, 0.02462, kFp32};
constexpr TileCost kExp{3.49358, 0.02597, kFp32};
constexpr TileCost kRoot{3.67358, 0.02197, kFp32};
constexpr TileCost kSum{14.58731, 0.07288};
constexpr TileCost kPeak{15.58731, 0.00888};
constexpr TileCost kCube{3.91153, 0.0107};

Index truncated_modulo(Index a, Index b) { return b == 0 || b == -1 ? 0 : a % b; }

Index floored_modulo(Index a, Index b) {
  const Index rest = truncated_modulo(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Index floored_quotient(Index a, Index b) {
  if (b == 0 || b == -1) return times(a, b);
  return a / b - (floored_modulo(a, b) != a % b ? 1 : 0);
}

Index integer_power(Index base, Index exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 != 0 ? base : 1) : 0;
  Index power = 1;
  for (; exponent > 0; exponent /= 2, base = times(base, base)) power = exponent % 2 != 0 ? times(power, base) : power;
  return power;
}

double real_modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

using Real = double (*)(double, double);
using Integer = Index (*)(Index, Index);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define REAL(value) []([[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return value; }
#define INTEGER(value) []([[maybe_unused]] Index a, [[maybe_unused]] Index b) -> Index { return value; }
// NOLINTEND(bugprone-macro-parentheses)

constexpr Op control(std::string_view name, Kind kind, int inputs = 0, DTypes accepts = kAnyDType) {
  return {name, kind, inputs, accepts, nullptr, nullptr, kFree};
}

constexpr Op map(std::string_view name, int inputs, DTypes accepts, Real real, Integer integer = nullptr,
                 TileCost cost = kOther, Simd simd = Simd::none) {
  return {name, Kind::elementwise, inputs, accepts, &rules::kBroadcast, nullptr, cost, real, integer, simd};
}

constexpr Op test(std::string_view name, int inputs, DTypes accepts, Real real, Integer integer,
                  Simd simd = Simd::none) {
  return {name, Kind::elementwise, inputs, accepts, &rules::kPredicate, nullptr, kOther, real, integer, simd};
}

constexpr Op compare(std::string_view name, Integer integer, Simd simd) {
  return test(name, 2, kCompared, nullptr, integer, simd);
}

constexpr Op fold(std::string_view name, DTypes accepts, Real real, Integer integer, TileCost cost, Simd simd) {
  return {name, Kind::reduce, 1, accepts, &rules::kReduce, compute::reduce, cost, real, integer, simd};
}

constexpr Op kOps[] = {
    control("loop", Kind::loop),
    control("if", Kind::branch),
    control("set", Kind::set),
    control("load", Kind::load, 1, kIntegers | dtypes(DType::boolean)),
    control("extent", Kind::extent, 1),
    control("assert", Kind::require),
    control("tail", Kind::tail),

    {"tensor", Kind::declare, 0, kAnyDType, &rules::kDeclare, nullptr, kFree},
    {"constant", Kind::constant, 0, kAnyDType, &rules::kDeclare, compute::constant, kFree},
    {"bind", Kind::bind, 1, kAnyDType, &rules::kSame, compute::bind, kFree},
    {"reshape_inplace", Kind::bind, 1, kAnyDType, &rules::kReshape, compute::reshape, kFree},
    {"clone", Kind::view, 1, kAnyDType, &rules::kSame, compute::bind, kFree},
    {"view", Kind::view, 1, kAnyDType, &rules::kView, compute::view, kFree},
    {"reshape", Kind::view, 1, kAnyDType, &rules::kReshape, compute::reshape, kFree},
    {"view_dtype", Kind::view, 1, kAnyDType, &rules::kReinterpret, compute::reinterpret, kFree},

    map("add", 2, kF | kI, nullptr, plus, kAdd, Simd::add),
    map("sub", 2, kF | kI, nullptr, minus, kSubtract, Simd::subtract),
    map("mul", 2, kF | kI, nullptr, times, kMultiply, Simd::multiply),
    map("div", 2, kF, nullptr, nullptr, kDivide, Simd::divide),
    map("maximum", 2, kF | kI, nullptr, larger, kOther, Simd::maximum),
    map("minimum", 2, kF | kI, nullptr, smaller, kOther, Simd::minimum),
    map("exp", 1, kF, nullptr, nullptr, kExp, Simd::exp),
    map("log", 1, kF, nullptr, nullptr, kExp, Simd::log),
    map("sqrt", 1, kF, nullptr, nullptr, kRoot, Simd::root),
    map("rsqrt", 1, kF, nullptr, nullptr, kRoot, Simd::inverse_root),
    map("reciprocal", 1, kF, nullptr, nullptr, {0.98673, 0.00989}, Simd::inverse),
    map("neg", 1, kNumbers, nullptr, INTEGER(times(a, -1)), {0.9527, 0.015}, Simd::negate),
    map("abs", 1, kNumbers, nullptr, INTEGER(times(a, a < 0 ? -1 : 1)), kOther, Simd::magnitude),
    map("relu", 1, kNumbers, nullptr, INTEGER(larger(a, 0)), kOther, Simd::rectify),
    map("sign", 1, kNumbers, REAL((a > 0) - (a < 0)), INTEGER((a > 0) - (a < 0))),
    map("ceil", 1, kNumbers, nullptr, INTEGER(a), kOther, Simd::ceil),
    map("floor", 1, kNumbers, nullptr, INTEGER(a), kOther, Simd::floor),
    map("trunc", 1, kNumbers, nullptr, INTEGER(a), kOther, Simd::truncate),
    map("round", 1, kNumbers, nullptr, INTEGER(a), kOther, Simd::nearest),
    map("exp2", 1, kF, REAL(std::exp2(a))),
    map("expm1", 1, kF, REAL(std::expm1(a))),
    map("log2", 1, kF, REAL(std::log2(a))),
    map("log10", 1, kF, REAL(std::log10(a))),
    map("log1p", 1, kF, REAL(std::log1p(a))),
    map("cbrt", 1, kF, REAL(std::cbrt(a))),
    map("erf", 1, kF, REAL(std::erf(a))),
    map("erfc", 1, kF, REAL(std::erfc(a))),
    map("sin", 1, kF, REAL(std::sin(a))),
    map("cos", 1, kF, REAL(std::cos(a))),
    map("tan", 1, kF, REAL(std::tan(a))),
    map("asin", 1, kF, REAL(std::asin(a))),
    map("acos", 1, kF, REAL(std::acos(a))),
    map("atan", 1, kF, REAL(std::atan(a))),
    map("sinh", 1, kF, REAL(std::sinh(a))),
    map("cosh", 1, kF, REAL(std::cosh(a))),
    map("tanh", 1, kF, nullptr, nullptr, kOther, Simd::tanh),
    map("asinh", 1, kF, REAL(std::asinh(a))),
    map("acosh", 1, kF, REAL(std::acosh(a))),
    map("atanh", 1, kF, REAL(std::atanh(a))),
    map("atan2", 2, kF, REAL(std::atan2(a, b))),
    map("hypot", 2, kF, REAL(std::hypot(a, b))),
    map("copysign", 2, kF, REAL(std::copysign(a, b))),
    map("prelu", 2, kF, REAL(a < 0 ? a * b : a)),
    map("pow", 2, kNumbers,
        REAL(b == 2   ? a * a
             : b == 3 ? a * a * a
                      : std::pow(a, b)),
        integer_power),
    map("fmod", 2, kNumbers, REAL(std::fmod(a, b)), truncated_modulo),
    map("remainder", 2, kNumbers, real_modulo, floored_modulo),
    map("floor_div", 2, kNumbers, REAL(std::floor(static_cast<float>(a / b))), floored_quotient),
    map("ceil_div", 2, kNumbers, REAL(std::ceil(static_cast<float>(a / b))),
        INTEGER(times(floored_quotient(times(a, -1), b), -1))),
    map("gcd", 2, kIntegers, nullptr, INTEGER(std::gcd(a, b))),
    map("bitwise_and", 2, kIntegers | dtypes(DType::boolean), nullptr, INTEGER(a& b), kOther, Simd::both),
    map("bitwise_or", 2, kIntegers | dtypes(DType::boolean), REAL(a != 0 || b != 0), INTEGER(a | b)),
    map("bitwise_xor", 2, kIntegers | dtypes(DType::boolean), REAL(a != b), INTEGER(a ^ b)),
    map("bitwise_not", 1, kIntegers | dtypes(DType::boolean), REAL(a == 0), INTEGER(~a)),
    map("bitwise_left_shift", 2, kIntegers, nullptr, INTEGER(b<0 || b> 63 ? 0 : static_cast<std::uint64_t>(a) << b)),
    map("bitwise_right_shift", 2, kIntegers, nullptr, INTEGER(a >> (b < 0 || b > 63 ? 63 : b))),
    compare("eq", INTEGER(a == b), Simd::equal),
    compare("ne", INTEGER(a != b), Simd::unequal),
    compare("lt", INTEGER(a < b), Simd::less),
    compare("le", INTEGER(a <= b), Simd::at_most),
    compare("gt", INTEGER(a > b), Simd::greater),
    compare("ge", INTEGER(a >= b), Simd::at_least),
    test("logical_not", 1, kTruths, nullptr, INTEGER(a == 0), Simd::is_zero),
    test("logical_and", 2, kTruths, nullptr, INTEGER(a != 0 && b != 0), Simd::both),
    test("isnan", 1, kNumbers, REAL(std::isnan(a)), INTEGER(0)),
    test("isfinite", 1, kNumbers, REAL(std::isfinite(a)), INTEGER(1)),
    test("signbit", 1, kNumbers, REAL(std::signbit(a)), INTEGER(a < 0)),
    {"where", Kind::elementwise, 3, dtypes(DType::boolean), &rules::kWhere, nullptr, kAdd, nullptr, nullptr,
     Simd::select},
    {"cast", Kind::elementwise, 1, kTruths, &rules::kCast, nullptr, {0.9125, 0.01569}, nullptr, nullptr, Simd::convert},

    fold("sum", dtypes(DType::float32, DType::bfloat16) | kI, REAL(a + b), plus, kSum, Simd::add),
    fold("prod", kNumbers, REAL(a* b), times, kSum, Simd::multiply),
    fold("amax", kF | kI, nullptr, larger, kPeak, Simd::maximum),
    fold("amin", kF | kI, nullptr, smaller, kPeak, Simd::minimum),
    {"cumsum", Kind::along, 1, kNumbers, &rules::kSame, compute::scan, kSum, REAL(a + b), plus},
    {"cumprod", Kind::along, 1, kNumbers, &rules::kSame, compute::scan, kSum, REAL(a* b), times},
    {"topk", Kind::along, 1, kFp32, &rules::kRank, compute::rank, kPeak},
    {"argsort", Kind::along, 1, kNumbers, &rules::kRank, compute::rank, kPeak},

    {"permute", Kind::layout, 1, kAnyDType, &rules::kPermute, compute::permute, kOther},
    {"expand", Kind::layout, 1, kAnyDType, &rules::kExpand, compute::expand, {0.58, 0.014}},
    {"concat", Kind::rearrange, 1, kAnyDType, &rules::kConcat, compute::concat, kOther},
    {"pad", Kind::rearrange, 2, kAnyDType, &rules::kPad, compute::pad, kOther},
    {"triangle", Kind::rearrange, 1, kAnyDType, &rules::kSame, compute::triangle, kOther},
    {"gather", Kind::gather, 2, kAnyDType, &rules::kGather, compute::gather, kOther},
    {"index_select", Kind::gather, 2, kAnyDType, &rules::kSelect, compute::select, kOther},
    {"gather_pages", Kind::gather, 3, kAnyDType, &rules::kPages, compute::gather_pages, kOther},
    {"arange", Kind::generate, 2, kNumbers, &rules::kDeclare, compute::arange, {0.76264, 0.0221}},
    {"one_hot", Kind::generate, 1, kIntegers, &rules::kOneHot, compute::one_hot, kOther},
    {"random", Kind::generate, 0, kAnyDType, &rules::kDeclare, compute::random, kOther},

    {"matmul", Kind::matmul, 2, kF | dtypes(DType::int8), &rules::kMatmul, compute::matmul, kCube},
    {"conv", Kind::convolve, 2, kF, &rules::kConvolve, compute::convolve, kCube},

    {"assemble", Kind::assemble, 2, kAnyDType, &rules::kAssemble, compute::assemble, kFree},
    {"atomic_add", Kind::assemble, 2, kNumbers, &rules::kAssemble, compute::assemble, kFree, REAL(a + b), plus},
    {"move", Kind::assemble, 2, kAnyDType, nullptr, compute::replace, kFree},
    {"scatter", Kind::scatter, 3, kAnyDType, &rules::kScatter, compute::scatter, kOther},
    {"scatter_update", Kind::scatter, 3, kAnyDType, &rules::kScatterRows, compute::scatter_rows, kOther},
    {"index_add", Kind::scatter, 3, kNumbers, &rules::kIndexAdd, compute::index_add, kAdd},
    {"index_put", Kind::scatter, 3, kAnyDType, &rules::kIndexPut, compute::index_put, kOther},
};

#undef REAL
#undef INTEGER

}  // namespace

const Op& op_named(std::string_view name) {
  for (const Op& op : kOps) {
    if (op.name == name) return op;
  }
  throw std::invalid_argument("no tile operator " + std::string(name));
}

}  // namespace foothill::tile
