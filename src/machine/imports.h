#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>

namespace foothill {

// Makes every library that is loaded call these functions, in place of those that it imports by these names.
// The library that holds them keeps the originals. Libraries that are loaded later need another call, which
// costs nothing where there are none.
class Redirection {
 public:
  explicit Redirection(std::map<std::string, void*, std::less<>> functions) : functions_(std::move(functions)) {}

  void apply();

 private:
  std::map<std::string, void*, std::less<>> functions_;
  std::mutex mutex_;
  std::set<std::pair<std::int64_t, std::string>> done_;  // libraries, by address and name
  unsigned long long loads_ = 0;
};

}  // namespace foothill
