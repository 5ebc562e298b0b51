#pragma once

#include <span>
#include <string_view>

namespace foothill {

// What the specifications do not say. Costs inside a core are in cycles and rates are shares of a peak, so that
// they carry over to another chip. tools/fit_costs.py fits them, and rewrites the values here.
struct Constants {
  // Memory. A working set hits L2 half the time when it is `l2_usable` of its size.
  double l2_bytes_per_core_cycle = 63.2;
  double l2_usable = 1;

  double vector_startup_us = 1.24;
  double vector_ramp_us = 0.71;        // more, once every core has to start
  double vector_ramp_elements = 4590;  // which is from so many elements on
  double vector_efficiency = 0.0738;
  double vector_bandwidth = 0.762;
  double rowwise_efficiency = 0.0547;
  double reduction_us = 1.82;  // to combine the cores' parts

  double matmul_startup_us = 5.32;
  double matmul_ramp_us = 1.67;  // more, from 128 rows on
  double matmul_efficiency = 0.924;
  double matmul_bandwidth = 0.776;
  double matmul_feed_bytes_per_cycle = 118;  // from L2 into one core
  double matmul_exposed = 0.294;             // how far loading weights and arithmetic fail to overlap
  double warm_exposed = 0.353;               // the same for inputs and results
  double matmul_conflict = 0.658;            // the slow-down at the worst row stride
  double matmul_reread = 0.592;              // the share of the weights that each further tile of rows fetches again
  double reread_tiles = 5.25;                // up to so many

  double int8_startup_us = 12.8;
  double int8_efficiency = 0.857;
  double int8_bandwidth = 1;
  double int8_exposed = 0.746;
  double dequantise_cycles = 0.346;  // of a vector core, for each result
  double dequantise_exposed = 0.331;
  double quantise_ramp_us = 15.7;  // reached at 256 rows
  double quantise_row_cycles = 432;

  double grouped_startup_us = 9.11;
  double grouped_efficiency = 0.817;
  double grouped_bandwidth = 0.821;
  double grouped_int8_startup_us = 27.1;
  double grouped_int8_efficiency = 0.552;
  double grouped_int8_bandwidth = 0.885;
  double grouped_exposed = 0.0133;
  double grouped_reread = 0.654;
  double grouped_int8_reread = 0.479;
  double grouped_stride = 0.318;  // the slow-down for the widest matrices

  double attention_efficiency = 0.515;
  double attention_bandwidth = 0.5;
  double attention_tile_cycles = 6710;  // for each 128 queries of a head
  double attention_fill_cycles = 5650;  // more, until the cube and vector stages overlap
  double attention_fill_keys = 379;     // which they do from here on
  double attention_exposed = 0.427;

  double decode_efficiency = 0.369;
  double decode_bandwidth = 0.68;
  double decode_grouped_bandwidth = 0.568;  // where query heads share a key head
  double decode_l2_bandwidth = 0.885;       // as a share of the L2's own
  double decode_task_cycles = 3150;         // for each key head of each sequence
  double decode_row_cycles = 161;           // and each query that uses it
  double decode_exposed = 0.0842;

  // The host's part of a layer that a benchmark calls. No kernel's time includes it.
  double attention_call_us = 34;
  double decode_call_us = 36.9;
  double expert_call_us = 7.14;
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
