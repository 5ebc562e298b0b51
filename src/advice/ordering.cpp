#include "advice/ordering.h"

#include <algorithm>
#include <unordered_map>

#include "check/order.h"

namespace foothill {
namespace {

// Happens-before over a journal, less some of its waits.
class History {
 public:
  void follow(const Journal::Entry& entry, Journal::Index index) {
    if (entry.kind == Journal::Kind::record) {
      Clock& event = events_[index];
      for (const Stream stream : streams_) {
        const bool all = entry.stream.index == Journal::kEveryStream && stream.device == entry.stream.device;
        if (all) event.join(order.clock(stream));
      }
      if (entry.stream.index != Journal::kEveryStream) event = order.clock(entry.stream);
      return;
    }
    if (std::find(streams_.begin(), streams_.end(), entry.stream) == streams_.end()) streams_.push_back(entry.stream);
    if (entry.event == Journal::kNone) return;
    if (entry.kind == Journal::Kind::wait) return order.wait(entry.stream, events_[entry.event]);
    order.synchronize(events_[entry.event]);
  }

  Order order;

 private:
  std::vector<Stream> streams_;
  std::unordered_map<Journal::Index, Clock> events_;
};

// A block's latest uses on one stream.
struct Uses {
  Stream stream;
  Tick write;
  Tick any;
  bool shielded = false;
};

Uses& uses_on(std::vector<Uses>& all, Stream stream) {
  const auto found = std::find_if(all.begin(), all.end(), [&](const Uses& uses) { return uses.stream == stream; });
  return found != all.end() ? *found : all.emplace_back(Uses{.stream = stream});
}

}  // namespace

bool keeps_order(const Journal& journal, std::span<const Edit> dropped) {
  History before;
  History after;
  std::unordered_map<std::uint64_t, std::vector<Uses>> blocks;
  // What the host does with pinned memory is not in the journal, so it must learn of these no later.
  std::vector<Tick> transfers;
  for (Journal::Index index = 0; index < journal.entries.size(); ++index) {
    const Journal::Entry& entry = journal.entries[index];
    before.follow(entry, index);
    if (!dropped.empty() && dropped.front().entry == index) {
      dropped = dropped.subspan(1);
      continue;
    }
    after.follow(entry, index);
    if (entry.kind == Journal::Kind::sync) {
      std::erase_if(transfers, [&](Tick tick) { return after.order.host().covers(tick); });
      const auto known = [&](Tick tick) { return before.order.host().covers(tick); };
      if (std::any_of(transfers.begin(), transfers.end(), known)) return false;
    }

    const bool launch = entry.kind == Journal::Kind::launch;
    if (launch) before.order.launch(entry.stream);
    const Tick tick = launch ? after.order.launch(entry.stream) : Tick{};
    for (const Journal::Touch& touch : journal.touches_of(entry)) {
      if (touch.place == Place::pinned) transfers.push_back(tick);
      if (touch.allocation == 0) continue;
      std::vector<Uses>& block = blocks[touch.allocation];
      if (entry.kind == Journal::Kind::shield) {
        uses_on(block, entry.stream).shielded = true;
        continue;
      }
      for (const Uses& uses : block) {
        const Tick needed = touch.use == Use::read ? uses.write : uses.any;
        const bool lost =
            before.order.clock(entry.stream).covers(needed) && !after.order.clock(entry.stream).covers(needed);
        if (lost && (launch || !uses.shielded)) return false;
      }
      if (!launch) continue;
      Uses& own = uses_on(block, entry.stream);
      own.any = tick;
      if (touch.use != Use::read) own.write = tick;
    }
  }
  return true;
}

}  // namespace foothill
