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
     .reserved_gib = 1.67},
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
