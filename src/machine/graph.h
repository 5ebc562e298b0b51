#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "check/order.h"
#include "machine/heap.h"
#include "machine/streams.h"

namespace foothill {

// Launches and the waits between them, captured to be replayed on the same addresses.
struct Graph {
  struct Kernel {
    Launch launch;
    // Produces the values, and updates the footprints that depend on them.
    std::function<void(Launch&)> compute;
  };
  struct Record {
    Stream stream;
  };
  struct Wait {
    Stream stream;
    std::size_t record;  // counting only the records
  };
  using Step = std::variant<Kernel, Record, Wait>;

  Stream origin;
  std::vector<Step> steps;
  // A replay writes to its addresses even if their tensors are gone, as it would on the device.
  std::vector<std::shared_ptr<Mapping>> mappings;
};

// A graph in the making.
class Capture {
 public:
  Capture(std::uint64_t id, std::shared_ptr<Graph> graph, PoolId pool)
      : id_(id), pool_(pool), graph_(std::move(graph)), streams_{graph_->origin} {}

  std::uint64_t id() const { return id_; }
  PoolId pool() const { return pool_; }
  Graph& graph() { return *graph_; }
  bool includes(Stream stream) const;

  void add(Graph::Kernel kernel);
  Mark record(Stream stream);
  // Draws the stream into the capture.
  void wait(Stream stream, const Mark& mark);
  // Whether the origin has waited for the work of every stream that joined.
  bool joined();

  bool spoiled = false;  // by a call that capture does not allow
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
