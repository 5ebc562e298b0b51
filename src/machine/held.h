#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "machine/streams.h"

// Work that cannot be done when it is issued, and the streams that are held behind it. There are two sorts.
//
// An exchange with other ranks takes its place in order and time at once. Only its values and its true start are
// outstanding, and the host waits for those when something first needs them.
//
// A wait for an external event may come before its record, which the same thread has yet to make. So all that follows
// on its stream is put off until then.
namespace foothill {

struct Hold {
  Stream stream;
  Site site = kNoSite;
  Holds after;
  // Neither of these is called or destroyed under the machine's lock.
  std::function<Time()> run;       // an exchange gives the time at which its last rank was ready
  std::function<bool()> has_come;  // of an exchange: whether `run` would return at once. It may wait a little

  std::optional<Streams::Placed> provisional;  // of an exchange
  std::optional<Mark> awaited;                 // of a wait
  bool is_for_event = false;                   // and until its record, nothing is `awaited`
  bool is_taken = false;                       // by a thread that runs it
  std::optional<Mark> end;                     // once it is over
  std::mutex running;

  bool is_exchange() const { return provisional.has_value(); }
};

// One record serves one wait, and either may come first.
struct ExternalEvent {
  enum class Action : std::uint8_t { record, wait, reset };

  std::optional<Mark> recorded;
  std::list<std::weak_ptr<Hold>> waiters;
};

// Whether any of them is put off.
bool is_put_off(const Holds& holds);

class Held {
 public:
  explicit Held(Streams& streams) : streams_(streams) {}

  bool empty() const { return queue_.empty(); }
  // What the stream's next launch has to wait for.
  Holds behind(Stream stream) const;
  Holds on_device(int device) const;
  bool puts_off(Stream stream) const { return !empty() && is_put_off(behind(stream)); }

  // The launch that the stream has just been given is an exchange.
  std::shared_ptr<Hold> add_exchange(Stream stream, Site site);
  // The caller gives it its `run`, before the lock is released.
  std::shared_ptr<Hold> put_off(Stream stream, Site site);

  Mark mark(Stream stream);
  void wait(Stream stream, const Mark& mark, Site site);
  void signal(ExternalEvent& event, ExternalEvent::Action action, Stream stream, Site site);

  // The first that was put off and now waits only for exchanges, or null. It must be begun and finished.
  std::shared_ptr<Hold> take();
  // Once those exchanges are over.
  void begin(const Hold& hold);
  void finish(const std::shared_ptr<Hold>& hold, Time ready);
  bool is_resuming() const;
  // Ends every wait for an external event, as nothing else will. Returns their lines.
  std::vector<Site> give_up();

 private:
  std::shared_ptr<Hold> add(Stream stream, Site site);
  void apply(Stream stream, const Hold& over);

  Streams& streams_;
  std::list<std::shared_ptr<Hold>> queue_;
  std::map<std::int64_t, std::pair<Stream, Holds>> behind_;  // by handle
};

// The mark, with the ends of what it was behind. Those must be over.
Mark resolved(const Mark& mark);

}  // namespace foothill
