#include "machine/pinned.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "machine/mapping.h"
#include "machine/signals.h"

namespace foothill {
namespace {

// Each protected range splits a kernel mapping, and a process may have only some 65,000.
constexpr std::size_t kMaxProtected = 8192;
constexpr std::size_t kMaxWaiting = 256;

std::int64_t page_bytes() {
  static const std::int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

bool protect(const Footprint& pages, int protection) {
  return pages.empty() || mprotect(pointer_to(pages.start()), pages.extent(), protection) == 0;
}

bool spans_meet(const Footprint& a, const Footprint& b) { return a.start() < b.end() && b.start() < a.end(); }

}  // namespace

Pinned::Pinned(Catalog& catalog, Streams& streams)
    : streams_(streams),
      host_read_(catalog.define("host::read", "", {})),
      host_write_(catalog.define("host::write", "", {})),
      earlier_host_write_(catalog.define("host::earlier_write", "", {})) {}

Pinned::~Pinned() {
  abandon();
  for (const auto& [start, buffer] : buffers_) std::free(pointer_to(start));
}

Address Pinned::allocate(std::int64_t bytes, Site site) {
  // Whole pages, so that protecting one buffer never touches another.
  const Address start = address_of(std::aligned_alloc(page_bytes(), round_up(bytes, page_bytes())));
  if (start == 0)
    throw OutOfMemory("this host could not allocate " + std::to_string(bytes) + " bytes of pinned memory");
  buffers_[start] = {bytes, {++buffer_count_, start, kHost, site}};
  streams_.detector.add_region(start, bytes);
  return start;
}

// The real allocator keeps a freed buffer until its copies are over, so nothing can race with them.
void Pinned::free(Address start) {
  const Footprint whole(start, buffers_.at(start).bytes);
  for (auto at = first_reaching(start); at != armed_.end() && at->first < whole.end();) verify(disarm(at), kNoSite);
  std::erase_if(waiting_, [&](const Transfer& transfer) { return spans_meet(transfer.operand.footprint, whole); });
  streams_.detector.drop_region(start);
  buffers_.erase(start);
  std::free(pointer_to(start));
}

std::optional<Allocation> Pinned::find(Address address) const {
  const auto after = buffers_.upper_bound(address);
  if (after == buffers_.begin()) return std::nullopt;
  const auto& [start, buffer] = *std::prev(after);
  if (address >= start + round_up(buffer.bytes, page_bytes())) return std::nullopt;
  return buffer.allocation;
}

Pinned::Armed::iterator Pinned::first_reaching(Address address) {
  const auto after = armed_.upper_bound(address);
  if (after == armed_.begin()) return after;
  const Transfer& before = std::prev(after)->second;
  return address < std::max(before.operand.footprint.end(), before.pages.end()) ? std::prev(after) : after;
}

void Pinned::hold(const Footprint& footprint, Site site) {
  held_.push_back(footprint);
  for (auto at = first_reaching(footprint.start()); at != armed_.end() && at->first < footprint.end();) {
    Transfer transfer = disarm(at);
    if (verify(transfer, site)) waiting_.push_back(std::move(transfer));
    if (waiting_.size() > kMaxWaiting) waiting_.pop_front();
  }
}

void Pinned::unhold(const Footprint& footprint) {
  held_.erase(std::find(held_.begin(), held_.end(), footprint));
  rearm();
}

void Pinned::watch(const Operand& operand, Tick tick) {
  std::erase_if(waiting_, [&](const Transfer& older) {
    return older.tick.lane == tick.lane && (operand.writes() || !older.operand.writes()) &&
           covers(operand.footprint, older.operand.footprint);
  });
  waiting_.push_back({operand, tick, {}, 0});
}

void Pinned::rearm() {
  std::erase_if(waiting_, [&](const Transfer& transfer) { return streams_.order.host().covers(transfer.tick); });
  // Downloads first, since their guard catches reads as well as writes; then the newest.
  for (const bool downloads : {true, false}) {
    for (auto index = static_cast<std::ptrdiff_t>(waiting_.size()); index-- > 0;) {
      if (waiting_[index].operand.writes() == downloads && arm(waiting_[index]))
        waiting_.erase(waiting_.begin() + index);
    }
  }
}

bool Pinned::arm(Transfer& transfer) {
  const Footprint& bytes = transfer.operand.footprint;
  const auto next = first_reaching(bytes.start());
  if (next != armed_.end() && next->first < bytes.end()) return false;
  if (std::any_of(held_.begin(), held_.end(), [&](const Footprint& held) { return spans_meet(held, bytes); }))
    return false;

  const auto buffer = buffers_.find(transfer.operand.allocation.start);
  if (buffer == buffers_.end()) return true;
  const bool reaches_padding = bytes.end() == buffer->first + buffer->second.bytes;
  const Address first = round_up(bytes.start(), page_bytes());
  const Address last =
      reaches_padding ? round_up(bytes.end(), page_bytes()) : bytes.end() / page_bytes() * page_bytes();
  transfer.pages = {};
  if (bytes.contiguous() && first < last && armed_.size() < kMaxProtected && claim_faults()) {
    const Footprint pages(first, last - first);
    if (protect(pages, transfer.operand.writes() ? PROT_NONE : PROT_READ)) transfer.pages = pages;
  }
  transfer.checksum = checksum(transfer);
  armed_.emplace(bytes.start(), transfer);
  return true;
}

// Advances the iterator.
Pinned::Transfer Pinned::disarm(Armed::iterator& at) {
  Transfer transfer = std::move(at->second);
  at = armed_.erase(at);
  protect(transfer.pages, PROT_READ | PROT_WRITE);
  return transfer;
}

// Of the bytes of an upload that no protected page covers.
std::size_t Pinned::checksum(const Transfer& transfer) {
  if (transfer.operand.writes()) return 0;
  std::size_t sum = 0;
  const auto add = [&sum](Address start, Address end) {
    if (start < end) sum = sum * 31 + std::hash<std::string_view>{}({pointer_to(start), pointer_to(end)});
  };
  const Footprint& bytes = transfer.operand.footprint;
  if (transfer.pages.empty()) {
    bytes.each_run([&](Address start) { add(start, start + bytes.run()); });
  } else {
    add(bytes.start(), transfer.pages.start());
    add(transfer.pages.end(), bytes.end());
  }
  return sum;
}

bool Pinned::verify(const Transfer& transfer, Site site) {
  if (checksum(transfer) == transfer.checksum) return true;
  report(transfer, earlier_host_write_, Use::write, site);
  return false;
}

void Pinned::report(const Transfer& transfer, const Op& op, Use use, Site site) {
  Launch access;
  access.op = &op;
  access.stream = kHost;
  access.site = site;
  Operand& operand = access.operands.emplace_back(transfer.operand);
  operand.position = kResult;
  operand.use = use;
  streams_.touch(access);
}

void Pinned::settle(const Clock& over, Site site) {
  for (auto at = armed_.begin(); at != armed_.end();) {
    if (over.covers(at->second.tick)) {
      verify(disarm(at), site);
    } else {
      ++at;
    }
  }
}

void Pinned::verify_all() {
  for (auto& [start, transfer] : armed_) {
    if (!verify(transfer, kNoSite)) transfer.checksum = checksum(transfer);
  }
}

void Pinned::touch(const Launch& host_access) {
  if (!streams_.touch(host_access)) return;
  // The guard would only report the same thing again.
  for (const Operand& operand : host_access.operands) {
    if (operand.place != Place::pinned) continue;
    Footprint span = operand.footprint;
    if (operand.picks) span = {operand.allocation.start, buffers_.at(operand.allocation.start).bytes};
    const auto hit = [&](const Transfer& transfer) {
      return (operand.writes() || transfer.operand.writes()) && spans_meet(span, transfer.operand.footprint);
    };
    std::erase_if(waiting_, hit);
    for (auto at = first_reaching(span.start()); at != armed_.end() && at->first < span.end();) {
      if (hit(at->second)) {
        disarm(at);
      } else {
        ++at;
      }
    }
  }
}

void Pinned::fault(Address address, bool writes, Site site) {
  auto at = first_reaching(address);
  if (at == armed_.end() || at->first > address) return;  // another thread was first
  const Transfer transfer = disarm(at);
  const bool written = writes || !transfer.operand.writes();
  report(transfer, written ? host_write_ : host_read_, written ? Use::write : Use::read, site);
  std::erase_if(waiting_,
                [&](const Transfer& other) { return spans_meet(other.operand.footprint, transfer.operand.footprint); });
}

void Pinned::abandon() {
  for (auto at = armed_.begin(); at != armed_.end();) disarm(at);
  waiting_.clear();
}

}  // namespace foothill
