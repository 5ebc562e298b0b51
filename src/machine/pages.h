#pragma once

#include <cstdint>
#include <vector>

#include "machine/mapping.h"

namespace foothill {

// Whole pages of host memory, each protected against what would race with the copies that use it.
//
// A page may be protected more strictly than that: a harmless touch then faults once, and relaxes it.
class Pages {
 public:
  enum class User : std::uint8_t { upload, download, holder };  // a holder keeps the page open, whatever else uses it

  explicit Pages(std::int64_t bytes);

  Address start() const { return mapping_.start(); }
  Address end() const { return mapping_.start() + mapping_.bytes(); }

  // Counts a user in (+1) or out (-1) of the pages that the span reaches.
  void count(const Footprint& span, User user, int change);
  // Each returns false if the kernel refused.
  bool protect_as_needed(const Footprint& span);
  bool protect_all_but_held();
  void forget_users();

  // The span, rounded out to pages.
  static Footprint round_out(const Footprint& span);

 private:
  struct Page {
    std::array<std::int32_t, 3> users{};  // by User
    int protection;
  };

  std::pair<std::size_t, std::size_t> indices(const Footprint& span) const;
  template <typename Wanted>
  bool protect(const Footprint& span, Wanted wanted);

  Mapping mapping_;
  std::vector<Page> pages_;
};

}  // namespace foothill
