#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace foothill {

// A row of a table that spells an enumeration, in any order.
template <typename Value>
struct Named {
  Value value;
  std::string_view name;
};

// Empty for a value that the table lacks.
template <typename Value, std::size_t kCount>
constexpr std::string_view name_in(const Named<Value> (&table)[kCount], Value value) {
  for (const Named<Value>& row : table) {
    if (row.value == value) return row.name;
  }
  return {};
}

template <typename Value, std::size_t kCount>
constexpr std::optional<Value> named_in(const Named<Value> (&table)[kCount], std::string_view name) {
  for (const Named<Value>& row : table) {
    if (row.name == name) return row.value;
  }
  return std::nullopt;
}

}  // namespace foothill
