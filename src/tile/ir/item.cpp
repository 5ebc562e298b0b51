#include "tile/ir/item.h"

#include <algorithm>
#include <array>
#include <ostream>
#include <stdexcept>

namespace foothill::tile {
namespace {

constexpr std::array<std::string_view, 19> kNames{"DT_INT4",    "DT_INT8",    "DT_INT16",   "DT_INT32",  "DT_INT64",
                                                  "DT_UINT8",   "DT_UINT16",  "DT_UINT32",  "DT_UINT64", "DT_BOOL",
                                                  "DT_FP16",    "DT_BF16",    "DT_FP32",    "DT_DOUBLE", "DT_FP8",
                                                  "DT_FP8E4M3", "DT_FP8E5M2", "DT_FP8E8M0", "DT_HF8"};

}  // namespace

std::string_view name(Item item) { return kNames[static_cast<int>(item)]; }

std::string names(Items set) {
  std::string listed;
  for (std::size_t at = 0; at < kNames.size(); ++at) {
    if (among(static_cast<Item>(at), set)) listed.append(listed.empty() ? "" : ", ").append(kNames[at]);
  }
  return listed;
}

Item item_named(std::string_view name) {
  const auto found = std::find(kNames.begin(), kNames.end(), name) - kNames.begin();
  if (found == std::ssize(kNames)) throw std::invalid_argument(std::string(name) + " is not a type of A2 or A3 chips");
  return static_cast<Item>(found);
}

std::ostream& operator<<(std::ostream& out, Item item) { return out << name(item); }

}  // namespace foothill::tile
