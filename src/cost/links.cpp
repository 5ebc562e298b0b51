#include "cost/links.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace foothill {
namespace {

// The vector cores move a message if each rank's share is under these. They are read off the measured steps.
constexpr double kSmallShareBytes = 2 << 20;
constexpr double kSmallGatheredShare = 0.5;
constexpr double kSmallShareBetweenServers = 1. / 8;

bool is_small(const Traffic& traffic, const Spread& spread) {
  const double limit = kSmallShareBytes * (traffic.collective == Collective::all_gather ? kSmallGatheredShare : 1) *
                       (spread.servers > 1 ? kSmallShareBetweenServers : 1);
  return traffic.bytes / traffic.ranks < limit;
}

// Small messages start within microseconds, and move faster the more peers there are, as each gets a core. Large ones
// go through the host's algorithms, which take some 100 us to start.
Exchange two_regimes(const Traffic& traffic, const Chip& chip, const Constants& c) {
  const Spread spread = spread_of(traffic, chip);
  const double peers = spread.inside - 1;
  const double least = chip.collective_startup_seconds * c.switch_startup;
  const double startup = least + c.switch_peer_latency * (peers * chip.link_latency_seconds +
                                                          std::log2(spread.servers) * chip.network_latency_seconds / 2);
  Traffic empty = traffic;
  empty.bytes = 0;
  const double moving = link_seconds(traffic, chip) - link_seconds(empty, chip);
  const bool sums = traffic.collective == Collective::all_reduce || traffic.collective == Collective::reduce_scatter;
  const double rate = c.switch_rate * (traffic.ranks == 2 ? c.switch_pair_rate : 1) * (sums ? c.switch_reduce_rate : 1);
  if (traffic.collective == Collective::all_to_all) {
    return {least + c.switch_all_to_all_us * std::log2(traffic.ranks) * 1e-6,
            moving / (rate * c.switch_all_to_all_rate)};
  }
  if (is_small(traffic, spread))
    return {startup, moving / std::min(rate, c.switch_small_rate * std::sqrt(traffic.ranks - 1))};
  const double large = (c.switch_large_us + c.switch_level_us * std::log2(traffic.ranks / 2.0)) * 1e-6;
  // The longer the bytes take, the more of the start-up they hide.
  return {std::hypot(large, moving / rate) - moving / rate, moving / rate};
}

}  // namespace

Transfer transfer(const Traffic& traffic, const Link& link) {
  if (traffic.ranks < 2) return {0, "none"};
  const double others = traffic.ranks - 1;
  const double levels = std::log2(traffic.ranks);
  const double whole = traffic.bytes / link.bytes_per_second;
  const double shares = whole * others / traffic.ranks;
  switch (traffic.collective) {
    case Collective::all_reduce: {
      const double ring = 2 * (others * link.latency_seconds + shares);
      const double tree = 2 * (levels * link.latency_seconds + whole);
      return ring <= tree ? Transfer{ring, "ring"} : Transfer{tree, "tree"};
    }
    case Collective::broadcast:
    case Collective::send:
      return {std::ceil(levels) * link.latency_seconds + whole, "tree"};
    default:
      return {std::min(others, levels) * link.latency_seconds + shares, others <= levels ? "ring" : "recursive"};
  }
}

Link server_link(const Chip& chip, int ranks) {
  const double wires = chip.full_mesh && chip.server_devices > 1 ? (ranks - 1.0) / (chip.server_devices - 1) : 1;
  return {chip.link_bytes_per_second * chip.link_efficiency * wires, chip.link_latency_seconds};
}

Link network_link(const Chip& chip) {
  return {chip.network_bytes_per_second * chip.link_efficiency, chip.network_latency_seconds};
}

Spread spread_of(const Traffic& traffic, const Chip& chip) {
  if (!traffic.members) {
    const int inside = std::clamp(chip.server_devices / traffic.stride, 1, std::max(1, traffic.ranks));
    return {inside, (traffic.ranks + inside - 1) / inside};
  }
  std::map<int, int> by_server;
  int inside = 1;
  for (const int device : *traffic.members) inside = std::max(inside, ++by_server[device / chip.server_devices]);
  return {inside, static_cast<int>(by_server.size())};
}

double link_seconds(const Traffic& traffic, const Chip& chip) {
  if (traffic.ranks < 2) return 0;
  const Spread spread = spread_of(traffic, chip);
  Traffic inside{traffic.collective, traffic.bytes, spread.inside};
  Traffic between{traffic.collective, traffic.bytes, spread.servers};
  // Every rank of an all-to-all has its own data for the other servers, and both tiers carry it at once.
  const bool personal = traffic.collective == Collective::all_to_all;
  if (personal) inside.bytes /= between.ranks;
  // Of what is reduced or gathered, each rank takes only its share to the other servers.
  const bool whole = personal || traffic.collective == Collective::broadcast || traffic.collective == Collective::send;
  if (!whole) between.bytes /= inside.ranks;
  const double near = transfer(inside, server_link(chip, inside.ranks)).seconds;
  const double far = transfer(between, network_link(chip)).seconds;
  // On a pod's switch, both go through one port.
  return personal && !chip.generation->has_quick_collectives ? std::max(near, far) : near + far;
}

Exchange exchange_of(const Traffic& traffic, const Chip& chip, const Constants& constants) {
  if (chip.flat || !chip.generation->is_measured || traffic.ranks < 2)
    return {chip.collective_startup_seconds, link_seconds(traffic, chip)};
  if (chip.generation->has_quick_collectives) return two_regimes(traffic, chip, constants);
  return {chip.collective_startup_seconds * constants.mesh_startup, link_seconds(traffic, chip) / constants.mesh_rate};
}

}  // namespace foothill
