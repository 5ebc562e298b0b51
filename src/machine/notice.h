#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "check/race.h"

namespace foothill {

// Something that happened, for a listener in Python.
struct Notice {
  std::string_view what;
  std::vector<std::int64_t> subjects;  // addresses, and handles of streams and events
  Site site = kNoSite;
  std::optional<Race> race;
  std::optional<Access> use;
};

// Notices wait here until the machine is unlocked, since a listener may call back into it.
struct Outbox {
  bool open = false;
  std::vector<Notice> notices;

  void post(std::string_view what, std::initializer_list<std::int64_t> subjects, Site site = kNoSite) {
    if (open) notices.push_back({what, subjects, site, {}, {}});
  }
  void post(const std::vector<Race>& races) {
    if (!open) return;
    for (const Race& race : races) notices.push_back({"race", {}, kNoSite, race, {}});
  }
  void post(const std::vector<Access>& unrecorded_uses) {
    if (!open) return;
    for (const Access& use : unrecorded_uses) notices.push_back({"unrecorded_use", {}, kNoSite, {}, use});
  }
};

}  // namespace foothill
