#include "machine/pinned.h"

#include "machine/signals.h"

namespace foothill {
namespace {

// Each protected range splits a kernel mapping, and a process may have only some 65,000. With more copies
// in flight than this, all pinned memory is protected alike after every so many changes, which joins them again.
constexpr std::size_t kCrowd = 4096;

Pages::User user_of(bool is_download) { return is_download ? Pages::User::download : Pages::User::upload; }

}  // namespace

Pinned::Pinned(Catalog& catalog, Streams& streams)
    : streams_(streams),
      host_read_(catalog.define("host::read", "", {})),
      host_write_(catalog.define("host::write", "", {})) {}

Address Pinned::allocate(std::int64_t bytes, Site site) {
  std::unique_ptr<Pages> pages;
  try {
    pages = std::make_unique<Pages>(bytes);
  } catch (const OutOfMemory&) {
    throw OutOfMemory("this host could not allocate " + std::to_string(bytes) + " bytes of pinned memory");
  }
  const Address start = pages->start();
  buffers_.emplace(start, Buffer{std::move(pages), {++buffer_count_, start, kHost, site}});
  streams_.detector.add_region(start, bytes);
  return start;
}

// The real allocator keeps a freed buffer until its copies are over, so nothing can race with them.
void Pinned::free(Address start) {
  for (const auto& [first_byte, key] : buffers_.at(start).transfers) transfers_.erase(key);
  streams_.detector.drop_region(start);
  buffers_.erase(start);
}

std::optional<Allocation> Pinned::find(Address address) const {
  const auto after = buffers_.upper_bound(address);
  if (after == buffers_.begin() || address >= std::prev(after)->second.pages->end()) return std::nullopt;
  return std::prev(after)->second.allocation;
}

Pinned::Buffer* Pinned::buffer_at(Address address) {
  const auto allocation = find(address);
  return allocation ? &buffers_.at(allocation->start) : nullptr;
}

void Pinned::count(Buffer& buffer, const Footprint& span, Pages::User user, int change) {
  buffer.pages->count(span, user, change);
  if (!heeds_faults()) return;
  has_lapsed_ |= !buffer.pages->protect_as_needed(span);
  const bool blankets = transfers_.size() > kCrowd / (is_blanketed_ ? 2 : 1);
  if (blankets ? ++changes_ % kCrowd != 0 : !is_blanketed_) return;
  is_blanketed_ = blankets;
  for (auto& [start, each] : buffers_) {
    Pages& pages = *each.pages;
    has_lapsed_ |= !(blankets ? pages.protect_all_but_held() : pages.protect_as_needed({start, pages.end() - start}));
  }
}

std::vector<Pinned::Key> Pinned::starting_in(const Buffer& buffer, Address from, Address to) {
  std::vector<Key> keys;
  for (auto at = buffer.transfers.lower_bound({from, {}}); at != buffer.transfers.end() && at->first < to; ++at)
    keys.push_back(at->second);
  return keys;
}

void Pinned::watch(const Operand& operand, Tick tick) {
  const Footprint& bytes = operand.footprint;
  Buffer* buffer = buffer_at(bytes.start());
  const Key key{tick.lane, tick.count, bytes.start()};
  if (buffer == nullptr || transfers_.contains(key)) return;
  claim_faults();
  const std::vector<Key> older = starting_in(*buffer, bytes.start(), bytes.end());
  transfers_.emplace(key, Transfer{bytes, operand.writes()});
  buffer->transfers.emplace(bytes.start(), key);
  buffer->longest = std::max(buffer->longest, bytes.extent());
  count(*buffer, bytes, user_of(operand.writes()), 1);
  // One that ends no later, and guards against no more, needs no watch of its own.
  for (const Key& other : older) {
    const Transfer& transfer = transfers_.at(other);
    if (std::get<0>(other) == tick.lane && (operand.writes() || !transfer.is_download) && covers(bytes, transfer.bytes))
      drop(other);
  }
}

void Pinned::drop(const Key& key) {
  const Transfer transfer = transfers_.extract(key).mapped();
  Buffer& buffer = *buffer_at(transfer.bytes.start());
  buffer.transfers.erase({transfer.bytes.start(), key});
  if (buffer.transfers.empty()) buffer.longest = 0;
  count(buffer, transfer.bytes, user_of(transfer.is_download), -1);
}

void Pinned::settle() {
  for (auto at = transfers_.begin(); at != transfers_.end();) {
    const Key key = at->first;
    const Tick tick{std::get<0>(key), std::get<1>(key)};
    if (streams_.order.host().covers(tick)) {
      ++at;
      drop(key);
    } else {
      at = transfers_.lower_bound({tick.lane + 1, 0, 0});  // a stream's copies end in order
    }
  }
}

void Pinned::hold(const Footprint& bytes) {
  if (Buffer* buffer = buffer_at(bytes.start())) count(*buffer, bytes, Pages::User::holder, 1);
}

void Pinned::unhold(const Footprint& bytes) {
  if (Buffer* buffer = buffer_at(bytes.start())) count(*buffer, bytes, Pages::User::holder, -1);
}

std::vector<Pinned::Key> Pinned::racing_with(const Footprint& bytes, bool writes) {
  const Buffer* buffer = buffer_at(bytes.start());
  if (buffer == nullptr) return {};
  std::vector<Key> keys = starting_in(*buffer, bytes.start() - buffer->longest, bytes.end());
  std::erase_if(keys, [&](const Key& key) {
    const Transfer& transfer = transfers_.at(key);
    return !(writes || transfer.is_download) || !overlap(transfer.bytes, bytes);
  });
  return keys;
}

bool Pinned::is_busy(const Footprint& bytes, bool writes) { return !racing_with(bytes, writes).empty(); }

void Pinned::touch(const Launch& host_access) {
  if (!streams_.touch(host_access)) return;
  // A copy that has been raced with once would only be reported again for each element.
  for (const Operand& operand : host_access.operands) {
    if (operand.place != Place::pinned) continue;
    for (const std::int64_t pick : operand.picks ? *operand.picks : std::vector<std::int64_t>{0}) {
      for (const Key& key : racing_with(operand.footprint.shifted(pick), operand.writes())) drop(key);
    }
  }
}

void Pinned::touch(const Footprint& bytes, bool writes, Site site) {
  Launch access{.op = writes ? &host_write_ : &host_read_, .stream = kHost, .site = site};
  Operand& operand = access.operands.emplace_back();
  operand.use = writes ? Use::write : Use::read;
  operand.place = Place::pinned;
  operand.footprint = bytes;
  operand.allocation = find(bytes.start()).value_or(Allocation{});
  touch(access);
}

void Pinned::unwatch(const Footprint& span) {
  const Buffer* buffer = buffer_at(span.start());
  if (buffer == nullptr) return;
  const Footprint pages = Pages::round_out(span);
  for (const Key& key : starting_in(*buffer, pages.start() - buffer->longest, pages.end())) {
    if (transfers_.at(key).bytes.end() <= pages.start()) continue;
    has_lapsed_ = true;
    drop(key);
  }
}

void Pinned::abandon() {
  transfers_.clear();
  is_blanketed_ = false;
  for (auto& [start, buffer] : buffers_) {
    buffer.transfers.clear();
    buffer.pages->forget_users();
  }
}

}  // namespace foothill
