#include "timeline/occupancy.h"

namespace foothill {
namespace {

void count(Occupancy::Holding& holding, std::int64_t bytes) {
  holding.bytes += bytes;
  holding.blocks += bytes < 0 ? -1 : 1;
}

}  // namespace

Occupancy::Account& Occupancy::account_of(Owner owner) {
  Account& account = accounts_[owner];
  if (std::exchange(account.peak_bytes, peak_bytes_) != peak_bytes_) account.at_peak = account.now;
  return account;
}

void Occupancy::add(Owner owner, std::uint64_t allocation, std::int64_t bytes, std::int64_t reserved_bytes, Time now) {
  count(account_of(owner).now, bytes);
  bytes_ += bytes;
  if (bytes_ > peak_bytes_) {
    peak_bytes_ = bytes_;
    peak_time_ = now;
    peak_allocation_ = allocation;
  }
  curve_.add({now, bytes_, bytes_, reserved_bytes});
}

void Occupancy::recast(Owner owner, std::uint64_t allocation, std::int64_t bytes, Role role) {
  for (const auto& [whose, change] : {std::pair(owner, -bytes), std::pair(Owner{owner.site, role}, bytes)}) {
    Account& account = account_of(whose);
    count(account.now, change);
    if (allocation <= peak_allocation_) count(account.at_peak, change);
  }
}

std::vector<std::pair<Occupancy::Owner, Occupancy::Holding>> Occupancy::at_peak() const {
  std::vector<std::pair<Owner, Holding>> holdings;
  for (const auto& [owner, account] : accounts_) {
    const Holding& holding = account.peak_bytes == peak_bytes_ ? account.at_peak : account.now;
    if (holding.blocks > 0) holdings.emplace_back(owner, holding);
  }
  std::ranges::sort(holdings, {}, &std::pair<Owner, Holding>::first);
  return holdings;
}

}  // namespace foothill
