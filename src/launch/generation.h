#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "launch/dtype.h"

namespace foothill {

// Within one server, and between servers; each for one device, one way.
struct Links {
  int server_devices = 8;
  bool full_mesh = true;  // the link is a wire to each other device, not one to a switch
  double link_bytes_per_second = 196e9;
  double link_latency_seconds = 0.5e-6;
  double network_bytes_per_second = 25e9;
  double network_latency_seconds = 1.5e-6;
};

// Of one core, in bytes.
struct Buffers {
  std::int64_t unified = 192 << 10;
  std::int64_t l1 = 512 << 10;
  std::int64_t l0_operand = 64 << 10;
  std::int64_t l0_product = 128 << 10;
  std::int64_t bias = 1 << 10;
  std::int64_t scale = 2 << 10;
};

// The cube's peak for some dtypes, from one of a chip's three.
struct CubeRate {
  enum class Peak : std::uint8_t { fp16, bf16, fp32 };

  DTypes dtypes = 0;
  Peak peak = Peak::fp32;
  double times = 1;
  double cube_share = 1;  // a published peak may count the vector unit in
};

// A tile takes (per_byte * bytes * repeats / 1e6 + fixed) * 2000 cycles: the form of the vendor's fits to its boards.
struct TileCost {
  double per_byte = 0;
  double fixed = 0;
  DTypes single = 0;  // those with one repeat; others take two
};

// What the steps of a tile kernel's schedule take. Cycles are of the cores' clock.
struct TileCosts {
  // The vendor's fits. Those of the operators are in their table.
  TileCost load{2.613, 0.00241};
  TileCost store{3.2883, 0.00195};
  TileCost feed_left{1.12719, 0.015};
  TileCost feed_right{2.05893, 0.012};
  TileCost feed_right_transposed{1.86883, 0.015};
  TileCost add_scalar{0.76264, 0.0221};
  TileCost multiply_scalar{0.9527, 0.015};
  TileCost combine{19.581, 0};  // two partial reductions
  double load_latency_cycles = 1400;
  double store_latency_cycles = 300;

  // No measurement backs the rest. These make the chip's three schedulers keep pace with the six of the vendor's
  // simulator.
  double dispatch_cycles = 100;
  double completion_cycles = 120;
  double edge_cycles = 80;
  double release_cycles = 1170;  // for a task that starts a root function, shared among the schedulers
  double arrival_cycles = 2500;  // until a core can start on what it was sent

  // These are declared in that simulator.
  int cpus = 6;                  // one of them is the control CPU
  double stitch_cycles = 10000;  // for a device task
  double submit_cycles = 100;    // for each of its root functions

  // Assumptions: the vendor describes these effects, and gives no figures.
  double root_cycles = 900;  // for the control CPU to run one loop body
  double fairness_cycles = 20;
  double cross_cluster_factor = 1.25;
  double cpu_start_seconds = 4e-6;
  double thread_start_seconds = 0.25e-6;
  double stream_wait_seconds = 2e-6;
};

// What the chips of one series share. The defaults are those of A2.
struct Generation {
  std::string_view name;
  int vector_cores_per_cube = 2;
  bool has_small_floats = false;  // FP8, FP4 and the MX formats
  bool reduces_float64 = false;   // in a collective
  bool is_measured = true;  // whether measurements of it, or of its cores in another series, are behind the constants
  int fractal = 16;         // the cube multiplies square blocks of this size, one in a cycle
  Buffers buffers;
  // The first that has a dtype holds for it.
  std::array<CubeRate, 6> cube_rates{{
      {dtypes(DType::float16), CubeRate::Peak::fp16, 1, 353.9 / 376},
      {dtypes(DType::bfloat16), CubeRate::Peak::bf16},
      {dtypes(DType::int4, DType::int8, DType::uint8, DType::boolean, DType::float4_e2m1fn_x2) | kFloat8s,
       CubeRate::Peak::fp16, 2, 353.9 / 376},
      {kAnyDType, CubeRate::Peak::fp32},
  }};
  Links links;
  // The driver keeps so much of the memory, and this share of it. Cards of 32 and 64 GiB report 29.49 and 60.96.
  double reserved_gib = 1.98;
  double reserved_share = 0.53 / 32;
  // A report has 30 to 40 us for a cumsum of up to 576 numbers on the AI CPU.
  double ai_cpu_startup_seconds = 30e-6;
  // Whether the vector cores move small messages themselves, which saves a collective most of its start-up.
  bool has_quick_collectives = false;
  TileCosts tile_costs;

  const CubeRate& cube_rate(DType dtype) const;
};

std::span<const Generation> generations();
// Throws std::invalid_argument if there is none.
const Generation& generation(std::string_view name);

}  // namespace foothill
