#include "backend/hccl/channel.h"

#include <c10/util/ScopeExit.h>

#include <future>
#include <set>
#include <thread>

#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLookEvery{500};

// On the device wait() never blocks the host. Here it does for so long, so that a fault is raised at its own line. A
// program whose ranks need the host to go on soon stops paying for that.
std::atomic<milliseconds> grace{milliseconds(3000)};

// Of this process.
struct Errands {
  std::mutex mutex;
  std::map<const Errand*, Overseer::Awaited> open;
  std::atomic<int> moving{0};
  std::atomic<std::int64_t> progress{0};
};

Errands& errands() {
  static auto* all = new Errands;  // its threads may outlive static destructors
  return *all;
}

}  // namespace

Overseer& overseer() {
  static auto* own = new Overseer;
  return *own;
}

Errand::Errand(std::shared_ptr<Channel> channel, const std::vector<std::shared_ptr<const Collecting>>& calls)
    : channel_(std::move(channel)), transfers_(calls.begin(), calls.end()) {}

Overseer::Awaited Errand::awaited() const {
  std::set<int> peers;
  for (const Transfer& transfer : transfers_)
    peers.insert(transfer.call().awaited.begin(), transfer.call().awaited.end());
  return {channel_->group_, {peers.begin(), peers.end()}};
}

std::string Errand::text() const {
  const Signature::Head& head = transfers_[0].call().signature.head;
  return c10::str(transfers_.size() > 1 ? "batch_isend_irecv" : head.call.data(), " at ", head.at.text());
}

void Errand::perform(const Exchange& exchange) {
  std::vector<std::future<void>> running;
  for (Transfer& transfer : transfers_) {
    const auto how = transfers_.size() > 1 && exchange.gloo() != nullptr ? std::launch::async : std::launch::deferred;
    running.push_back(std::async(how, [&] { transfer.perform(exchange, ready_, errands().moving); }));
  }
  for (std::future<void>& each : running) each.get();
}

bool Errand::wait_for(milliseconds time) {
  std::unique_lock lock(channel_->mutex_);
  return channel_->changed_.wait_for(lock, time, [&] { return is_done_; });
}

void Errand::raise_fault(const Fault& fault, const Launch& launch) const {
  const Rule& broken = rule(fault.rule);
  Finding finding{&broken, {{"at", launch.site}}, launch.op->name, fault.detail};
  if (fault.peer && broken.effect != Effect::refused) finding.places.push_back({"peer", site_of(*fault.peer)});
  machine()->note(finding);
  if (broken.effect == Effect::refused) return;  // the run is to keep going
  throw Refused(c10::str('[', launch.op->name, "] ", fault.detail, ". To fix it, ", broken.remedy, '.'));
}

void Errand::abandon() const { throw Refused(text() + " cannot end, as an earlier call on its stream did not."); }

void Errand::wait() {
  const Time before = machine()->streams.job_now();
  const auto excusing = c10::make_scope_exit([&] { machine()->streams.excuse_since(before); });
  if (is_concluded_ || wait_for(channel_->is_broken_ ? milliseconds(0) : kLookEvery)) return;
  if (channel_->is_broken_) {
    is_concluded_ = true;
    abandon();
  }
  std::optional<Fault> fault;
  {
    const auto resuming = c10::make_scope_exit([] { overseer().resumed(); });
    do {
      std::vector<Overseer::Awaited> all{awaited()};
      {
        const std::lock_guard lock(errands().mutex);
        for (const auto& [errand, own] : errands().open) all.push_back(own);
      }
      if (errands().moving > 0) ++errands().progress;
      fault = overseer().stalled(text(), all, errands().progress);
    } while (!fault && !wait_for(kLookEvery));
  }
  if (!fault) return;
  is_concluded_ = channel_->is_broken_ = true;
  raise_fault(*fault, transfers_[0].call().kernel.launch);
}

// Whether there are outputs.
bool Errand::conclude() {
  const bool is_first = !is_concluded_.exchange(true);
  if (!wait_for(milliseconds(0))) return false;
  bool agree = true;
  for (const Transfer& transfer : transfers_) {
    const std::optional<Fault>& fault = transfer.fault();
    if (fault && is_first) raise_fault(*fault, transfer.call().kernel.launch);
    agree &= !fault || rule(fault->rule).effect == Effect::refused;
  }
  if (breakage_ && is_first) {
    if (channel_->is_broken_.exchange(true)) abandon();
    raise_fault(overseer().lost(text(), awaited(), *breakage_), transfers_[0].call().kernel.launch);
  }
  return agree && !breakage_;
}

bool Errand::has_come() {
  if (is_concluded_ || channel_->is_broken_) return true;
  const milliseconds patience = grace;
  if (wait_for(patience)) return conclude(), true;
  grace = std::max(patience * 3 / 4, milliseconds(20));
  return false;
}

Time Errand::finish(std::vector<std::shared_ptr<Residue>>& residues) {
  wait();
  Time start{};
  if (!conclude()) return start;
  for (Transfer& transfer : transfers_) {
    start = std::max(start, transfer.start());
    if (auto residue = transfer.deliver()) residues.push_back(std::move(residue));
  }
  return start;
}

void Channel::post(const std::shared_ptr<Errand>& errand, Time ready) {
  errand->ready_ = ready;
  if (std::unique_lock lock(mutex_); !is_closed_ && exchange_ && exchange_->gloo() == nullptr) {
    const Exchange alone = *exchange_;
    lock.unlock();
    const KernelScope scope(errand->transfers_[0].call().kernel.launch.stream.device);
    const NoSkipping plainly;
    errand->perform(alone);
    errand->is_done_ = true;
    return;
  }
  {
    const std::lock_guard lock(errands().mutex);
    errands().open[errand.get()] = errand->awaited();
  }
  const std::lock_guard lock(mutex_);
  TORCH_CHECK(!is_closed_, "The process group of ", errand->text(), " has been destroyed.");
  errands_.push_back(errand);
  if (!std::exchange(has_thread_, true)) std::thread([self = shared_from_this()] { self->work(); }).detach();
  changed_.notify_all();
}

void Channel::close() {
  std::optional<Exchange> last;  // Gloo's destructor waits for its threads
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  if (errands_.empty()) last.swap(exchange_);
  changed_.notify_all();
}

void Channel::work() {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, [&] { return is_closed_ || !errands_.empty(); }), !errands_.empty()) {
    const std::shared_ptr<Errand> errand = errands_.front();
    lock.unlock();
    std::optional<std::string> breakage;
    try {
      errand->perform(*exchange_);  // NOLINT(bugprone-unchecked-optional-access): it is kept while there is an errand
    } catch (const std::exception& error) {
      breakage = error.what();
    }
    {
      const std::lock_guard counting(errands().mutex);
      errands().open.erase(errand.get());
      ++errands().progress;
    }
    lock.lock();
    errands_.pop_front();
    errand->breakage_ = std::move(breakage);
    errand->is_done_ = true;
    changed_.notify_all();
  }
}

}  // namespace foothill
