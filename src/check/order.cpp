#include "check/order.h"

namespace foothill {

Order::Lane& Order::lane(Stream stream) {
  Lane& lane = lanes_[stream];
  if (lane.syncs_seen != syncs_) {
    lane.clock.join(host_);
    lane.syncs_seen = syncs_;
  }
  return lane;
}

Tick Order::launch(Stream stream) {
  Lane& own = lane(stream);
  if (!own.index) own.index = lane_count_++;
  return own.clock.advance(*own.index);
}

void Order::synchronize(const Clock& event) {
  host_.join(event);
  ++syncs_;
}

}  // namespace foothill
