#pragma once

#include <memory>

#include "backend/dispatch/plan.h"
#include "machine/graph.h"

namespace foothill {

// These act on the current stream.
void begin_capture(const std::shared_ptr<Graph>& graph, PoolId pool);
void end_capture(const Graph& graph);

bool capturing(Stream stream);

// Runs the kernel and queues its launch, or during a capture adds both to the graph. `compute` must
// own nothing on the device: a graph keeps addresses, not tensors.
void issue(Launch& launch, const std::function<void(Launch&)>& compute);

// Adds an operator to the capture without running it, and leaves unfilled results on the stack.
void capture_operator(const Plan& plan, Launch& launch, torch::jit::Stack& stack);

}  // namespace foothill
