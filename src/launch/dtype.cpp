#include "launch/dtype.h"

#include <algorithm>
#include <array>

namespace foothill {
namespace {

struct Row {
  std::string_view name;
  int bytes;
};

// In the order of the enumeration.
constexpr std::array<Row, 15> kRows{{
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float8", 1},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex32", 4},
    {"complex64", 8},
    {"complex128", 16},
    {"other", 1},
}};

}  // namespace

std::string_view name(DType dtype) { return kRows[static_cast<std::size_t>(dtype)].name; }

DType dtype_named(std::string_view name) {
  const auto* row = std::ranges::find(kRows, name, &Row::name);
  return row == kRows.end() ? DType::other : static_cast<DType>(row - kRows.begin());
}

int item_bytes(DType dtype) { return kRows[static_cast<std::size_t>(dtype)].bytes; }

}  // namespace foothill
