#include "machine/visible.h"

#include <cstdlib>
#include <numeric>
#include <sstream>
#include <string>

namespace foothill {

std::vector<int> visible_devices(int installed) {
  const char* text = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
  std::vector<int> ids(text == nullptr ? installed : 0);
  std::iota(ids.begin(), ids.end(), 0);
  std::istringstream items(text == nullptr ? "" : text);
  for (std::string item; std::getline(items, item, ',');) {
    std::istringstream words(item);
    int id = -1;
    if (!(words >> id) || !(words >> std::ws).eof() || id < 0 || id >= installed) break;
    if (!ids.empty() && id <= ids.back()) return {};
    ids.push_back(id);
  }
  return ids;
}

}  // namespace foothill
