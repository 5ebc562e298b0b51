#include "tile/ir/item.h"

#include <ostream>
#include <stdexcept>

#include "launch/names.h"

namespace foothill::tile {
namespace {

constexpr Named<DType> kNames[]{{DType::int4, "DT_INT4"},           {DType::int8, "DT_INT8"},
                                {DType::int16, "DT_INT16"},         {DType::int32, "DT_INT32"},
                                {DType::int64, "DT_INT64"},         {DType::uint8, "DT_UINT8"},
                                {DType::uint16, "DT_UINT16"},       {DType::uint32, "DT_UINT32"},
                                {DType::uint64, "DT_UINT64"},       {DType::boolean, "DT_BOOL"},
                                {DType::float16, "DT_FP16"},        {DType::bfloat16, "DT_BF16"},
                                {DType::float32, "DT_FP32"},        {DType::float64, "DT_DOUBLE"},
                                {DType::float8, "DT_FP8"},          {DType::float8_e4m3fn, "DT_FP8E4M3"},
                                {DType::float8_e5m2, "DT_FP8E5M2"}, {DType::float8_e8m0fnu, "DT_FP8E8M0"},
                                {DType::hifloat8, "DT_HF8"}};

}  // namespace

std::string_view item_name(DType item) { return name_in(kNames, item); }

std::string names(DTypes set) {
  std::string listed;
  for (const auto& [item, name] : kNames) {
    if (among(item, set)) listed.append(listed.empty() ? "" : ", ").append(name);
  }
  return listed;
}

DType item_named(std::string_view name) {
  const std::optional<DType> found = named_in(kNames, name);
  if (!found) throw std::invalid_argument(std::string(name) + " is not a type of A2 or A3 chips");
  return *found;
}

std::ostream& operator<<(std::ostream& out, DType item) { return out << item_name(item); }

}  // namespace foothill::tile
