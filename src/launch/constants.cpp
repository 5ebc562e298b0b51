// tools/fit_costs.py fits the values, and rewrites them here. docs/reference/accuracy.md credits the measurements.
#include "launch/constants.h"

#include <vector>

namespace foothill {
namespace {

// The value, its lowest and its highest.
const Knob kFigures[]{
    {"l2_bytes_per_core_cycle", 128, 40, 128, &Constants::l2_bytes_per_core_cycle},
    {"l2_usable", 1, 0.4, 1, &Constants::l2_usable},
    {"vector_bandwidth", 0.723, 0.02, 1, &Constants::vector_bandwidth},
    {"vector_l2_bytes_per_cycle", 71.5, 16, 128, &Constants::vector_l2_bytes_per_cycle},
    {"vector_warm_share", 0.348, 0.01, 1, &Constants::vector_warm_share},
    {"vector_ramp", 1.81, 0.1, 10, &Constants::vector_ramp},
    {"vector_exposed", 0.0541, 0.01, 1, &Constants::vector_exposed},
    {"ai_cpu_element_ns", 3.65, 0.1, 100, &Constants::ai_cpu_element_ns},
    {"matmul_startup_us", 6.17, 0.1, 100, &Constants::matmul_startup_us},
    {"matmul_ramp_us", 1.6, 0.1, 100, &Constants::matmul_ramp_us},
    {"matmul_efficiency", 0.921, 0.02, 1, &Constants::matmul_efficiency},
    {"matmul_bandwidth", 0.713, 0.02, 1, &Constants::matmul_bandwidth},
    {"matmul_feed_bytes_per_cycle", 117, 32, 256, &Constants::matmul_feed_bytes_per_cycle},
    {"matmul_exposed", 0.0793, 0.01, 1, &Constants::matmul_exposed},
    {"warm_exposed", 0.51, 0.01, 1, &Constants::warm_exposed},
    {"matmul_conflict", 0.879, 0.01, 4, &Constants::matmul_conflict},
    {"matmul_reread", 0.606, 0.01, 1, &Constants::matmul_reread},
    {"reread_tiles", 5.6, 2, 16, &Constants::reread_tiles},
    {"int8_startup_us", 12.2, 0.1, 100, &Constants::int8_startup_us},
    {"int8_ramp_us", 7.06, 0.1, 100, &Constants::int8_ramp_us},
    {"int8_efficiency", 0.73, 0.02, 1, &Constants::int8_efficiency},
    {"int8_bandwidth", 0.776, 0.02, 1, &Constants::int8_bandwidth},
    {"int8_exposed", 0.0833, 0.01, 1, &Constants::int8_exposed},
    {"dequantise_cycles", 0.338, 0.01, 2, &Constants::dequantise_cycles},
    {"dequantise_exposed", 0.323, 0.01, 1, &Constants::dequantise_exposed},
    {"widen_startup_us", 6.58, 0.1, 100, &Constants::widen_startup_us},
    {"widen_cycles", 0.00677, 0.001, 2, &Constants::widen_cycles},
    {"widen_rows_cycles", 0.105, 0.001, 2, &Constants::widen_rows_cycles},
    {"widen_depth_cycles", 4.17, 0.01, 100, &Constants::widen_depth_cycles},
    {"grouped_startup_us", 6.93, 5, 100, &Constants::grouped_startup_us},
    {"grouped_efficiency", 1, 0.02, 1, &Constants::grouped_efficiency},
    {"grouped_bandwidth", 0.838, 0.02, 1, &Constants::grouped_bandwidth},
    {"grouped_int8_startup_us", 14, 5, 100, &Constants::grouped_int8_startup_us},
    {"grouped_int8_efficiency", 0.585, 0.02, 1, &Constants::grouped_int8_efficiency},
    {"grouped_int8_bandwidth", 0.902, 0.02, 1, &Constants::grouped_int8_bandwidth},
    {"grouped_exposed", 0.0189, 0.01, 1, &Constants::grouped_exposed},
    {"grouped_reread", 0.635, 0.01, 1, &Constants::grouped_reread},
    {"grouped_int8_reread", 0.65, 0.01, 1, &Constants::grouped_int8_reread},
    {"grouped_stride", 0.372, 0.01, 1, &Constants::grouped_stride},
    {"convolution_startup_us", 11, 0.1, 100, &Constants::convolution_startup_us},
    {"convolution_backward_us", 19.4, 0.1, 100, &Constants::convolution_backward_us},
    {"convolution_efficiency", 0.586, 0.02, 1, &Constants::convolution_efficiency},
    {"convolution_backward_efficiency", 0.938, 0.1, 1.2, &Constants::convolution_backward_efficiency},
    {"convolution_fp32_efficiency", 0.264, 0.02, 0.5, &Constants::convolution_fp32_efficiency},
    {"convolution_feed_bytes_per_cycle", 132, 8, 512, &Constants::convolution_feed_bytes_per_cycle},
    {"attention_startup_us", 30, 1, 100, &Constants::attention_startup_us},
    {"attention_efficiency", 0.516, 0.02, 1, &Constants::attention_efficiency},
    {"attention_bandwidth", 0.5, 0.5, 1, &Constants::attention_bandwidth},
    {"attention_tile_cycles", 5510, 1, 100000, &Constants::attention_tile_cycles},
    {"attention_fill_cycles", 5840, 1, 100000, &Constants::attention_fill_cycles},
    {"attention_fill_keys", 362, 128, 4096, &Constants::attention_fill_keys},
    {"attention_exposed", 0.0903, 0.01, 1, &Constants::attention_exposed},
    {"attention_unmasked", 0.243, 0.05, 1, &Constants::attention_unmasked},
    {"attention_backward", 1.39, 0.5, 3, &Constants::attention_backward},
    {"decode_startup_us", 28.2, 1, 100, &Constants::decode_startup_us},
    {"decode_efficiency", 0.67, 0.02, 1, &Constants::decode_efficiency},
    {"decode_bandwidth", 0.679, 0.02, 1, &Constants::decode_bandwidth},
    {"decode_grouped_bandwidth", 0.65, 0.02, 1, &Constants::decode_grouped_bandwidth},
    {"decode_l2_bandwidth", 0.428, 0.02, 1, &Constants::decode_l2_bandwidth},
    {"decode_task_cycles", 4500, 1, 100000, &Constants::decode_task_cycles},
    {"decode_row_cycles", 126, 1, 100000, &Constants::decode_row_cycles},
    {"decode_exposed", 0.206, 0.01, 1, &Constants::decode_exposed},
    {"mesh_startup", 1.55, 0.1, 10, &Constants::mesh_startup},
    {"mesh_rate", 0.919, 0.1, 1.4, &Constants::mesh_rate},
    {"switch_startup", 0.207, 0.01, 10, &Constants::switch_startup},
    {"switch_peer_latency", 1.73, 0.1, 10, &Constants::switch_peer_latency},
    {"switch_rate", 1.53, 0.1, 2, &Constants::switch_rate},
    {"switch_pair_rate", 0.584, 0.1, 1, &Constants::switch_pair_rate},
    {"switch_reduce_rate", 0.83, 0.1, 1, &Constants::switch_reduce_rate},
    {"switch_all_to_all_rate", 0.688, 0.1, 1, &Constants::switch_all_to_all_rate},
    {"switch_all_to_all_us", 3.83, 0.1, 100, &Constants::switch_all_to_all_us},
    {"switch_small_rate", 0.31, 0.01, 1, &Constants::switch_small_rate},
    {"switch_large_us", 113, 1, 1000, &Constants::switch_large_us},
    {"switch_level_us", 23.8, 0.1, 1000, &Constants::switch_level_us},
    {"attention_call_us", 22.4, 0.1, 100, &Constants::attention_call_us},
    {"decode_call_us", 20.7, 0.1, 100, &Constants::decode_call_us},
    {"expert_call_us", 5.81, 0.1, 100, &Constants::expert_call_us},
};

struct NamedPace {
  const char* name;
  Pace fitted;  // a part that is 0 plays none
  Pace Constants::*pace;
};

constexpr NamedPace kPaces[]{
    {"stream", {1.38, 4.23, 0}, &Constants::stream},
    {"polynomial", {1.18, 9.17, 0}, &Constants::polynomial},
    {"series", {1.46, 26.1, 0}, &Constants::series},
    {"broadcast", {4.02, 4.06, 73.3}, &Constants::broadcast},
    {"wide", {2.64, 951, 0}, &Constants::wide},
    {"lists", {5.64, 53.9, 0}, &Constants::lists},
    {"fused", {4.71, 1, 136}, &Constants::fused},
    {"norm", {2.7, 18, 97.3}, &Constants::norm},
    {"group_norm", {3.14, 6.41, 11.9}, &Constants::group_norm},
    {"quantised_norm", {2.92, 34.4, 496}, &Constants::quantised_norm},
    {"quantise", {3.28, 14.1, 323}, &Constants::quantise},
    {"softmax", {2.77, 26, 14.6}, &Constants::softmax},
    {"softmax_across", {1.65, 76.3, 82}, &Constants::softmax_across},
    {"gating", {4.31, 120, 4.52}, &Constants::gating},
    {"reduction", {3.43, 16.1, 0}, &Constants::reduction},
    {"argmax", {3.13, 57.7, 673}, &Constants::argmax},
    {"argmax_across", {4.74, 99.2, 669}, &Constants::argmax_across},
    {"sort", {5.76, 828, 382}, &Constants::sort},
    {"scan", {7.29, 808, 3500}, &Constants::scan},
    {"loss", {17.2, 0, 49.1}, &Constants::loss},
    {"lookup", {1.29, 0, 189}, &Constants::lookup},
    {"index", {5.3, 0, 477}, &Constants::index},
    {"add_rows", {2.88, 60.6, 685}, &Constants::add_rows},
    {"gather", {12.7, 246, 0}, &Constants::gather},
    {"scatter", {25, 5260, 0}, &Constants::scatter},
    {"scalar", {25, 12400, 0}, &Constants::scalar},
    {"transpose", {6.75, 56.6, 0}, &Constants::transpose},
    {"strided", {1.58, 0, 75.1}, &Constants::strided},
    {"layout", {1.85, 36.2, 0}, &Constants::layout},
    {"groups", {6, 1670, 2580}, &Constants::groups},
    {"realign", {0.349, 57.3, 0}, &Constants::realign},
    {"window", {2.06, 61.1, 0}, &Constants::window},
    {"volume", {14.2, 93.3, 94.8}, &Constants::volume},
};

}  // namespace

std::span<const Knob> knobs() {
  static const std::vector<Knob> all = [] {
    std::vector<Knob> found(std::begin(kFigures), std::end(kFigures));
    for (const NamedPace& each : kPaces) {
      const auto add = [&](const char* ending, double Pace::*part, double lowest, double highest) {
        if (each.fitted.*part > 0)
          found.push_back(
              {each.name + std::string(ending), each.fitted.*part, lowest, highest, nullptr, each.pace, part});
      };
      add("_startup_us", &Pace::startup_us, 0.1, 25);
      add("_op_cost", &Pace::op_cost, 1, 1e6);
      add("_row_cycles", &Pace::row_cycles, 1, 1e5);
    }
    return found;
  }();
  return all;
}

const Constants& fitted_constants() {
  static const Constants fitted = [] {
    Constants constants{};
    for (const Knob& knob : knobs()) knob.in(constants) = knob.fitted;
    return constants;
  }();
  return fitted;
}

}  // namespace foothill
