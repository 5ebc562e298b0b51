#pragma once

#include <cmath>

#include "tile/ir/ops.h"

// What the schedule's steps take, in cycles of the cores' clock.
namespace foothill::tile {

// The vendor's fits to its boards. Those of the operators are in their table.
inline constexpr Cost kLoad{2.613, 0.00241};
inline constexpr Cost kStore{3.2883, 0.00195};
inline constexpr Cost kFeedLeft{1.12719, 0.015};
inline constexpr Cost kFeedRight{2.05893, 0.012};
inline constexpr Cost kFeedRightTransposed{1.86883, 0.015};
inline constexpr Cost kAddScalar{0.76264, 0.0221};
inline constexpr Cost kMultiplyScalar{0.9527, 0.015};
inline constexpr Cost kCombine{19.581, 0};  // two partial reductions
inline constexpr double kLoadLatencyCycles = 1400;
inline constexpr double kStoreLatencyCycles = 300;

// Constants of the vendor's own simulator, which no measurement backs.
inline constexpr double kDispatchCycles = 200;
inline constexpr double kCompletionCycles = 240;
inline constexpr double kEdgeCycles = 390;
inline constexpr double kStitchCycles = 10000;  // for a device task
inline constexpr double kSubmitCycles = 100;    // for each of its root functions

// Assumptions: the vendor describes these effects, and gives no figures.
inline constexpr double kRootCycles = 900;  // for the control CPU to run one loop body
inline constexpr double kFairnessCycles = 40;
inline constexpr double kCrossClusterFactor = 1.25;
inline constexpr double kCpuStartSeconds = 4e-6;
inline constexpr double kThreadStartSeconds = 0.25e-6;
inline constexpr double kStreamWaitSeconds = 2e-6;

// `bytes` are those of a tile's last two axes, and `outer` is the product of the others.
inline double op_cycles(const Cost& cost, Item item, Index bytes, Index outer) {
  const double repeats = among(item, cost.single) ? 1 : 2;
  return static_cast<double>(outer) *
         (std::floor((cost.per_byte * static_cast<double>(bytes) * repeats * 1e-6 + cost.fixed) * 2000) + 1);
}

}  // namespace foothill::tile
