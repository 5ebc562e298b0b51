#include "timeline/occupancy.h"

namespace foothill {

void Occupancy::add(Site site, std::int64_t bytes, std::int64_t reserved_bytes, Time now) {
  if (site >= accounts_.size()) accounts_.resize(site + 1);
  Account& account = accounts_[site];
  if (std::exchange(account.peak_bytes, peak_bytes_) != peak_bytes_) account.at_peak = account.now;
  account.now.bytes += bytes;
  account.now.blocks += bytes < 0 ? -1 : 1;
  bytes_ += bytes;
  if (bytes_ > peak_bytes_) {
    peak_bytes_ = bytes_;
    peak_time_ = now;
  }
  curve_.add({now, bytes_, bytes_, reserved_bytes});
}

std::vector<std::pair<Site, Occupancy::Holding>> Occupancy::at_peak() const {
  std::vector<std::pair<Site, Holding>> holdings;
  for (Site site = 0; site < accounts_.size(); ++site) {
    const Account& account = accounts_[site];
    const Holding& holding = account.peak_bytes == peak_bytes_ ? account.at_peak : account.now;
    if (holding.blocks > 0) holdings.emplace_back(site, holding);
  }
  return holdings;
}

}  // namespace foothill
