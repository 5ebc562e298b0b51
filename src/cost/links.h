#pragma once

#include <string_view>

#include "launch/chip.h"
#include "ops/work.h"

namespace foothill {

// One tier of the interconnect, as a group of ranks sees it.
struct Link {
  double bytes_per_second = 0;  // one way, for each rank
  double latency_seconds = 0;
};

struct Transfer {
  double seconds = 0;
  std::string_view algorithm;
};

// The faster algorithm for an exchange that stays on one tier.
Transfer transfer(const Traffic& traffic, const Link& link);

// The tier inside a server. On a full mesh a group has only the wires that join its own members.
Link server_link(const Chip& chip, int ranks);
Link network_link(const Chip& chip);

// How a group lies over servers.
struct Spread {
  int inside = 1;  // the most ranks in one
  int servers = 1;
};

Spread spread_of(const Traffic& traffic, const Chip& chip);

// Over all tiers: ranks exchange within each server, then each with its like in the other servers.
double link_seconds(const Traffic& traffic, const Chip& chip);

struct Exchange {
  double startup = 0;
  double seconds = 0;  // after it
};

// As measured, where the chip's series was; and otherwise from its figures alone.
Exchange exchange_of(const Traffic& traffic, const Chip& chip, const Constants& constants);

}  // namespace foothill
