#pragma once

#include <list>
#include <map>

#include "backend/hccl/channel.h"

namespace foothill {

// Who is in a group.
struct Roster {
  int number = 0;  // by which the overseer knows the group
  std::string name;
  std::vector<int> ranks;    // of the members, in the whole job
  std::vector<int> devices;  // likewise, as Traffic numbers them
  std::uint64_t server = 0;  // of this rank
  // What a device sets aside at the group's first collective, and at the first message with each peer.
  std::int64_t buffer_bytes = 0;
  std::int64_t message_buffer_bytes = 0;
};

// A collective or a message, with its tensors on the device.
struct Parcel {
  std::string name;
  Tensors written;
  Tensors read;
  bool in_place = false;
  // What the ranks must agree on.
  Tensors alike;
  std::vector<std::int64_t> sends;
  std::vector<std::int64_t> receives;
  int reduction = Signature::kNone;
  int root = Signature::kNone;
  int peer = Signature::kNone;
  Collecting::Values values;
};

// This thread's next collective is one kernel with a product of so many operations.
void fuse_next_collective(double flops);

// Makes launches of a group's calls, each on its stream, and starts their exchanges.
class Courier {
 public:
  Courier(Exchange exchange, Roster roster);
  ~Courier();
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;

  // A lone message goes on a stream of its pair of ranks, and all else on the group's. Returns that stream.
  Stream carry(const std::vector<Parcel>& parcels, bool is_batch);
  Stream group_stream(int device) { return route(device, Signature::kNone).stream; }
  // Waits for all that has been started.
  void leave();

 private:
  using Calls = std::vector<std::shared_ptr<const Collecting>>;
  struct Pending {
    std::shared_ptr<Hold> hold;
    std::vector<Footprint> written;
  };
  struct Route {
    Stream stream;
    std::shared_ptr<Channel> channel;
    std::list<Pending> pending;
    std::int64_t buffer_bytes = 0;
  };

  Route& route(int device, int peer);
  std::shared_ptr<const Collecting> describe(const Parcel& parcel, Stream stream, bool is_batch);
  void await_inputs(Route& route, const Calls& calls);
  void start(Route& route, const Calls& calls);

  Exchange exchange_;
  Roster roster_;
  Devices devices_;
  std::mutex mutex_;
  std::map<std::pair<int, int>, Route> routes_;                                      // by device and peer
  std::map<int, std::shared_ptr<Channel>> channels_;                                 // by peer
  std::map<std::tuple<int, bool, bool>, std::shared_ptr<std::atomic<int>>> counts_;  // of messages
};

}  // namespace foothill
