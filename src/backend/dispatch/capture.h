#pragma once

#include <memory>

#include "backend/dispatch/plan.h"
#include "machine/graph.h"

// Launches that do not run as they are issued: those of a capture, of a task's update, and of a held stream.
namespace foothill {

// These act on the current stream.
void begin_capture(const std::shared_ptr<Graph>& graph, PoolId pool, CaptureMode mode);
void end_capture(const Graph& graph);

bool capturing(Stream stream);

// Until end_update(), the stream's launches replace the group's. With `same_tensors`, a tensor at the address that was
// captured is that one, whatever has become of it.
void begin_update(Stream stream, const TaskGroup& group, bool same_tensors);
void end_update(Stream stream);

// It waits for the collectives that the stream is behind.
bool runs_later(Stream stream);

// Runs the kernel and queues its launch, now or later. `compute` must own nothing on the device: a graph keeps
// addresses, not tensors.
void issue(Launch& launch, const std::function<void(Launch&)>& compute);

// Issues an operator that runs later, and leaves unfilled results on the stack.
void issue_for_later(const Plan& plan, Launch& launch, torch::jit::Stack& stack);

}  // namespace foothill
