#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "ops/formulas.h"

namespace foothill {

// How an operator chooses elements of its first argument.
enum class Indexing : std::uint8_t { none, by_list, along_dim, by_rows, per_element, flat };

// When the host has to wait for an operator's result, besides where PyTorch's tags say so.
enum class Sync : std::uint8_t { never, always, with_mask, without_size };

// Whether an operator's last result says where in its first argument it found one thing, or several.
enum class Choosing : std::uint8_t {
  none,
  one,
  one_after_value,  // in the overloads that give both
  several,
};

using Traits = std::uint16_t;

namespace trait {

// Without one of these three, an aten operator's schema and kernels say whether it is a launch.
inline constexpr Traits kFree = 1U << 0U;       // it touches no data
inline constexpr Traits kInParts = 1U << 1U;    // it is made of other launches
inline constexpr Traits kOneLaunch = 1U << 2U;  // though it is composite everywhere else

inline constexpr Traits kOverwrites = 1U << 3U;     // in place, yet it never reads its target
inline constexpr Traits kWritesToTrain = 1U << 4U;  // its hidden writes are made only in training
inline constexpr Traits kTakesFormat = 1U << 5U;    // its arguments are a tensor and a memory format
inline constexpr Traits kOnLists = 1U << 6U;        // so that autograd counts on it to bump versions

// Of the CPU's kernel in half precision. tests/backend/test_half_precision.py finds those that need the second.
inline constexpr Traits kSlowInHalf = 1U << 7U;
inline constexpr Traits kSumsInHalf = 1U << 8U;   // or rounds to half between its steps, as most backward kernels do
inline constexpr Traits kRightInHalf = 1U << 9U;  // a backward kernel that does not, and is worth leaving alone

// For runs without values.
inline constexpr Traits kComposed = 1U << 10U;      // its kernel only calls operators, which are skipped in their turn
inline constexpr Traits kKeptWhole = 1U << 11U;     // though foothill's kernel for it does
inline constexpr Traits kKeepsUniform = 1U << 12U;  // inputs that are each one value throughout give such a result

inline constexpr Traits kForeign = 1U << 13U;  // it is in none of the device's namespaces

}  // namespace trait

// A portability rule that an operator meets.
struct Limit {
  std::string_view rule;
  DTypes dtypes = kAnyDType;     // of its first operand
  std::string_view generations;  // all, unless it names some
};

// All that is known of an operator and that its schema does not say. Lists of names are as for listed().
struct OpRow {
  // "npu::npu_swiglu". It serves every overload, in place or not. A row of aten may go on with more base names.
  std::string_view names;
  const Formula* formula = &formulas::kElementwise;
  std::string_view hidden_writes;   // arguments that it writes, whatever its schema says
  std::string_view host_arguments;  // tensors that it takes from the host
  Indexing indexing = Indexing::none;
  Sync sync = Sync::never;
  Choosing choosing = Choosing::none;
  Traits traits = 0;
  std::array<Limit, 2> limits{};

  bool has(Traits any) const { return (traits & any) != 0; }
  bool is_priced_from_inside() const { return formula == &formulas::kFromInside; }
  // The first that it serves.
  std::string_view name() const { return names.substr(0, names.find(' ')); }
};

}  // namespace foothill
