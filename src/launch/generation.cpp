#include "launch/generation.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace foothill {
namespace {

constexpr Generation kGenerations[]{
    {.name = "A2"},
    // Sixteen dies on a switch, which also joins the servers of a pod. A die reports 61.27 GiB.
    {.name = "A3",
     .links = {.server_devices = 16,
               .full_mesh = false,
               .network_bytes_per_second = 196e9,
               .network_latency_seconds = 5.5e-6},
     .reserved_gib = 1.67,
     .has_quick_collectives = true},
    // The 950, as on an Atlas 350: four cards in a full mesh. Nothing was measured on one, so the rest is A2's.
    {.name = "A5",
     .has_small_floats = true,
     .reduces_float64 = true,
     .is_measured = false,
     .buffers = {.unified = 248 << 10, .l0_product = 256 << 10, .bias = 4 << 10, .scale = 4 << 10},
     .cube_rates = {{{dtypes(DType::float16), CubeRate::Peak::fp16},
                     {dtypes(DType::bfloat16), CubeRate::Peak::bf16},
                     {dtypes(DType::float4_e2m1fn_x2), CubeRate::Peak::fp16, 4},
                     {dtypes(DType::int4, DType::int8, DType::uint8, DType::boolean) | kFloat8s, CubeRate::Peak::fp16,
                      2},
                     {kAnyDType, CubeRate::Peak::fp32}}},
     .links = {.server_devices = 4,
               .link_bytes_per_second = 159e9,
               .link_latency_seconds = 1.5e-6,
               .network_bytes_per_second = 32e9,
               .network_latency_seconds = 3e-6}},
    // The two chips of an Atlas 300I Duo share PCIe 4.0 x16. There is no bf16, so fp16 stands in for it. Nothing was
    // measured on one: the latency and the driver's share are assumed, and the rest is A2's.
    {.name = "310P",
     .vector_cores_per_cube = 1,
     .is_measured = false,
     .cube_rates = {{{dtypes(DType::float16, DType::bfloat16), CubeRate::Peak::fp16},
                     {dtypes(DType::int4, DType::int8, DType::uint8, DType::boolean), CubeRate::Peak::fp16, 2},
                     {kAnyDType, CubeRate::Peak::fp32}}},
     .links = {.full_mesh = false,
               .link_bytes_per_second = 16e9,
               .link_latency_seconds = 5e-6,
               .network_bytes_per_second = 12.5e9,
               .network_latency_seconds = 5e-6},
     .reserved_gib = 0,
     .reserved_share = 0.1},
};

}  // namespace

const CubeRate& Generation::cube_rate(DType dtype) const {
  return *std::ranges::find_if(cube_rates, [&](const CubeRate& rate) { return among(dtype, rate.dtypes); });
}

std::span<const Generation> generations() { return kGenerations; }

const Generation& generation(std::string_view name) {
  const auto* found = std::ranges::find(kGenerations, name, &Generation::name);
  if (found == std::end(kGenerations)) throw std::invalid_argument("there is no series '" + std::string(name) + "'");
  return *found;
}

}  // namespace foothill
