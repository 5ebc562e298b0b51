#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "check/race.h"
#include "check/rules.h"
#include "launch/time.h"

namespace foothill {

// Something that is wrong with a program. Its rule gives its kind and its severity.
struct Finding {
  struct Place {
    std::string_view role;  // "at", or where there are several, what happened there
    Site site = kNoSite;
    std::optional<Access> access;
  };

  const Rule* rule = nullptr;
  std::vector<Place> places;
  std::string op;
  std::string detail;         // what the finder saw
  std::string remedy;         // where the finder knows a closer one than the rule
  std::uint64_t episode = 0;  // of a race
  Time time{};                // on the host, when it was first met
  std::uint64_t count = 1;
  // Of a missing record_stream: whether the next launch of the block's own stream always came after the use.
  enum class Sequel : std::uint8_t { none, ordered, unordered };
  Sequel sequel = Sequel::none;

  std::string_view fix() const { return remedy.empty() ? rule->remedy : remedy; }
};

Finding finding_of(const Race& race);
// Memory that its own stream may hand out again while `use` is pending on another.
Finding missing_record_stream(const Access& use, Site freed);

// One of each, in the order of discovery.
class Findings {
 public:
  // Returns its index.
  std::size_t add(Finding finding, Time now);
  void note_sequel(std::size_t index, Finding::Sequel sequel) {
    all_[index].sequel = std::max(all_[index].sequel, sequel);
  }

  const std::vector<Finding>& all() const { return all_; }
  // Repeated ones included.
  std::uint64_t total() const { return total_; }

 private:
  using Origin = std::tuple<Site, std::uint32_t, Site>;  // and of an access, its operator and replay site
  using Key = std::tuple<const Rule*, std::vector<Origin>, std::string, std::string>;

  std::vector<Finding> all_;
  std::map<Key, std::size_t> index_;
  std::uint64_t total_ = 0;
};

}  // namespace foothill
