#include "timeline/journal.h"

#include <istream>
#include <ostream>
#include <stdexcept>
#include <type_traits>

namespace foothill {
namespace {

template <typename Item>
void write_all(std::ostream& file, const std::vector<Item>& items) {
  static_assert(std::is_trivially_copyable_v<Item>);
  const std::size_t count = items.size();
  file.write(reinterpret_cast<const char*>(&count), sizeof count);
  file.write(reinterpret_cast<const char*>(items.data()), static_cast<std::streamsize>(count * sizeof(Item)));
}

template <typename Item>
void read_all(std::istream& file, std::vector<Item>& items) {
  std::size_t count = 0;
  if (file.read(reinterpret_cast<char*>(&count), sizeof count)) items.resize(count);
  file.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(items.size() * sizeof(Item)));
  if (!file) throw std::runtime_error("the journal is incomplete");
}

}  // namespace

void write(std::ostream& file, const Journal& journal) {
  write_all(file, journal.entries);
  write_all(file, journal.touches);
  write_all(file, journal.missed);
}

Journal read_journal(std::istream& file) {
  Journal journal;
  read_all(file, journal.entries);
  read_all(file, journal.touches);
  read_all(file, journal.missed);
  return journal;
}

}  // namespace foothill
