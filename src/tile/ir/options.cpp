#include "tile/ir/options.h"

#include <ostream>
#include <stdexcept>
#include <string>

#include "launch/names.h"

namespace foothill::tile {
namespace {

constexpr Named<Index Options::*> kNumbers[]{{&Options::axis, "axis"},
                                             {&Options::count, "count"},
                                             {&Options::copies, "copies"},
                                             {&Options::combines_axis, "combines_axis"},
                                             {&Options::descending, "descending"},
                                             {&Options::combine, "combine"},
                                             {&Options::unordered, "unordered"},
                                             {&Options::upper, "upper"},
                                             {&Options::rounding, "rounding"},
                                             {&Options::saturates, "saturates"},
                                             {&Options::is_integer, "is_integer"},
                                             {&Options::integer, "integer"},
                                             {&Options::transposes_left, "transposes_left"},
                                             {&Options::transposes_right, "transposes_right"},
                                             {&Options::has_bias, "has_bias"},
                                             {&Options::has_scales, "has_scales"},
                                             {&Options::has_epilogue, "has_epilogue"},
                                             {&Options::groups, "groups"},
                                             {&Options::is_normal, "is_normal"},
                                             {&Options::key, "key"},
                                             {&Options::counter_low, "counter_low"},
                                             {&Options::counter_high, "counter_high"},
                                             {&Options::submits_first, "submits_first"},
                                             {&Options::is_parallel, "is_parallel"}};
constexpr Named<std::vector<Index> Options::*> kLists[]{
    {&Options::unrolls, "unrolls"}, {&Options::axes, "axes"},       {&Options::before, "before"},
    {&Options::after, "after"},     {&Options::strides, "strides"}, {&Options::dilations, "dilations"}};

template <typename Member>
Member found(std::optional<Member> member, std::string_view name) {
  if (!member) throw std::invalid_argument("no tile operator has the option " + std::string(name));
  return *member;
}

}  // namespace

void Options::set(std::string_view name, Index number) { this->*found(named_in(kNumbers, name), name) = number; }

void Options::set(std::string_view name, std::vector<Index> numbers) {
  this->*found(named_in(kLists, name), name) = std::move(numbers);
}

std::ostream& operator<<(std::ostream& out, const Options& options) {
  for (const auto& [member, name] : kNumbers) {
    if (options.*member != 0) out << ' ' << name << '=' << options.*member;
  }
  for (const auto& [member, name] : kLists) {
    const std::vector<Index>& numbers = options.*member;
    if (!numbers.empty()) out << ' ' << name;
    for (std::size_t at = 0; at < numbers.size(); ++at) out << (at == 0 ? '=' : ',') << numbers[at];
  }
  return out;
}

}  // namespace foothill::tile
