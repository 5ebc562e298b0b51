#pragma once

#include "machine/shared_machine.h"

// What runs kernels or waits for other ranks, and so must be called without the machine's lock and without the GIL.
namespace foothill {

// Waits for the exchanges among them. False, at once, if any of them is put off.
bool settle(SharedMachine& machine, const Holds& holds);
// Whether that would give true and wait for nothing.
bool have_come(SharedMachine& machine, const Holds& holds);
// Runs what was put off and need wait no longer.
void resume(SharedMachine& machine);

// Runs the kernel and queues its launch, now or when the stream goes on. The host has paid for it already.
void enqueue(SharedMachine& machine, const std::shared_ptr<const Graph::Kernel>& kernel, Stream stream,
             Site replay_site, Interval dispatched);
// Enqueues a graph's steps, for the price of one dispatch.
void replay(SharedMachine& machine, const Graph& graph, Stream stream, Site site);
// During a capture it adds a step to the graph.
void signal(SharedMachine& machine, const std::shared_ptr<ExternalEvent>& event, ExternalEvent::Action action,
            Stream stream, Site site);

// Lets a launch's kernel touch pinned memory that may be under watch.
class PinnedHold {
 public:
  PinnedHold(SharedMachine& machine, const Launch& launch);
  ~PinnedHold();
  PinnedHold(const PinnedHold&) = delete;
  PinnedHold& operator=(const PinnedHold&) = delete;

 private:
  SharedMachine& machine_;
  std::vector<Footprint> held_;
};

}  // namespace foothill
