// tools/fit_costs.py fits the values, and rewrites them here. docs/reference/accuracy.md credits the measurements.
#include "launch/constants.h"

#include <vector>

namespace foothill {
namespace {

// The value, its lowest and its highest.
const Knob kFigures[]{
    {"l2_bytes_per_core_cycle", 63.2, 40, 128, &Constants::l2_bytes_per_core_cycle},
    {"l2_usable", 1, 0.4, 1, &Constants::l2_usable},
    {"vector_bandwidth", 0.72, 0.02, 1, &Constants::vector_bandwidth},
    {"vector_l2_bytes_per_cycle", 55, 16, 128, &Constants::vector_l2_bytes_per_cycle},
    {"vector_warm_share", 0.4, 0.01, 1, &Constants::vector_warm_share},
    {"vector_ramp", 1.3, 0.1, 10, &Constants::vector_ramp},
    {"vector_exposed", 0.1, 0.01, 1, &Constants::vector_exposed},
    {"ai_cpu_element_ns", 3, 0.1, 100, &Constants::ai_cpu_element_ns},
    {"matmul_startup_us", 5.32, 0.1, 100, &Constants::matmul_startup_us},
    {"matmul_ramp_us", 1.67, 0.1, 100, &Constants::matmul_ramp_us},
    {"matmul_efficiency", 0.924, 0.02, 1, &Constants::matmul_efficiency},
    {"matmul_bandwidth", 0.776, 0.02, 1, &Constants::matmul_bandwidth},
    {"matmul_feed_bytes_per_cycle", 118, 32, 256, &Constants::matmul_feed_bytes_per_cycle},
    {"matmul_exposed", 0.294, 0.01, 1, &Constants::matmul_exposed},
    {"warm_exposed", 0.353, 0.01, 1, &Constants::warm_exposed},
    {"matmul_conflict", 0.658, 0.01, 4, &Constants::matmul_conflict},
    {"matmul_reread", 0.592, 0.01, 1, &Constants::matmul_reread},
    {"reread_tiles", 5.25, 2, 16, &Constants::reread_tiles},
    {"int8_startup_us", 12.8, 0.1, 100, &Constants::int8_startup_us},
    {"int8_ramp_us", 5, 0.1, 100, &Constants::int8_ramp_us},
    {"int8_efficiency", 0.857, 0.02, 1, &Constants::int8_efficiency},
    {"int8_bandwidth", 1, 0.02, 1, &Constants::int8_bandwidth},
    {"int8_exposed", 0.746, 0.01, 1, &Constants::int8_exposed},
    {"dequantise_cycles", 0.346, 0.01, 2, &Constants::dequantise_cycles},
    {"dequantise_exposed", 0.331, 0.01, 1, &Constants::dequantise_exposed},
    {"widen_startup_us", 8, 0.1, 100, &Constants::widen_startup_us},
    {"widen_cycles", 0.04, 0.001, 2, &Constants::widen_cycles},
    {"widen_rows_cycles", 0.04, 0.001, 2, &Constants::widen_rows_cycles},
    {"widen_depth_cycles", 2, 0.01, 100, &Constants::widen_depth_cycles},
    {"grouped_startup_us", 9.11, 5, 100, &Constants::grouped_startup_us},
    {"grouped_efficiency", 0.817, 0.02, 1, &Constants::grouped_efficiency},
    {"grouped_bandwidth", 0.821, 0.02, 1, &Constants::grouped_bandwidth},
    {"grouped_int8_startup_us", 27.1, 5, 100, &Constants::grouped_int8_startup_us},
    {"grouped_int8_efficiency", 0.552, 0.02, 1, &Constants::grouped_int8_efficiency},
    {"grouped_int8_bandwidth", 0.885, 0.02, 1, &Constants::grouped_int8_bandwidth},
    {"grouped_exposed", 0.0133, 0.01, 1, &Constants::grouped_exposed},
    {"grouped_reread", 0.654, 0.01, 1, &Constants::grouped_reread},
    {"grouped_int8_reread", 0.479, 0.01, 1, &Constants::grouped_int8_reread},
    {"grouped_stride", 0.318, 0.01, 1, &Constants::grouped_stride},
    {"convolution_startup_us", 5, 0.1, 100, &Constants::convolution_startup_us},
    {"convolution_backward_us", 10, 0.1, 100, &Constants::convolution_backward_us},
    {"convolution_efficiency", 0.8, 0.02, 1, &Constants::convolution_efficiency},
    {"convolution_fp32_efficiency", 0.35, 0.02, 0.5, &Constants::convolution_fp32_efficiency},
    {"convolution_feed_bytes_per_cycle", 128, 8, 512, &Constants::convolution_feed_bytes_per_cycle},
    {"attention_startup_us", 20, 1, 100, &Constants::attention_startup_us},
    {"attention_efficiency", 0.515, 0.02, 1, &Constants::attention_efficiency},
    {"attention_bandwidth", 0.5, 0.5, 1, &Constants::attention_bandwidth},
    {"attention_tile_cycles", 6710, 1, 100000, &Constants::attention_tile_cycles},
    {"attention_fill_cycles", 5650, 1, 100000, &Constants::attention_fill_cycles},
    {"attention_fill_keys", 379, 128, 4096, &Constants::attention_fill_keys},
    {"attention_exposed", 0.427, 0.01, 1, &Constants::attention_exposed},
    {"attention_unmasked", 1, 0.2, 1.5, &Constants::attention_unmasked},
    {"attention_backward", 1, 0.5, 3, &Constants::attention_backward},
    {"decode_startup_us", 15, 1, 100, &Constants::decode_startup_us},
    {"decode_efficiency", 0.369, 0.02, 1, &Constants::decode_efficiency},
    {"decode_bandwidth", 0.68, 0.02, 1, &Constants::decode_bandwidth},
    {"decode_grouped_bandwidth", 0.568, 0.02, 1, &Constants::decode_grouped_bandwidth},
    {"decode_l2_bandwidth", 0.885, 0.02, 1, &Constants::decode_l2_bandwidth},
    {"decode_task_cycles", 3150, 1, 100000, &Constants::decode_task_cycles},
    {"decode_row_cycles", 161, 1, 100000, &Constants::decode_row_cycles},
    {"decode_exposed", 0.0842, 0.01, 1, &Constants::decode_exposed},
    {"mesh_startup", 1, 0.1, 10, &Constants::mesh_startup},
    {"mesh_rate", 1, 0.1, 1.4, &Constants::mesh_rate},
    {"switch_startup", 0.3, 0.01, 10, &Constants::switch_startup},
    {"switch_peer_latency", 1.5, 0.1, 10, &Constants::switch_peer_latency},
    {"switch_rate", 1.4, 0.1, 2, &Constants::switch_rate},
    {"switch_pair_rate", 0.6, 0.1, 1, &Constants::switch_pair_rate},
    {"switch_reduce_rate", 0.9, 0.1, 1, &Constants::switch_reduce_rate},
    {"switch_all_to_all_rate", 0.7, 0.1, 1, &Constants::switch_all_to_all_rate},
    {"switch_small_rate", 0.3, 0.01, 1, &Constants::switch_small_rate},
    {"switch_large_us", 90, 1, 1000, &Constants::switch_large_us},
    {"switch_level_us", 20, 0.1, 1000, &Constants::switch_level_us},
    {"attention_call_us", 34, 0.1, 100, &Constants::attention_call_us},
    {"decode_call_us", 36.9, 0.1, 100, &Constants::decode_call_us},
    {"expert_call_us", 7.14, 0.1, 100, &Constants::expert_call_us},
};

struct NamedPace {
  const char* name;
  Pace fitted;  // a part that is 0 plays none
  Pace Constants::*pace;
};

constexpr NamedPace kPaces[]{
    {"stream", {1.5, 5, 0}, &Constants::stream},
    {"polynomial", {1.5, 9.5, 0}, &Constants::polynomial},
    {"series", {1.5, 27, 0}, &Constants::series},
    {"broadcast", {3, 5, 60}, &Constants::broadcast},
    {"wide", {2, 900, 0}, &Constants::wide},
    {"lists", {7, 50, 0}, &Constants::lists},
    {"fused", {4, 6, 130}, &Constants::fused},
    {"norm", {3.5, 19, 70}, &Constants::norm},
    {"group_norm", {3.5, 7, 250}, &Constants::group_norm},
    {"quantised_norm", {4, 33, 500}, &Constants::quantised_norm},
    {"quantise", {4, 16, 320}, &Constants::quantise},
    {"softmax", {4, 23, 80}, &Constants::softmax},
    {"softmax_across", {5, 80, 50}, &Constants::softmax_across},
    {"gating", {4, 100, 30}, &Constants::gating},
    {"reduction", {2.5, 10, 0}, &Constants::reduction},
    {"argmax", {3, 80, 800}, &Constants::argmax},
    {"argmax_across", {4, 200, 700}, &Constants::argmax_across},
    {"sort", {6, 900, 450}, &Constants::sort},
    {"scan", {5, 1400, 3500}, &Constants::scan},
    {"loss", {18, 0, 50}, &Constants::loss},
    {"lookup", {3, 0, 100}, &Constants::lookup},
    {"index", {5, 0, 500}, &Constants::index},
    {"add_rows", {5, 50, 600}, &Constants::add_rows},
    {"gather", {10, 700, 0}, &Constants::gather},
    {"scatter", {15, 8000, 0}, &Constants::scatter},
    {"scalar", {10, 12000, 0}, &Constants::scalar},
    {"transpose", {9, 40, 0}, &Constants::transpose},
    {"strided", {3, 0, 80}, &Constants::strided},
    {"layout", {3, 40, 0}, &Constants::layout},
    {"groups", {8, 100, 500}, &Constants::groups},
    {"realign", {1, 60, 0}, &Constants::realign},
    {"window", {6, 70, 0}, &Constants::window},
    {"volume", {8, 250, 80}, &Constants::volume},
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
      add("_startup_us", &Pace::startup_us, 0.1, 100);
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
