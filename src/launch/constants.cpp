#include "launch/constants.h"

#include <array>

namespace foothill {
namespace {

constexpr std::array kKnobs{
    Knob{"l2_bytes_per_core_cycle", &Constants::l2_bytes_per_core_cycle, 40, 128},
    Knob{"l2_usable", &Constants::l2_usable, 0.4, 1},
    Knob{"vector_startup_us", &Constants::vector_startup_us, 0.1, 100},
    Knob{"vector_ramp_us", &Constants::vector_ramp_us, 0.1, 3},
    Knob{"vector_ramp_elements", &Constants::vector_ramp_elements, 1024, 65536},
    Knob{"vector_efficiency", &Constants::vector_efficiency, 0.02, 1},
    Knob{"vector_bandwidth", &Constants::vector_bandwidth, 0.02, 1},
    Knob{"rowwise_efficiency", &Constants::rowwise_efficiency, 0.02, 1},
    Knob{"reduction_us", &Constants::reduction_us, 0.1, 100},
    Knob{"matmul_startup_us", &Constants::matmul_startup_us, 0.1, 100},
    Knob{"matmul_ramp_us", &Constants::matmul_ramp_us, 0.1, 100},
    Knob{"matmul_efficiency", &Constants::matmul_efficiency, 0.02, 1},
    Knob{"matmul_bandwidth", &Constants::matmul_bandwidth, 0.02, 1},
    Knob{"matmul_feed_bytes_per_cycle", &Constants::matmul_feed_bytes_per_cycle, 32, 256},
    Knob{"matmul_exposed", &Constants::matmul_exposed, 0.01, 1},
    Knob{"warm_exposed", &Constants::warm_exposed, 0.01, 1},
    Knob{"matmul_conflict", &Constants::matmul_conflict, 0.01, 4},
    Knob{"matmul_reread", &Constants::matmul_reread, 0.01, 1},
    Knob{"reread_tiles", &Constants::reread_tiles, 2, 16},
    Knob{"int8_startup_us", &Constants::int8_startup_us, 0.1, 100},
    Knob{"int8_efficiency", &Constants::int8_efficiency, 0.02, 1},
    Knob{"int8_bandwidth", &Constants::int8_bandwidth, 0.02, 1},
    Knob{"int8_exposed", &Constants::int8_exposed, 0.01, 1},
    Knob{"dequantise_cycles", &Constants::dequantise_cycles, 0.01, 2},
    Knob{"dequantise_exposed", &Constants::dequantise_exposed, 0.01, 1},
    Knob{"quantise_ramp_us", &Constants::quantise_ramp_us, 0.1, 100},
    Knob{"quantise_row_cycles", &Constants::quantise_row_cycles, 1, 100000},
    Knob{"grouped_startup_us", &Constants::grouped_startup_us, 5, 100},
    Knob{"grouped_efficiency", &Constants::grouped_efficiency, 0.02, 1},
    Knob{"grouped_bandwidth", &Constants::grouped_bandwidth, 0.02, 1},
    Knob{"grouped_int8_startup_us", &Constants::grouped_int8_startup_us, 5, 100},
    Knob{"grouped_int8_efficiency", &Constants::grouped_int8_efficiency, 0.02, 1},
    Knob{"grouped_int8_bandwidth", &Constants::grouped_int8_bandwidth, 0.02, 1},
    Knob{"grouped_exposed", &Constants::grouped_exposed, 0.01, 1},
    Knob{"grouped_reread", &Constants::grouped_reread, 0.01, 1},
    Knob{"grouped_int8_reread", &Constants::grouped_int8_reread, 0.01, 1},
    Knob{"grouped_stride", &Constants::grouped_stride, 0.01, 1},
    Knob{"attention_efficiency", &Constants::attention_efficiency, 0.02, 1},
    Knob{"attention_bandwidth", &Constants::attention_bandwidth, 0.5, 1},
    Knob{"attention_tile_cycles", &Constants::attention_tile_cycles, 1, 100000},
    Knob{"attention_fill_cycles", &Constants::attention_fill_cycles, 1, 100000},
    Knob{"attention_fill_keys", &Constants::attention_fill_keys, 128, 4096},
    Knob{"attention_exposed", &Constants::attention_exposed, 0.01, 1},
    Knob{"decode_efficiency", &Constants::decode_efficiency, 0.02, 1},
    Knob{"decode_bandwidth", &Constants::decode_bandwidth, 0.02, 1},
    Knob{"decode_grouped_bandwidth", &Constants::decode_grouped_bandwidth, 0.02, 1},
    Knob{"decode_l2_bandwidth", &Constants::decode_l2_bandwidth, 0.02, 1},
    Knob{"decode_task_cycles", &Constants::decode_task_cycles, 1, 100000},
    Knob{"decode_row_cycles", &Constants::decode_row_cycles, 1, 100000},
    Knob{"decode_exposed", &Constants::decode_exposed, 0.01, 1},
    Knob{"attention_call_us", &Constants::attention_call_us, 0.1, 100},
    Knob{"decode_call_us", &Constants::decode_call_us, 0.1, 100},
    Knob{"expert_call_us", &Constants::expert_call_us, 0.1, 100},
};

}  // namespace

std::span<const Knob> knobs() { return kKnobs; }

}  // namespace foothill
