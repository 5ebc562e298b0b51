#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <variant>
#include <vector>

#include "check/order.h"
#include "machine/heap.h"
#include "machine/held.h"

namespace foothill {

// Launches and the waits between them, captured to be replayed on the same addresses.
struct Graph {
  // Kernels whose arguments an update can replace. An update writes it and a replay reads it, at an address of its own.
  struct Task {
    Allocation allocation;
    bool is_updated = false;
  };
  // New memory, which each replay finds as others have left it.
  struct Scratch {
    Footprint footprint;
    Site site;
    std::shared_ptr<Fate> fate;
  };
  struct Kernel {
    Launch launch;
    // Produces the values, and updates the footprints that depend on them.
    std::function<void(Launch&)> compute;
    // A replay writes to its addresses even if their tensors are gone, as it would on the device.
    std::vector<std::shared_ptr<Mapping>> mappings;
    std::vector<std::shared_ptr<Fate>> fates;  // by operand; null for memory of a graph's pool
    std::vector<Scratch> scratch;              // allocated since the kernel before
    std::shared_ptr<Task> task;
  };
  struct Record {
    Stream stream;
  };
  struct Wait {
    Stream stream;
    std::size_t record;  // counting only the records
  };
  struct Signal {
    Stream stream;
    std::shared_ptr<ExternalEvent> event;
    ExternalEvent::Action action;
  };
  using Step = std::variant<std::shared_ptr<Kernel>, Record, Wait, Signal>;

  Stream origin;
  std::vector<Step> steps;
};

// What graph_task_group_end() gives.
struct TaskGroup {
  std::shared_ptr<Graph::Task> task;
  std::vector<std::shared_ptr<Graph::Kernel>> kernels;
};

void add_access(Launch& launch, const Graph::Task& task, Use use);

// Which threads may not block the host during a capture.
enum class CaptureMode : std::uint8_t { global, own_thread, relaxed };

// A graph in the making.
class Capture {
 public:
  Capture(std::uint64_t id, std::shared_ptr<Graph> graph, PoolId pool)
      : id_(id), pool_(pool), graph_(std::move(graph)), streams_{graph_->origin} {}

  std::uint64_t id() const { return id_; }
  PoolId pool() const { return pool_; }
  Graph& graph() { return *graph_; }
  bool includes(Stream stream) const;

  void add(const std::shared_ptr<Graph::Kernel>& kernel);
  void add(Graph::Signal signal) { graph_->steps.emplace_back(std::move(signal)); }
  Mark record(Stream stream);
  // Draws the stream into the capture.
  void wait(Stream stream, const Mark& mark);
  // Whether the origin has waited for the work of every stream that joined.
  bool joined();

  CaptureMode mode = CaptureMode::global;
  std::thread::id thread = std::this_thread::get_id();
  Site site = kNoSite;
  std::optional<TaskGroup> group;       // that has been begun
  std::vector<Graph::Scratch> scratch;  // for the next kernel
  // Freed after record_stream: when that stream is done is not known until a replay.
  std::vector<Block*> held;

 private:
  std::uint64_t id_;
  PoolId pool_;
  std::shared_ptr<Graph> graph_;
  std::vector<Stream> streams_;
  Order order_;
  std::vector<Tick> last_ticks_;  // by lane
  std::size_t records_ = 0;
};

}  // namespace foothill
