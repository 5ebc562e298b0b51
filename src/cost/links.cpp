#include "cost/links.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace foothill {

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
  return personal ? std::max(near, far) : near + far;
}

}  // namespace foothill
