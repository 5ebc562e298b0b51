#include "tile/ir/scalars.h"

#include <stdexcept>
#include <string>

namespace foothill::tile {
namespace {

constexpr std::array<std::string_view, 10> kNames{"constant", "variable", "+", "*", "/", "%", "min", "max", "<", "=="};

Index apply(Form form, Index a, Index b) {
  using Wrapping = std::uint64_t;
  switch (form) {
    case Form::add:
      return static_cast<Index>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
    case Form::multiply:
      return static_cast<Index>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
    case Form::min:
      return std::min(a, b);
    case Form::max:
      return std::max(a, b);
    case Form::less:
      return a < b ? 1 : 0;
    case Form::equal:
      return a == b ? 1 : 0;
    default:
      if (b == 0) throw std::domain_error("a run-time integer is divided by zero");
      if (b == -1) return form == Form::divide ? apply(Form::multiply, a, b) : 0;  // which could trap
      return form == Form::divide ? a / b : a % b;
  }
}

}  // namespace

std::string_view name(Form form) { return kNames[static_cast<int>(form)]; }

Form form_named(std::string_view name) {
  const auto found = std::find(kNames.begin(), kNames.end(), name) - kNames.begin();
  if (found == std::ssize(kNames)) throw std::invalid_argument("no scalar operator " + std::string(name));
  return static_cast<Form>(found);
}

Index Scalars::evaluate(Index expression) {
  const auto& [form, left, right] = expressions_[expression];
  if (form == Form::constant) return left;
  if (form == Form::variable) return variables_[left];
  Known& known = known_[expression];
  if (known.epoch != epoch_) known = {epoch_, apply(form, evaluate(left), evaluate(right))};
  return known.value;
}

std::span<const Index> Scalars::evaluate(const std::vector<int>& expressions) {
  // Offsets and sizes are added to each other, which then cannot overflow.
  constexpr Index kLargest = Index{1} << 60;
  values_.clear();
  for (const int expression : expressions) values_.push_back(std::clamp(evaluate(expression), -kLargest, kLargest));
  return values_;
}

Range::Range(std::span<const Index> bounds) : start(bounds[0]), step(bounds[2]) {
  if (step == 0) throw std::domain_error("a loop's step is zero");
  count = std::max<Index>(0, step > 0 ? ceil_div(bounds[1] - start, step) : ceil_div(start - bounds[1], -step));
}

}  // namespace foothill::tile
