#pragma once

#include <span>
#include <string>

namespace foothill {

// How quickly one sort of vector kernel works.
struct Pace {
  double startup_us = 0;  // on one core
  double op_cost = 0;     // of an operation, as a multiple of its time at the peak rate
  double row_cycles = 0;  // more, for each row
};

// What the specifications do not say. Costs inside a core are in cycles and rates are shares of a peak, so that
// they carry over to another chip. Their values are in constants.cpp.
struct Constants {
  // Memory. Where nothing follows L2, a working set hits it half the time when it is `l2_usable` of its size.
  double l2_bytes_per_core_cycle;
  double l2_usable;

  double vector_bandwidth;
  double vector_l2_bytes_per_cycle;  // into or out of one core
  double vector_warm_share;          // where nothing follows L2: of the bytes that would fit, those that are there
  double vector_ramp;                // how much longer the start-up is once every core has to start
  double vector_exposed;             // how far arithmetic and memory fail to overlap
  double ai_cpu_element_ns;

  // Element by element.
  Pace stream;
  Pace polynomial;  // GELU
  Pace series;      // Mish, sine
  Pace broadcast;   // a row is a stretch that no operand breaks
  Pace wide;        // 64-bit integers
  Pace lists;
  Pace fused;
  // Along rows. Across another axis than the last, a row is one step along it.
  Pace norm;
  Pace group_norm;
  Pace quantised_norm;
  Pace quantise;
  Pace softmax;
  Pace softmax_across;
  Pace gating;
  Pace reduction;
  Pace argmax;
  Pace argmax_across;
  Pace sort;
  Pace scan;
  Pace loss;
  // By indices: of whole rows, or of single elements.
  Pace lookup;
  Pace index;
  Pace add_rows;
  Pace gather;
  Pace scatter;
  Pace scalar;  // one element at a time
  // Rearranging.
  Pace transpose;
  Pace strided;  // whole rows
  Pace layout;   // to and from blocks of channels
  Pace groups;   // grouped filters, into blocks with zeros between them
  Pace realign;  // a matrix whose rows are no multiple of 32 bytes
  // Windows.
  Pace window;
  Pace volume;

  double matmul_startup_us;
  double matmul_ramp_us;  // more, from 128 rows on
  double matmul_efficiency;
  double matmul_bandwidth;
  double matmul_feed_bytes_per_cycle;  // from L2 into one core
  double matmul_exposed;               // how far loading weights and arithmetic fail to overlap
  double warm_exposed;                 // the same for inputs and results
  double matmul_conflict;              // the slow-down at the worst row stride
  double matmul_reread;                // the share of the weights that each further tile of rows fetches again
  double reread_tiles;                 // up to so many

  double int8_startup_us;
  double int8_ramp_us;
  double int8_efficiency;
  double int8_bandwidth;
  double int8_exposed;
  double dequantise_cycles;  // of a vector core, for each result
  double dequantise_exposed;

  // Weights that are narrower than the arithmetic.
  double widen_startup_us;
  double widen_cycles;        // of a vector core, for each weight
  double widen_rows_cycles;   // more, from 64 rows on
  double widen_depth_cycles;  // for each step along the depth

  double grouped_startup_us;
  double grouped_efficiency;
  double grouped_bandwidth;
  double grouped_int8_startup_us;
  double grouped_int8_efficiency;
  double grouped_int8_bandwidth;
  double grouped_exposed;
  double grouped_reread;
  double grouped_int8_reread;
  double grouped_stride;  // the slow-down for the widest matrices

  double convolution_startup_us;
  double convolution_backward_us;  // more, for each gradient
  double convolution_efficiency;
  double convolution_backward_efficiency;   // as a share of the forward one
  double convolution_fp32_efficiency;       // in HF32, as a share of the fp16 peak
  double convolution_feed_bytes_per_cycle;  // of unfolded windows, in one core

  double attention_startup_us;
  double attention_efficiency;
  double attention_bandwidth;
  double attention_tile_cycles;  // for each 128 queries of a head
  double attention_fill_cycles;  // more, until the cube and vector stages overlap
  double attention_fill_keys;    // which they do from here on
  double attention_exposed;
  double attention_unmasked;  // the share of those two costs that is left without a mask
  double attention_backward;  // how much longer the backward pass takes for equal arithmetic

  double decode_startup_us;
  double decode_efficiency;
  double decode_bandwidth;
  double decode_grouped_bandwidth;  // where query heads share a key head
  double decode_l2_bandwidth;       // as a share of the L2's own
  double decode_task_cycles;        // for each key head of each sequence
  double decode_row_cycles;         // and each query that uses it
  double decode_exposed;

  // Collectives, as multiples of the start-up and the rates that the chip's figures give.
  double mesh_startup;
  double mesh_rate;
  double switch_startup;
  double switch_peer_latency;  // for each other rank, in link latencies
  double switch_rate;
  double switch_pair_rate;    // between two ranks, as a share of that
  double switch_reduce_rate;  // likewise where data is summed
  double switch_all_to_all_rate;
  double switch_all_to_all_us;  // its start-up, for each doubling of the ranks
  double switch_small_rate;     // of small messages, which the vector cores move, between two ranks
  double switch_large_us;       // the start-up of large ones, between two ranks
  double switch_level_us;       // more, for each doubling of the ranks

  // The host's part of a layer that a benchmark calls. No kernel's time includes it.
  double attention_call_us;
  double decode_call_us;
  double expert_call_us;
};

const Constants& fitted_constants();

// A constant, and the range in which it makes physical sense.
struct Knob {
  std::string name;
  double fitted;
  double lowest;
  double highest;
  double Constants::*figure = nullptr;
  // Or else it is a part of a pace.
  Pace Constants::*pace = nullptr;
  double Pace::*part = nullptr;

  double& in(Constants& constants) const { return figure != nullptr ? constants.*figure : (constants.*pace).*part; }
};

std::span<const Knob> knobs();

}  // namespace foothill
