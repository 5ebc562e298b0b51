#pragma once

#include "tile/ir/touches.h"
#include "tile/schedule/task_graph.h"

namespace foothill::tile {

// The bytes of its arguments that a launch may touch.
struct Claims {
  Touches by_boxes;
  Touches by_indices;  // all that its indices could choose; only the values tell which they do
};

// Follows a launch again without its values, as the control CPU does.
TaskGraph build_task_graph(const Program& program, const Course& course, const RuntimeOptions& options,
                           const Chip& chip, Claims* claims = nullptr);

}  // namespace foothill::tile
