#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "tile/ir/dims.h"

// Run-time integers.
namespace foothill::tile {

enum class Form : std::uint8_t { constant, variable, add, multiply, divide, modulo, min, max, less, equal };

std::string_view name(Form form);
Form form_named(std::string_view name);

// `left` is the constant, the variable, or like `right` an earlier expression.
struct Expression {
  Form form = Form::constant;
  Index left = 0;
  Index right = 0;
};

// The variables of one thread of control.
class Scalars {
 public:
  Scalars(std::span<const Expression> expressions, int variables)
      : expressions_(expressions), variables_(variables), known_(expressions.size()) {}

  void set(int variable, Index value) {
    variables_[variable] = value;
    ++epoch_;
  }
  // Throws std::domain_error on a division by zero.
  Index evaluate(Index expression);
  // Good until the next call.
  std::span<const Index> evaluate(const std::vector<int>& expressions);

 private:
  struct Known {
    Index epoch = 0;
    Index value = 0;
  };

  std::span<const Expression> expressions_;
  std::vector<Index> variables_;
  std::vector<Known> known_;  // so that a shared term is evaluated once
  std::vector<Index> values_;
  Index epoch_ = 1;
};

// A loop's indices, from its start, stop and step.
struct Range {
  explicit Range(std::span<const Index> bounds);
  Index operator[](Index iteration) const { return start + iteration * step; }

  Index start;
  Index step;
  Index count;
};

}  // namespace foothill::tile
