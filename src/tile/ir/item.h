#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "launch/dtype.h"

// The types of elements, as the language spells them.
namespace foothill::tile {

// Wider and narrower floats can only be moved.
inline constexpr DTypes kFloats = dtypes(DType::float16, DType::bfloat16, DType::float32);
inline constexpr DTypes kNumbers = kFloats | kIntegers;

std::string_view item_name(DType item);  // "DT_FP16"
std::string names(DTypes set);
// Throws std::invalid_argument for a type that the language lacks.
DType item_named(std::string_view name);

std::ostream& operator<<(std::ostream& out, DType item);

}  // namespace foothill::tile
