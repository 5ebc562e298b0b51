#include "machine/pages.h"

#include <sys/mman.h>

#include <utility>

namespace foothill {
namespace {

constexpr int kOpen = PROT_READ | PROT_WRITE;

}  // namespace

Pages::Pages(std::int64_t bytes)
    : mapping_(round_up(bytes, page_bytes())), pages_(mapping_.bytes() / page_bytes(), {.protection = kOpen}) {}

Footprint Pages::round_out(const Footprint& span) {
  const Address first = span.start() / page_bytes() * page_bytes();
  return {first, round_up(span.end(), page_bytes()) - first};
}

std::pair<std::size_t, std::size_t> Pages::indices(const Footprint& span) const {
  const auto index = [&](Address address) { return (std::clamp(address, start(), end()) - start()) / page_bytes(); };
  const Footprint whole = round_out(span);
  return {index(whole.start()), index(whole.end())};
}

void Pages::count(const Footprint& span, User user, int change) {
  for (auto [index, last] = indices(span); index < last; ++index)
    pages_[index].users[static_cast<std::size_t>(user)] += change;
}

template <typename Wanted>
bool Pages::protect(const Footprint& span, Wanted wanted) {
  bool done = true;
  for (auto [index, last] = indices(span); index < last;) {
    const std::size_t first = index;
    const int protection = wanted(pages_[first].users);
    bool changes = false;
    for (; index < last && wanted(pages_[index].users) == protection; ++index)
      changes |= std::exchange(pages_[index].protection, protection) != protection;
    const auto offset = [](std::size_t pages) { return static_cast<std::int64_t>(pages) * page_bytes(); };
    if (changes) done &= mprotect(pointer_to(start() + offset(first)), offset(index - first), protection) == 0;
  }
  return done;
}

bool Pages::protect_as_needed(const Footprint& span) {
  return protect(span, [](const auto& users) {
    const auto [uploads, downloads, holders] = users;
    if (holders > 0 || uploads + downloads == 0) return kOpen;
    return downloads > 0 ? PROT_NONE : PROT_READ;
  });
}

bool Pages::protect_all_but_held() {
  return protect({start(), mapping_.bytes()}, [](const auto& users) { return users.back() > 0 ? kOpen : PROT_NONE; });
}

void Pages::forget_users() {
  for (Page& page : pages_) page.users = {};
  protect_as_needed({start(), mapping_.bytes()});
}

}  // namespace foothill
