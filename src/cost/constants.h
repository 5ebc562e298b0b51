#pragma once

#include <span>
#include <string_view>

namespace foothill {

// What the specifications do not say. Costs inside a core are in cycles and rates are shares of a peak, so that
// they carry over to another chip. tools/fit_costs.py fits them, and rewrites the values here.
struct Constants {
  // Memory. A working set hits L2 half the time when it is `l2_usable` of its size.
  double l2_bytes_per_core_cycle = 82.1;
  double l2_usable = 1;

  double vector_startup_us = 1.57;
  double vector_ramp_us = 3;  // more, once every core has to start
  double vector_efficiency = 0.0714;
  double vector_bandwidth = 0.754;
  double rowwise_efficiency = 0.0496;
  double reduction_us = 4.15;  // to combine the cores' parts

  double matmul_startup_us = 5.52;
  double matmul_ramp_us = 1.42;  // more, from 128 rows on
  double matmul_efficiency = 0.947;
  double matmul_bandwidth = 0.81;
  double matmul_feed_bytes_per_cycle = 116;  // from L2 into one core
  double matmul_exposed = 0.596;             // how far loading weights and arithmetic fail to overlap
  double warm_exposed = 0.64;                // the same for inputs and results
  double matmul_conflict = 0.411;            // the slow-down at the worst row stride

  double int8_startup_us = 12.7;
  double int8_efficiency = 0.853;
  double int8_bandwidth = 1;
  double int8_exposed = 0.81;
  double dequantise_cycles = 0.341;  // of a vector core, for each result
  double dequantise_exposed = 0.339;
  double quantise_ramp_us = 16.2;  // reached at 256 rows
  double quantise_row_cycles = 452;

  double grouped_startup_us = 6.87;
  double grouped_efficiency = 0.574;
  double grouped_bandwidth = 0.796;
  double grouped_int8_startup_us = 26.4;
  double grouped_int8_efficiency = 0.593;
  double grouped_int8_bandwidth = 0.962;
  double grouped_exposed = 0.451;

  double attention_efficiency = 0.516;
  double attention_bandwidth = 0.501;
  double attention_tile_cycles = 6720;  // for each 128 queries of a head
  double attention_fill_cycles = 5640;  // more, until the cube and vector stages overlap
  double attention_fill_keys = 378;     // which they do from here on
  double attention_exposed = 0.455;

  double decode_efficiency = 0.372;
  double decode_bandwidth = 0.68;
  double decode_grouped_bandwidth = 0.569;  // where query heads share a key head
  double decode_l2_bandwidth = 0.683;       // as a share of the L2's own
  double decode_task_cycles = 3140;         // for each key head of each sequence
  double decode_row_cycles = 162;           // and each query that uses it
  double decode_exposed = 0.0911;

  // The host's part of a layer that a benchmark calls. No kernel's time includes it.
  double attention_call_us = 34.1;
  double decode_call_us = 37;
  double expert_call_us = 3.11;
};

// A constant, and the range in which it makes physical sense.
struct Knob {
  std::string_view name;
  double Constants::*value;
  double lowest;
  double highest;
};

std::span<const Knob> knobs();

}  // namespace foothill
