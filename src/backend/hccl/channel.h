#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "backend/hccl/transfer.h"

namespace foothill {

// What Python knows of the other ranks. Any of these may throw what Python raises.
struct Overseer {
  using Awaited = std::pair<int, std::vector<int>>;  // a group's number, and places among its live ranks

  // Called now and then while the host waits for the first of `awaited`. `progress` changes whenever an exchange of
  // this process gets on. It gives a fault once the wait will never end.
  std::function<std::optional<Fault>(const std::string& call, const std::vector<Awaited>& awaited,
                                     std::int64_t progress)>
      stalled;
  std::function<void()> resumed;
  // A connection has broken, with this message.
  std::function<Fault(const std::string& call, const Awaited& awaited, const std::string& message)> lost;
  std::function<void(int group)> left;
};

Overseer& overseer();

class Channel;

// Transfers that go on side by side: one collective or message, or a batch of messages.
class Errand {
 public:
  Errand(std::shared_ptr<Channel> channel, const std::vector<std::shared_ptr<const Collecting>>& calls);

  // Waits a little for the other ranks. Like finish(), it raises a fault, and only once.
  bool has_come();
  // Waits for them, and writes the outputs. Returns when the last rank was ready.
  Time finish(std::vector<std::shared_ptr<Residue>>& residues);

 private:
  friend Channel;

  void perform(const Exchange& exchange);
  bool wait_for(std::chrono::milliseconds time);
  void wait();
  bool conclude();
  [[noreturn]] void abandon() const;
  void raise_fault(const Fault& fault, const Launch& launch) const;
  Overseer::Awaited awaited() const;
  std::string text() const;

  std::shared_ptr<Channel> channel_;
  std::vector<Transfer> transfers_;
  Time ready_{};
  bool is_done_ = false;  // guarded by the channel's mutex, as is the next
  std::optional<std::string> breakage_;
  std::atomic<bool> is_concluded_{false};
};

// The exchanges of one stream, which a thread makes in turn while the program goes on.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  Channel(Exchange exchange, int group) : exchange_(std::move(exchange)), group_(group) {}

  void post(const std::shared_ptr<Errand>& errand, Time ready);
  // Its thread ends once it has nothing to do.
  void close();
  bool is_broken() const { return is_broken_; }

 private:
  friend Errand;

  void work();

  std::optional<Exchange> exchange_;
  int group_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Errand>> errands_;
  bool has_thread_ = false;
  bool is_closed_ = false;
  std::atomic<bool> is_broken_{false};  // its thread waits for a rank that will not come
};

}  // namespace foothill
