#include <cmath>

#include "cost/fitted.h"

namespace foothill {
namespace {

constexpr double kQueryTile = 128;  // rows that an attention task takes
// sglang's pull request 33569 times a whole video at 1.44 times the speed with laser attention, on 2 cards and on 4.
// That gives this, if attention took four fifths of it.
constexpr double kLaserSpeed = 1.6;

}  // namespace

double Fitted::flops_per_pair() const {
  const Scores& s = work_.scores;
  return work_.cube_flops / std::max(1.0, s.sequences * s.heads * s.queries * s.visible_keys);
}

Price Fitted::attention() const {
  const Scores& s = work_.scores;
  const double rows = std::min(kQueryTile, std::ceil(s.queries / fractal()) * fractal());
  const double keys = s.visible_keys + (s.is_masked ? kQueryTile / 2 : 0);  // tiles on its edge are computed whole
  const double overhead =
      c_.attention_tile_cycles + c_.attention_fill_cycles * std::min(1.0, keys / c_.attention_fill_keys);
  const double efficiency =
      std::min(1.0, c_.attention_efficiency * (s.kernel == Scores::Kernel::laser ? kLaserSpeed : 1));
  const double task = rows * keys * flops_per_pair() * cores() / (cube_peak() * efficiency) +
                      cycles(overhead * (s.is_masked ? 1 : c_.attention_unmasked));
  const double tasks = s.sequences * s.heads * std::ceil(s.queries / kQueryTile);
  const double scale = work_.gradients > 0 ? c_.attention_backward : 1;
  Price price{.startup = c_.attention_startup_us * kMicro,
              .cube = std::max(1.0, tasks / cores()) * task * scale,
              .memory = memory(c_.attention_bandwidth),
              .call = c_.attention_call_us * kMicro};
  price.seconds = price.startup + overlapped(price.cube, price.memory, c_.attention_exposed);
  return price;
}

// A task takes all queries that share a key head. Long caches are split, so every core has work.
Price Fitted::decode() const {
  const Scores& s = work_.scores;
  const double rows = s.queries * s.heads / s.key_heads;
  const double tasks = s.sequences * s.key_heads;
  const double padded_flops = tasks * std::ceil(rows / fractal()) * fractal() * s.visible_keys * flops_per_pair();
  Price price{.startup = c_.decode_startup_us * kMicro,
              .cube = std::max(1.0, tasks / cores()) * cycles(c_.decode_task_cycles + c_.decode_row_cycles * rows) +
                      padded_flops / (cube_peak() * c_.decode_efficiency),
              .memory = memory(rows > 1 ? c_.decode_grouped_bandwidth : c_.decode_bandwidth, c_.decode_l2_bandwidth),
              .call = c_.decode_call_us * kMicro};
  price.seconds = price.startup + overlapped(price.cube, price.memory, c_.decode_exposed);
  return price;
}

}  // namespace foothill
